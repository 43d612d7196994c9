package top

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"charm.land/lipgloss/v2"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
	"klamm/reassign"
)

const (
	rateWidth  = 10 // 1023 KiB/s
	sizeWidth  = 8
	countWidth = 6
	// nameWidthMax keeps the figures near the names on a very wide terminal.
	nameWidthMax = 64
)

// trafficColumns are IN and OUT, and then those that a narrow terminal does without.
func trafficColumns[T any](traffic func(*T) *client.Traffic) []column[T] {
	in := figureColumn("IN", rateWidth, render.Rate, func(item *T) client.Figure { return traffic(item).BytesIn })
	in.order = func(a, b *T) int {
		first, second := traffic(a), traffic(b)
		return cmp.Or(cmp.Compare(second.BytesIn, first.BytesIn), cmp.Compare(second.BytesOut, first.BytesOut), cmp.Compare(second.Requests, first.Requests))
	}
	return []column[T]{
		in,
		figureColumn("OUT", rateWidth, render.Rate, func(item *T) client.Figure { return traffic(item).BytesOut }),
		figureColumn("REQ/S", countWidth, render.Count, func(item *T) client.Figure { return traffic(item).Requests }).spared(2),
		figureColumn("REC IN/S", 8, render.Count, func(item *T) client.Figure { return traffic(item).RecordsIn }).spared(3),
		figureColumn("REC OUT/S", 9, render.Count, func(item *T) client.Figure { return traffic(item).RecordsOut }).spared(5),
		figureColumn("COPY OUT", rateWidth, render.Rate, func(item *T) client.Figure { return traffic(item).CopyBytesOut }).spared(4),
	}
}

func troubleColumn[T any](title string, style lipgloss.Style, count func(*T) int) column[T] {
	col := figureColumn(title, len(title), render.Count, func(item *T) client.Figure { return client.Figure(count(item)) })
	col.cell = func(_ *cluster, item *T, _ int) cell {
		return cell{strconv.Itoa(count(item)), styleIf(count(item) > 0, style, faint)}
	}
	return col
}

var severities = map[admin.Severity]cell{admin.Critical: {"● critical", bad}, admin.Warning: {"● warning", warning}, admin.Notice: {"○ notice", faint}}

func findingList() *list[admin.Finding] {
	return &list[admin.Finding]{
		columns: []column[admin.Finding]{
			{title: "SEVERITY", width: 10, cell: func(_ *cluster, f *admin.Finding, _ int) cell { return severities[f.Severity] }, order: func(_, _ *admin.Finding) int { return 0 }},
			textColumn("CODE", 28, 0, func(f *admin.Finding) string { return f.Code }).spared(1),
			textColumn("FINDING", 60, 1, func(f *admin.Finding) string { return f.Message }),
		},
		items: func(c *cluster) []admin.Finding { return cmp.Or(c.Health, &admin.HealthReport{}).Findings },
		key:   func(f *admin.Finding) string { return f.Code + f.Remedy },
		words: func(f *admin.Finding) string { return string(f.Severity) + " " + f.Code + " " + f.Message },
		open: func(_ *cluster, f *admin.Finding) screen {
			return textPage(f.Code, strings.ToUpper(string(f.Severity))+": "+f.Message, "", "Remedy: "+f.Remedy)
		},
		part: "health", none: "The cluster is healthy.",
	}
}

func topicList() *list[admin.TopicLoad] {
	type topic = admin.TopicLoad
	return &list[topic]{
		columns: slices.Concat([]column[topic]{
			textColumn("TOPIC", 20, 1, func(t *topic) string { return t.Topic }).upTo(nameWidthMax),
			figureColumn("PARTS", 5, render.Count, func(t *topic) client.Figure { return client.Figure(t.Partitions) }),
			troubleColumn("OFFLINE", bad, func(t *topic) int { return t.Offline }),
			troubleColumn("UNDER", warning, func(t *topic) int { return t.UnderReplicated }),
			figureColumn("SIZE", sizeWidth, render.Size, func(t *topic) client.Figure { return t.SizeBytes }),
		}, trafficColumns(func(t *topic) *client.Traffic { return &t.Traffic })),
		items: func(c *cluster) []topic { return c.Topics },
		key:   func(t *topic) string { return t.Topic },
		words: func(t *topic) string { return t.Topic },
		isOld: func(t *topic) bool { return t.Stale },
		open: func(_ *cluster, t *topic) screen {
			name := t.Topic
			return partitionList(func(p admin.PartitionLoad) bool { return p.Topic == name }, nil)
		},
		part: "brokers", none: "There are no topics.", sortBy: 5,
	}
}

