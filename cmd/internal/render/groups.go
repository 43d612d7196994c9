package render

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"klamm/admin"
	"klamm/daemon/client"
)

// missing stands in a cell that has no value.
const missing = "-"

// column is one of kafka-consumer-groups', which pads with spaces to a set width.
type column struct {
	title   string
	width   int
	stretch bool // to its longest cell
}

func (p *Page) columns(columns []column, rows [][]string) {
	rows = slices.Insert(slices.Clone(rows), 0, titles(columns))
	widths := make([]int, len(columns))
	for i, column := range columns {
		widths[i] = column.width
		for _, row := range rows {
			if column.stretch {
				widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
			}
		}
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = fmt.Sprintf("%-*s", widths[i], cell)
		}
		p.Line("%s", strings.Join(cells, " "))
	}
}

func titles(columns []column) []string {
	var titles []string
	for _, column := range columns {
		titles = append(titles, column.title)
	}
	return titles
}

// groupTables shows one block for each group as text, and all groups together as a table.
func groupTables(groups admin.Groups, columns []column, rowsOf func(admin.Group) [][]string) View {
	return View{
		Value: groups,
		Text: func(page *Page) {
			for _, group := range groups.Groups {
				if rows := rowsOf(group); len(rows) > 0 {
					page.Line("")
					page.columns(columns, rows)
				}
			}
		},
		Table: func(page *Page) {
			var rows [][]string
			for _, group := range groups.Groups {
				rows = append(rows, rowsOf(group)...)
			}
			page.Table(titles(columns), rows)
		},
	}
}

// GroupList shows groups as kafka-consumer-groups --list does.
func GroupList(list admin.GroupList, withType, withState bool) View {
	cells := func(name, kind, state string, withType, withState bool) []string {
		row := []string{name}
		if withType {
			row = append(row, kind)
		}
		if withState {
			row = append(row, state)
		}
		return row
	}
	rows := func(withType, withState bool) (rows [][]string) {
		for _, group := range list.Groups {
			rows = append(rows, cells(group.Name, group.Type, group.State, withType, withState))
		}
		return rows
	}
	return View{
		Value: list,
		Text: func(page *Page) {
			columns := []column{{title: "GROUP", width: 25}}
			for _, group := range list.Groups {
				if columns[0].width = max(columns[0].width, len(group.Name)+10); !withType && !withState {
					page.Line("%s", group.Name)
				}
			}
			for _, title := range cells("GROUP", "TYPE", "STATE", withType, withState)[1:] {
				columns = append(columns, column{title: title, width: 20})
			}
			if withType || withState {
				page.columns(columns, rows(withType, withState))
			}
		},
		Table: func(page *Page) { page.Table(cells("GROUP", "TYPE", "STATE", withType, true), rows(withType, true)) },
	}
}

// GroupOffsets shows each partition's lag and holder, and then the members that hold none.
func GroupOffsets(groups admin.Groups) View {
	columns := []column{
		{"GROUP", 15, true}, {"TOPIC", 15, true}, {"PARTITION", 10, false},
		{"CURRENT-OFFSET", 15, false}, {"LOG-END-OFFSET", 15, false}, {"LAG", 15, false},
		{"CONSUMER-ID", 15, true}, {"HOST", 15, true}, {"CLIENT-ID", 0, false},
	}
	view := groupTables(groups, columns, func(group admin.Group) (rows [][]string) {
		holders := map[string][]string{"": {missing, missing, missing}}
		for _, member := range group.Members {
			holders[member.ID] = []string{member.ID, member.Host, cmp.Or(member.ClientID, missing)}
		}
		for _, offset := range group.Offsets {
			row := []string{group.Name, offset.Topic, number(offset.Index), known(offset.Committed), known(offset.End), known(offset.Lag)}
			rows = append(rows, append(row, holders[offset.Member]...))
		}
		for _, member := range group.Members {
			if len(member.Assignment) == 0 {
				rows = append(rows, append([]string{group.Name, missing, missing, missing, missing, missing}, holders[member.ID]...))
			}
		}
		return rows
	})
	view.Table = func(page *Page) { lagTables(page, groups.Groups) }
	return view
}

