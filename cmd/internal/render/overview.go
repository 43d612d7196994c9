package render

import (
	"cmp"
	"maps"
	"slices"

	"klamm/admin"
	"klamm/daemon/client"
)

// overviewRows is how many of the busiest, the latest or the furthest behind a table shows. JSON has them all.
const overviewRows = 10

// Overview shows as tables what top has on its screens.
func Overview(o admin.Overview) View {
	return View{Value: o, Text: func(page *Page) {
		if o.Health != nil {
			Health(*o.Health).Text(page)
			page.Line("")
		}
		brokerTables(page, o.BrokerList)
		topTable(page, o.Topics, func(t admin.TopicLoad) client.Figure { return t.BytesIn },
			[]string{"TOPIC", "PARTITIONS", "SIZE", "IN", "OUT", "RECORDS IN/S"}, func(t admin.TopicLoad) []string {
				return []string{t.Topic, number(t.Partitions), Size(t.SizeBytes), Rate(t.BytesIn), Rate(t.BytesOut), Count(t.RecordsIn)}
			})
		bySize := slices.SortedStableFunc(slices.Values(o.Partitions), func(a, b admin.PartitionLoad) int { return cmp.Compare(b.SizeBytes, a.SizeBytes) })
		topTable(page, bySize, func(p admin.PartitionLoad) client.Figure { return p.BytesIn },
			[]string{"PARTITION", "LEADER", "ISR", "SIZE", "IN", "OUT"}, func(p admin.PartitionLoad) []string {
				return []string{p.Topic + "-" + number(p.Index), Leader(p.Leader), IDs(p.ISR), Size(p.SizeBytes), Rate(p.BytesIn), Rate(p.BytesOut)}
			})
		topTable(page, o.Clients, func(c client.Usage) client.Figure { return c.BytesIn + c.BytesOut },
			[]string{"PRINCIPAL", "CLIENT ID", "IN", "OUT", "REQUESTS/S"}, func(c client.Usage) []string {
				return []string{c.Principal, c.ClientID, Rate(c.BytesIn), Rate(c.BytesOut), Count(c.Requests)}
			})
		topTable(page, o.Groups, func(g admin.GroupLag) client.Figure { return g.Lag },
			[]string{"GROUP", "STATE", "LAG", "BEHIND BY", "TREND"}, func(g admin.GroupLag) []string {
				return []string{g.Group, g.State, Count(g.Lag), Seconds(g.LagSeconds), OrUnknown(g.Trend)}
			})
		jobTable(page, o.Jobs)
		if len(o.Events) > 0 {
			page.Line("")
		}
		for _, event := range o.Events[max(len(o.Events)-overviewRows, 0):] {
			page.Paragraph("", "%s  %-10s %s", localTime(event.Time), event.Kind, EventSummary(event))
		}
		for _, note := range OverviewNotes(o) {
			page.Line("")
			page.Paragraph("", "%s", note)
		}
	}}
}

// OverviewNotes says what an overview lacks, and why.
func OverviewNotes(o admin.Overview) (notes []string) {
	for _, part := range slices.Sorted(maps.Keys(o.Stale)) {
		notes = append(notes, "Could not read "+part+": "+o.Stale[part].Cause)
	}
	return append(notes, o.Limits...)
}

// topTable shows the items with the highest figures.
func topTable[T any](page *Page, items []T, figure func(T) client.Figure, header []string, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	items = slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(figure(b), figure(a)) })
	var rows [][]string
	for _, item := range items[:min(len(items), overviewRows)] {
		rows = append(rows, row(item))
	}
	page.Line("")
	page.Table(header, rows)
	if len(items) > overviewRows {
		page.Line("and %d more", len(items)-overviewRows)
	}
}

// Bundle says where an archive is.
func Bundle(bundle admin.Bundle, path string) View {
	return View{
		Value: struct {
			Path string `json:"path"`
			admin.Bundle
		}{path, bundle},
		Text: func(page *Page) { page.Line("Wrote %s, with %d files.", path, len(bundle.Files)) },
	}
}