func nameOf(p *admin.PartitionLoad) client.Partition {
	return client.Partition{Topic: p.Topic, Index: p.Index}
}

func conditionOf(p *admin.PartitionLoad) (rank int, words cell) {
	switch {
	case p.Leader < 0:
		return 0, cell{"offline", bad}
	case p.Stale:
		return 0, cell{"silent", bad}
	case p.UnderReplicated():
		return 1, cell{"under", warning}
	case len(p.Adding) > 0:
		return 2, cell{"moving", inflow}
	case p.Leader != p.Replicas[0]:
		return 3, cell{"displaced", plain}
	default:
		return 4, cell{"ok", faint}
	}
}

// partitionList has the partitions that pass, or with nil all of them.
func partitionList(passes func(admin.PartitionLoad) bool, above func(*cluster, int) []line) *list[admin.PartitionLoad] {
	type partition = admin.PartitionLoad
	name := textColumn("PARTITION", 20, 1, func(p *partition) string { return nameOf(p).String() }).upTo(nameWidthMax)
	name.order = func(a, b *partition) int { return nameOf(a).Compare(nameOf(b)) }
	return &list[partition]{
		columns: slices.Concat([]column[partition]{
			name,
			{
				title: "STATE", width: 9,
				cell: func(_ *cluster, p *partition, _ int) cell { _, words := conditionOf(p); return words },
				order: func(a, b *partition) int {
					first, _ := conditionOf(a)
					second, _ := conditionOf(b)
					return first - second
				},
			},
			{title: "LEAD", width: 4, order: func(a, b *partition) int { return cmp.Compare(a.Leader, b.Leader) }, cell: func(_ *cluster, p *partition, _ int) cell {
				return cell{render.Leader(p.Leader), plain}
			}},
			textColumn("REPLICAS", 11, 0, func(p *partition) string { return render.IDs(p.Replicas) }).spared(2),
			textColumn("ISR", 11, 0, func(p *partition) string { return render.IDs(p.ISR) }).spared(1),
			figureColumn("SIZE", sizeWidth, render.Size, func(p *partition) client.Figure { return p.SizeBytes }),
		}, trafficColumns(func(p *partition) *client.Traffic { return &p.Traffic })),
		items: func(c *cluster) []partition {
			if passes == nil {
				return c.Partitions
			}
			return slices.DeleteFunc(slices.Clone(c.Partitions), func(p partition) bool { return !passes(p) })
		},
		key:   func(p *partition) string { return nameOf(p).String() },
		words: func(p *partition) string { _, words := conditionOf(p); return nameOf(p).String() + " " + words.text },
		isOld: func(p *partition) bool { return p.Stale },
		open:  func(_ *cluster, p *partition) screen { return newWhyPage(nameOf(p)) },
		above: above, part: "brokers", none: "There are no partitions.", sortBy: 6,
	}
}

func clientList() *list[client.Usage] {
	type user = client.Usage
	return &list[user]{
		columns: slices.Concat([]column[user]{
			textColumn("PRINCIPAL", 16, 1, func(u *user) string { return u.Principal }).upTo(nameWidthMax),
			textColumn("CLIENT ID", 16, 1, func(u *user) string { return u.ClientID }).upTo(nameWidthMax),
		}, trafficColumns(func(u *user) *client.Traffic { return &u.Traffic })),
		items: func(c *cluster) []user { return c.Clients },
		key:   func(u *user) string { return u.Principal + "\x00" + u.ClientID },
		words: func(u *user) string { return u.Principal + " " + u.ClientID },
		open:  clientPage,
		part:  "brokers", none: "No client is active.", sortBy: 2,
	}
}

func clientPage(c *cluster, u *client.Usage) screen {
	entity := []string{"--user", strings.TrimPrefix(u.Principal, "User:"), "--client", u.ClientID}
	if u.ClientID == "" || u.ClientID == "(others)" {
		entity = entity[:2]
	}
	return textPage("Client", "Principal: "+u.Principal, "Client id: "+u.ClientID, "",
		fmt.Sprintf("In:  %s, %s records a second", render.Rate(u.BytesIn), render.Count(u.RecordsIn)),
		fmt.Sprintf("Out: %s, %s records a second", render.Rate(u.BytesOut), render.Count(u.RecordsOut)),
		"Requests: "+render.Count(u.Requests)+" a second", "",
		"To hold it to 1 MB a second on each broker:", "",
		strings.TrimSpace("klamm configs --alter "+shellescape.QuoteCommand(entity)+" --add-config producer_byte_rate=1000000,consumer_byte_rate=1000000 "+c.targetFlags))
}