// lagTables numbers each group's members and lists them apart, since one id can take half a terminal's width.
func lagTables(page *Page, groups []admin.Group) {
	var partitions, members, totals [][]string
	for _, group := range groups {
		numbers := map[string]string{}
		for i, member := range group.Members {
			numbers[member.ID] = "#" + number(i+1)
			members = append(members, []string{group.Name, numbers[member.ID], member.Host, cmp.Or(member.ClientID, missing), member.ID})
		}
		for _, offset := range group.Offsets {
			partitions = append(partitions, []string{
				group.Name, offset.Topic, number(offset.Index), known(offset.Committed), known(offset.End), known(offset.Lag), cmp.Or(numbers[offset.Member], missing),
			})
		}
		total := "unknown"
		if group.TotalLag != nil {
			total = number(*group.TotalLag)
		}
		totals = append(totals, []string{group.Name, group.State, number(len(group.Members)), total})
	}
	if len(partitions) > 0 {
		page.Table([]string{"GROUP", "TOPIC", "PARTITION", "OFFSET", "LOG END", "LAG", "MEMBER"}, partitions)
		page.Line("")
	}
	if len(members) > 0 {
		page.Table([]string{"GROUP", "MEMBER", "HOST", "CLIENT-ID", "CONSUMER-ID"}, members)
		page.Line("")
	}
	page.Table([]string{"GROUP", "STATE", "MEMBERS", "TOTAL LAG"}, totals)
}

func known(value *int64) string {
	if value == nil {
		return missing
	}
	return number(*value)
}

// GroupMembers shows members and, if verbose, which partitions they hold.
func GroupMembers(groups admin.Groups, verbose bool) View {
	columns := []column{
		{"GROUP", 15, true}, {"CONSUMER-ID", 15, true}, {"GROUP-INSTANCE-ID", 17, true},
		{"HOST", 15, true}, {"CLIENT-ID", 15, true}, {"#PARTITIONS", 15, false}, {"", 0, false},
	}
	if verbose {
		columns[6].title = "ASSIGNMENT"
	}
	static := slices.ContainsFunc(groups.Groups, func(group admin.Group) bool {
		return slices.ContainsFunc(group.Members, func(member admin.Member) bool { return member.InstanceID != "" })
	})
	if !static {
		columns = slices.Delete(columns, 2, 3)
	}
	return groupTables(groups, columns, func(group admin.Group) (rows [][]string) {
		for _, member := range group.Members {
			row := []string{group.Name, member.ID, cmp.Or(member.InstanceID, missing), member.Host, cmp.Or(member.ClientID, missing), number(len(member.Assignment)), ""}
			if verbose {
				row[6] = cmp.Or(byTopic(member.Assignment), missing)
			}
			if !static {
				row = slices.Delete(row, 2, 3)
			}
			rows = append(rows, row)
		}
		return rows
	})
}

// byTopic spells partitions as a(0,1), b(0).
func byTopic(partitions []client.Partition) string {
	indexes := map[string][]int32{}
	for _, partition := range partitions {
		indexes[partition.Topic] = append(indexes[partition.Topic], partition.Index)
	}
	return join(slices.Sorted(maps.Keys(indexes)), ", ", func(topic string) string { return topic + "(" + IDs(indexes[topic]) + ")" })
}

// GroupStates shows each group's coordinator and state.
func GroupStates(groups admin.Groups) View {
	columns := []column{{"GROUP", 25, false}, {"COORDINATOR (ID)", 25, false}, {"ASSIGNMENT-STRATEGY", 20, false}, {"STATE", 15, false}, {"#MEMBERS", 0, false}}
	return groupTables(groups, columns, func(group admin.Group) [][]string {
		return [][]string{{group.Name, fmt.Sprintf("%s (%d)", group.CoordinatorAddress, group.Coordinator), group.Strategy, group.State, number(len(group.Members))}}
	})
}

