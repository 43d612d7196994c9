package top

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"charm.land/lipgloss/v2"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

type broker = admin.BrokerSummary

// The shares of a volume from which its bar changes colour.
const diskWarningPercent, diskBadPercent = 80, 90

// graphPeakMin keeps the noise of an idle cluster from looking like a storm.
const graphPeakMin = 10 << 10

func brokerList() *list[broker] {
	in, out := func(t client.Traffic) client.Figure { return t.BytesIn }, func(t client.Traffic) client.Figure { return t.BytesOut }
	disk := func(b *broker) client.Figure { return b.DiskUsedPercent }
	percent := figureColumn("USED", 4, render.Percent, disk)
	return &list[broker]{
		columns: []column[broker]{
			{title: "ID", width: 5, order: func(a, b *broker) int { return cmp.Compare(a.ID, b.ID) }, cell: func(c *cluster, b *broker, _ int) cell {
				return cell{strconv.Itoa(int(b.ID)) + map[bool]string{true: "*"}[b.ID == c.Controller], bold}
			}},
			{title: "STATE", width: 11, grow: 1, widest: 13, cell: stateCell, order: func(a, b *broker) int { return cmp.Compare(wellness(a), wellness(b)) }},
			textColumn("RACK", 8, 0, func(b *broker) string { return *cmp.Or(b.Rack, new("")) }).spared(4),
			textColumn("ADDRESS", 21, 0, func(b *broker) string { return render.OrUnknown(b.Address) }).spared(6),
			figureColumn("LEADS", 5, render.Count, func(b *broker) client.Figure { return client.Figure(b.Leaders) }),
			figureColumn("HOLDS", 5, render.Count, func(b *broker) client.Figure { return client.Figure(b.Replicas) }).spared(1),
			graphColumn(inflow, in),
			figureColumn("IN", rateWidth, render.Rate, func(b *broker) client.Figure { return b.BytesIn }),
			graphColumn(outflow, out).spared(3),
			figureColumn("OUT", rateWidth, render.Rate, func(b *broker) client.Figure { return b.BytesOut }),
			figureColumn("COPY IN", rateWidth, render.Rate, func(b *broker) client.Figure { return b.CopyBytesIn }).spared(3),
			figureColumn("REQ/S", countWidth, render.Count, func(b *broker) client.Figure { return b.Requests }).spared(5),
			figureColumn("SIZE", sizeWidth, render.Size, func(b *broker) client.Figure { return b.SizeBytes }).spared(2),
			{title: "DISK", width: 6, grow: 1, widest: 16, cell: func(_ *cluster, b *broker, width int) cell { return diskBar(disk(b), width) }},
			percent,
		},
		items: func(c *cluster) []broker { return c.Brokers },
		key:   func(b *broker) string { return strconv.Itoa(int(b.ID)) },
		words: func(b *broker) string {
			return fmt.Sprint(b.ID, " ", render.BrokerStatus(*b, -1), " ", render.OrUnknown(b.Rack), " ", render.OrUnknown(b.Address))
		},
		isOld: func(b *broker) bool { return b.Fault != "" },
		open: func(_ *cluster, b *broker) screen {
			id := b.ID
			return partitionList(func(p admin.PartitionLoad) bool { return slices.Contains(p.Replicas, id) }, func(c *cluster, _ int) []line { return brokerDetails(c, id) })
		},
		part: "brokers", none: "No broker is registered.", sortBy: 1, // the sick first, in case not all fit
	}
}

func wellness(b *broker) int {
	switch {
	case !b.Live:
		return 0
	case b.Fault != "":
		return 1
	case slices.ContainsFunc(b.Disks, func(d admin.DiskUse) bool { return d.Failed }):
		return 2
	default:
		return 3
	}
}

// stateCell gives the age of figures that are not fresh.
func stateCell(c *cluster, b *broker, _ int) cell {
	age := ""
	if b.AsOf != nil {
		age = " " + render.Age(*b.AsOf, c.now)
	}
	switch rank := wellness(b); {
	case rank == 0 && b.State == "retired":
		return cell{b.State, faint}
	case rank == 0:
		return cell{"down" + age, bad}
	case rank == 1 && b.Denied:
		return cell{"denied", warning}
	case rank == 1:
		return cell{"silent" + age, bad}
	case rank == 2:
		return cell{"failed disk", bad}
	case b.State != "active":
		return cell{b.State, warning}
	default:
		return cell{"up", good}
	}
}

// graphColumn draws every broker to one scale, so that they can be compared.
func graphColumn(style lipgloss.Style, rate func(client.Traffic) client.Figure) column[broker] {
	return column[broker]{width: 8, grow: 2, widest: historyLength / 3, cell: func(c *cluster, b *broker, width int) cell {
		peak := client.Figure(graphPeakMin)
		var own []client.Figure
		for id, history := range c.history {
			for _, traffic := range history[max(len(history)-width, 0):] {
				if rate(traffic) > peak {
					peak = rate(traffic)
				}
				if id == b.ID {
					own = append(own, rate(traffic))
				}
			}
		}
		return cell{graph(own, peak, width), style}
	}}
}

func diskBar(percent client.Figure, width int) cell {
	return cell{bar(percent, width), styleIf(percent >= diskBadPercent, bad, styleIf(percent >= diskWarningPercent, warning, good))}
}

func brokerDetails(c *cluster, id int32) []line {
	at := slices.IndexFunc(c.Brokers, func(b broker) bool { return b.ID == id })
	if at < 0 {
		return nil
	}
	b := c.Brokers[at]
	lines := []line{{
		{fmt.Sprintf(" Broker %d  ", id), bold}, {render.BrokerStatus(b, c.Controller) + "  ", plain},
		{render.OrUnknown(b.Address) + "  " + render.Software(b), faint},
	}}
	if b.Fault != "" {
		lines = append(lines, line{{" " + b.Fault, bad}})
	}
	for _, disk := range b.Disks {
		state := cell{fmt.Sprintf(" %4s of %-8s ", render.Percent(disk.UsedPercent()), render.Size(disk.TotalBytes)), plain}
		if disk.Failed {
			state = cell{" failed ", bad}
		}
		lines = append(lines, line{{" ", plain}, diskBar(disk.UsedPercent(), 10), state, {disk.Path, faint}})
	}
	return lines
}