var trends = map[string]cell{
	"stalled": {"■ stalled", bad}, "growing": {"▲ growing", warning}, "shrinking": {"▼ shrinking", good}, "steady": {"  steady", plain}, "caught-up": {"  caught up", faint},
}

func groupList() *list[admin.GroupLag] {
	type group = admin.GroupLag
	trend := textColumn("TREND", 11, 0, func(g *group) string { return render.OrUnknown(g.Trend) })
	trend.cell = func(_ *cluster, g *group, _ int) cell {
		if g.Trend == nil {
			return cell{"  ?", faint}
		}
		return trends[*g.Trend]
	}
	return &list[group]{
		columns: []column[group]{
			textColumn("GROUP", 20, 1, func(g *group) string { return g.Group }).upTo(nameWidthMax),
			textColumn("STATE", 19, 0, func(g *group) string { return g.State }).spared(1),
			figureColumn("LAG", countWidth, render.Count, func(g *group) client.Figure { return g.Lag }),
			figureColumn("BEHIND", 7, render.Seconds, func(g *group) client.Figure { return g.LagSeconds }),
			trend,
		},
		items: func(c *cluster) []group { return c.Groups },
		key:   func(g *group) string { return g.Group },
		words: func(g *group) string { return g.Group + " " + g.State + " " + render.OrUnknown(g.Trend) },
		open:  func(_ *cluster, g *group) screen { return lagList(g.Group) },
		part:  "groups", none: "There are no consumer groups.", sortBy: 2,
	}
}

func lagList(group string) *list[admin.PartitionLag] {
	type lag = admin.PartitionLag
	name := textColumn("PARTITION", 20, 1, func(p *lag) string { return p.String() }).upTo(nameWidthMax)
	name.order = func(a, b *lag) int { return a.Compare(b.Partition) }
	return &list[lag]{
		columns: []column[lag]{
			name,
			figureColumn("OFFSET", 15, func(offset client.Figure) string { return fmt.Sprintf("%.0f", offset) }, func(p *lag) client.Figure { return client.Figure(p.Committed) }),
			figureColumn("LAG", countWidth, render.Count, func(p *lag) client.Figure { return p.Lag }),
			figureColumn("BEHIND", 7, render.Seconds, func(p *lag) client.Figure { return p.LagSeconds }),
			{width: 9, cell: func(_ *cluster, p *lag, _ int) cell { return map[bool]cell{true: trends["stalled"]}[p.Stalled] }},
		},
		items: func(c *cluster) []lag {
			if at := slices.IndexFunc(c.Groups, func(g admin.GroupLag) bool { return g.Group == group }); at >= 0 {
				return c.Groups[at].Partitions
			}
			return []lag{}
		},
		key:   func(p *lag) string { return p.String() },
		words: func(p *lag) string { return p.String() },
		open:  func(_ *cluster, p *lag) screen { return newWhyPage(p.Partition) },
		above: func(*cluster, int) []line { return []line{{{" Group ", faint}, {group, bold}}} },
		part:  "groups", none: "It has committed no offsets.", sortBy: 2,
	}
}

// headwayColumns show copying. The headway is nil once that has ended.
func headwayColumns[T any](headway func(*T) *reassign.Headway) []column[T] {
	of := func(figure func(*reassign.Headway) client.Figure) func(*T) client.Figure {
		return func(item *T) client.Figure {
			if h := headway(item); h != nil {
				return figure(h)
			}
			return client.Unknown()
		}
	}
	percent := of(func(h *reassign.Headway) client.Figure {
		return client.Figure(100 * h.BytesCopied / max(h.BytesTotal, 1))
	})
	columns := []column[T]{
		{title: "COPIED", width: 8, grow: 1, widest: 24, cell: func(_ *cluster, item *T, width int) cell { return cell{bar(percent(item), width), inflow} }},
		figureColumn("", 4, render.Percent, percent),
		figureColumn("OF", sizeWidth, render.Size, of(func(h *reassign.Headway) client.Figure { return client.Figure(h.BytesTotal) })).spared(2),
		figureColumn("RATE", rateWidth, render.Rate, of(func(h *reassign.Headway) client.Figure { return client.Figure(h.BytesPerSecond) })),
		{title: "LEFT", width: 11, grow: 1, widest: nameWidthMax, cell: func(_ *cluster, item *T, _ int) cell {
			switch h := headway(item); {
			case h.Stuck != "":
				return cell{"stuck: " + h.Stuck, warning}
			case h.SecondsLeft == nil:
				return cell{"? left", faint}
			default:
				return cell{render.Seconds(client.Figure(*h.SecondsLeft)) + " left", plain}
			}
		}},
	}
	columns[1].order = nil
	for i, col := range columns {
		columns[i].cell = func(c *cluster, item *T, width int) cell {
			if headway(item) == nil {
				return cell{}
			}
			return col.cell(c, item, width)
		}
	}
	return columns
}