// OffsetReset shows where groups resume.
func OffsetReset(reset admin.OffsetReset) View {
	moved := slices.DeleteFunc(slices.Clone(reset.Offsets), func(entry admin.NewOffset) bool { return entry.Previous != nil && *entry.Previous == entry.Offset })
	summary := func(page *Page) {
		switch {
		case len(moved) == 0:
			page.Line(nothingChanges)
		case reset.DryRun:
			page.Line("Would change %d of %d offset%s.", len(moved), len(reset.Offsets), plural(len(reset.Offsets)))
		default:
			page.Line("Changed %d of %d offset%s.", len(moved), len(reset.Offsets), plural(len(reset.Offsets)))
		}
	}
	return View{
		Value: reset,
		Details: func(page *Page) {
			for _, entry := range moved {
				previous := "none"
				if entry.Previous != nil {
					previous = number(*entry.Previous)
				}
				page.Line("Group %s, %s: %s -> %d", entry.Group, entry.Partition, previous, entry.Offset)
			}
			summary(page)
		},
		Text: func(page *Page) {
			var rows [][]string
			for _, entry := range reset.Offsets {
				rows = append(rows, []string{entry.Group, entry.Topic, number(entry.Index), number(entry.Offset)})
			}
			page.Line("")
			page.columns([]column{{"GROUP", 30, false}, {"TOPIC", 30, false}, {"PARTITION", 10, false}, {"NEW-OFFSET", 15, false}}, rows)
		},
		Table: func(page *Page) {
			var rows [][]string
			for _, entry := range reset.Offsets {
				rows = append(rows, []string{entry.Group, entry.Topic, number(entry.Index), known(entry.Previous), number(entry.Offset)})
			}
			if len(rows) > 0 {
				page.Table([]string{"GROUP", "TOPIC", "PARTITION", "OLD-OFFSET", "NEW-OFFSET"}, rows)
			}
			summary(page)
		},
	}
}

// ResetPlan shows a reset as the CSV that --from-file reads.
func ResetPlan(reset admin.OffsetReset, withGroup bool) View {
	return View{Value: reset, Text: func(page *Page) {
		var rows [][]string
		for _, entry := range reset.Offsets {
			row := []string{page.safe(entry.Group), entry.Topic, number(entry.Index), number(entry.Offset)}
			if !withGroup {
				row = row[1:]
			}
			rows = append(rows, row)
		}
		page.err = errors.Join(page.err, csv.NewWriter(page.out).WriteAll(rows))
	}}
}

// GroupDeletion shows the result of kafka-consumer-groups --delete.
func GroupDeletion(deletion admin.GroupDeletion) View {
	return View{Value: deletion, Text: func(page *Page) {
		switch names := strings.Join(deletion.Groups, "', '"); {
		case len(deletion.Groups) == 0:
		case deletion.DryRun:
			page.Line("Would delete consumer groups ('%s').", names)
		default:
			page.Line("Deletion of requested consumer groups ('%s') was successful.", names)
		}
	}}
}

// OffsetDeletion shows the result of kafka-consumer-groups --delete-offsets.
func OffsetDeletion(deletion admin.OffsetDeletion) View {
	var topics []string
	var rows [][]string
	status := "Successful"
	if deletion.DryRun {
		status = "Would be deleted"
	}
	for _, partition := range deletion.Partitions {
		topics, rows = append(topics, partition.Topic), append(rows, []string{partition.Topic, number(partition.Index), status})
	}
	columns := []column{{"TOPIC", 30, false}, {"PARTITION", 15, false}, {"STATUS", 15, false}}
	return View{
		Value: deletion,
		Text: func(page *Page) {
			if !deletion.DryRun && len(rows) > 0 {
				page.Line("Request succeed for deleting offsets with topic %s group %s", strings.Join(slices.Compact(topics), ", "), deletion.Group)
			}
			page.Line("")
			page.columns(columns, rows)
		},
		Table: func(page *Page) { page.Table(titles(columns), rows) },
	}
}
