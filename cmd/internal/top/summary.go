package top

import (
	"fmt"
	"slices"

	"klamm/cmd/internal/render"
	"klamm/reassign"
)

// panel is the top of one list, on the first screen.
type panel struct {
	title string
	part  string
	list  interface {
		refresh(*cluster)
		table(c *cluster, width, height int, titles bool) []line
		size() int
	}
	titles bool
	// rowsMax bounds what it takes of the spare height.
	rowsMax int
}

func (l *list[T]) size() int { return len(l.rows) }

// summary is the first screen.
type summary struct {
	health, brokers, jobs, lag, events, partitions, clients panel
}

func newSummary() *summary {
	running := jobList()
	running.none, running.items = "No job is running.", func(c *cluster) []reassign.JobProgress {
		return slices.DeleteFunc(slices.Clone(c.Jobs), func(j reassign.JobProgress) bool { return j.Ended })
	}
	const many = 1000
	return &summary{
		health:     panel{"Health", "health", findingList(), false, 6},
		brokers:    panel{"Brokers", "brokers", brokerList(), true, many},
		jobs:       panel{"Jobs", "jobs", running, false, 5},
		lag:        panel{"Lag", "groups", groupList(), true, 8},
		events:     panel{"Events", "events", eventList(), false, many},
		partitions: panel{"Busiest partitions", "brokers", partitionList(nil, nil), true, many},
		clients:    panel{"Busiest clients", "brokers", clientList(), true, 8},
	}
}

// refresh leaves that to the panels that are drawn, since sorting the partitions of a large cluster is dear.
func (*summary) refresh(*cluster) {}

func (*summary) keys() []string { return []string{"h b t p c g j e", "open a view", "tab", "next"} }

func (*summary) press(*cluster, string, int) screen { return nil }

func (s *summary) lines(c *cluster, width, height int) (lines []line) {
	var notes []line
	for _, limit := range c.Limits {
		for _, text := range render.Folded(textView(limit), width-2) {
			notes = append(notes, line{{" " + text, warning}})
		}
	}
	height -= len(notes)
	const tallHeight = 40
	switch {
	case width >= wideWidth:
		const belowMin = 10
		lines = stack(c, width, height-belowMin, s.health, s.brokers)
		left := stack(c, width/2, height-len(lines), s.jobs, s.lag, s.partitions)
		right := stack(c, width-width/2-1, height-len(lines), s.clients, s.events)
		for i := range max(len(left), len(right)) {
			lines = append(lines, slices.Concat(lineAt(left, i).fit(width/2+1), lineAt(right, i)))
		}
	case height >= tallHeight:
		lines = stack(c, width, height, s.health, s.brokers, s.jobs, s.lag, s.clients, s.events)
	default:
		lines = stack(c, width, height, s.health, s.brokers, s.jobs, s.lag, s.events)
	}
	return slices.Concat(lines, make([]line, max(height-len(lines), 0)), notes)
}

func lineAt(lines []line, i int) line {
	if i < len(lines) {
		return lines[i]
	}
	return nil
}

// stack gives each panel one row, and then deals out the rest of the height in turns. The brokers get two a turn.
func stack(c *cluster, width, height int, panels ...panel) (lines []line) {
	rows := make([]int, len(panels))
	for i, p := range panels {
		p.list.refresh(c)
		if rows[i], height = 1, height-2; p.titles && p.list.size() > 0 {
			height--
		}
	}
	for dealt := true; dealt; {
		dealt = false
		for i, p := range panels {
			turn := 1
			if p.title == "Brokers" {
				turn = 2
			}
			if more := min(turn, height, min(p.list.size(), p.rowsMax)-rows[i]); more > 0 {
				rows[i], height, dealt = rows[i]+more, height-more, true
			}
		}
	}
	for i, p := range panels {
		note := c.staleNote(p.part)
		if hidden := p.list.size() - rows[i]; note.text == "" && hidden > 0 && p.part != "events" {
			note = cell{fmt.Sprintf("%d more", hidden), faint}
		}
		if p.titles {
			rows[i]++
		}
		lines = append(append(lines, rule(width, p.title, note)), p.list.table(c, width, rows[i], p.titles)...)
	}
	return lines
}

// staleNote says how old a part is that could not be read just now.
func (c *cluster) staleNote(part string) cell {
	switch stale, isStale := c.Stale[part]; {
	case !isStale:
		return cell{}
	case stale.AsOf == nil:
		return cell{"incomplete", warning}
	default:
		return cell{"last whole " + render.Age(*stale.AsOf, c.now) + " ago", warning}
	}
}