func jobList() *list[reassign.JobProgress] {
	type job = reassign.JobProgress
	id := textColumn("JOB", 4, 0, func(j *job) string { return j.ID })
	id.order = func(a, b *job) int { return cmp.Or(cmp.Compare(len(b.ID), len(a.ID)), cmp.Compare(b.ID, a.ID)) }
	author := func(j *job) string {
		if j.ByBalancer() {
			return "the balancer"
		}
		return cmp.Or(j.Author, &client.Actor{Principal: "?"}).Principal
	}
	return &list[job]{
		columns: slices.Concat([]column[job]{
			id,
			textColumn("STATE", 10, 0, func(j *job) string { return j.State }),
			textColumn("MOVES", 11, 0, func(j *job) string {
				total := 0
				for _, count := range j.Counts {
					total += count
				}
				return fmt.Sprintf("%d/%d", j.Counts[client.MoveDone], total)
			}),
			textColumn("BY", 20, 0, author).spared(3),
		}, headwayColumns(func(j *job) *reassign.Headway { return j.Headway })),
		items: func(c *cluster) []job { return c.Jobs },
		key:   func(j *job) string { return j.ID },
		words: func(j *job) string { return j.ID + " " + j.State + " " + author(j) },
		open:  func(_ *cluster, j *job) screen { return moveList(*j) },
		above: func(c *cluster, _ int) []line {
			if loose := c.movesOf(""); len(loose) > 0 {
				return []line{{{fmt.Sprintf(" %d moves are part of no job; klamm reassign --list shows them.", len(loose)), warning}}}
			}
			return nil
		},
		part: "jobs", none: "There are no jobs.",
	}
}

func (c *cluster) movesOf(job string) []reassign.PartitionMove {
	return slices.DeleteFunc(append([]reassign.PartitionMove{}, c.Moves...), func(m reassign.PartitionMove) bool { return m.Job != job })
}

func moveList(job reassign.JobProgress) *list[reassign.PartitionMove] {
	type move = reassign.PartitionMove
	return &list[move]{
		columns: slices.Concat([]column[move]{
			textColumn("PARTITION", 16, 1, func(m *move) string { return m.String() }).upTo(nameWidthMax),
			textColumn("MOVE", 15, 0, func(m *move) string { return render.IDs(m.Origin()) + " → " + render.IDs(m.Target()) }),
		}, headwayColumns(func(m *move) *reassign.Headway { return &m.Headway })),
		items: func(c *cluster) []move { return c.movesOf(job.ID) },
		key:   func(m *move) string { return m.String() },
		words: func(m *move) string { return m.String() },
		open:  func(_ *cluster, m *move) screen { return newWhyPage(m.Partition) },
		above: func(*cluster, int) []line {
			lines := []line{{{" Job " + job.ID, bold}, {"  created " + job.Created.Local().Format(time.DateTime), faint}}}
			if origin := render.JobOrigin(job.Job); origin != "" {
				lines = append(lines, line{{" by " + origin, faint}})
			}
			return lines
		},
		part: "jobs", none: "None of its moves is under way.",
	}
}

func eventList() *list[client.Event] {
	type event = client.Event
	by := func(e *event) string { return cmp.Or(e.Actor, &client.Actor{}).Principal }
	summary := textColumn("EVENT", 50, 1, func(e *event) string { return render.EventSummary(*e) })
	summary.cell = func(_ *cluster, e *event, _ int) cell {
		alarming := e.Kind == "gap" || e.Kind == "disk" || strings.Contains(e.Summary, "stopped answering")
		return cell{render.EventSummary(*e), styleIf(alarming, warning, plain)}
	}
	return &list[event]{
		columns: []column[event]{
			{title: "AGE", width: 6, right: true, order: func(a, b *event) int { return b.Time.Compare(a.Time) }, cell: func(c *cluster, e *event, _ int) cell {
				return cell{render.Age(e.Time, c.now), faint}
			}},
			textColumn("KIND", 10, 0, func(e *event) string { return e.Kind }).spared(1),
			summary.upTo(2 * nameWidthMax),
			textColumn("BY", 20, 0, by).spared(2),
		},
		items: func(c *cluster) []event { return c.Events },
		key:   func(e *event) string { return e.ID },
		words: func(e *event) string { return e.Kind + " " + e.Summary + " " + by(e) },
		open:  func(_ *cluster, e *event) screen { return &page{title: "Event", view: render.Event(*e)} },
		part:  "events", none: "Nothing has happened.",
	}
}
