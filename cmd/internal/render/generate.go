package render

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"klamm/daemon/client"
	"klamm/reassign"
)

const (
	// Tables and bars keep to the width of the usual terminal.
	screenWidth                      = 80
	loadBarWidthMin, loadBarWidthMax = 6, 20
	// changesListedMax keeps a long plan from scrolling its summary off the screen.
	changesListedMax = 40
)

// Generated shows a proposed plan. Kafka's two documents are meant to be copied, so the table
// keeps them, unless the plan was saved.
func Generated(proposal reassign.Proposal, bySize, saved bool) View {
	text := func(page *Page) {
		page.Line("Current partition replica assignment")
		page.document(proposal.Current)
		page.Line("")
		page.Line("Proposed partition reassignment configuration")
		page.document(proposal.Proposed)
	}
	return View{Value: proposal, Text: text, Table: func(page *Page) {
		if !saved {
			text(page)
			page.Line("")
		}
		if changes := changeRows(proposal.Current.Partitions, proposal.Changes.Partitions); len(changes) > 0 && len(changes) <= changesListedMax {
			page.Table(changeHeader(), changes)
			page.Line("")
		}
		BeforeAndAfter(proposal, bySize).Text(page)
	}}
}

// BeforeAndAfter shows what a plan does to each broker, and what it costs.
func BeforeAndAfter(proposal reassign.Proposal, bySize bool) View {
	weight := func(load reassign.Load) float64 {
		if load.BytesPerSecond != nil {
			return float64(*load.BytesPerSecond)
		}
		if bySize {
			return float64(*load.Bytes)
		}
		return float64(load.Replicas)
	}
	if proposal.Disks != nil {
		return View{Text: func(page *Page) { diskChanges(page, proposal) }}
	}
	return View{Text: func(page *Page) {
		header := []string{"BROKER", "RACK", "REPLICAS", "LEADERS", "BYTES"}
		if len(proposal.Brokers) > 0 && proposal.Brokers[0].Before.BytesPerSecond != nil {
			header = append(header, "TRAFFIC")
		}
		heaviest := 1.0
		for _, b := range proposal.Brokers {
			heaviest = max(heaviest, weight(b.Before), weight(b.After))
		}
		var rows [][]string
		for _, b := range proposal.Brokers {
			row := []string{
				number(b.Broker), b.Rack,
				fromTo(number(b.Before.Replicas), number(b.After.Replicas)),
				fromTo(number(b.Before.Leaders), number(b.After.Leaders)),
				fromTo(sizeIfKnown(b.Before.Bytes), sizeIfKnown(b.After.Bytes)),
			}
			if b.Before.BytesPerSecond != nil {
				row = append(row, fromTo(copyRate(*b.Before.BytesPerSecond), copyRate(*b.After.BytesPerSecond)))
			}
			if !b.Live {
				row[0] += " (down)"
			} else if b.State != client.Active && b.State != "" {
				row[0] += " (" + string(b.State) + ")"
			}
			rows = append(rows, row)
		}
		if width := loadBarWidth(header, rows); page.terminal && width >= loadBarWidthMin {
			header = append(header, "BEFORE", "AFTER")
			for i, b := range proposal.Brokers {
				rows[i] = append(rows[i], loadBar(weight(b.Before)/heaviest, width), loadBar(weight(b.After)/heaviest, width))
			}
		}
		page.Table(header, rows)
		page.Line("\n%s", planCost(proposal))
	}}
}

func diskChanges(page *Page, proposal reassign.Proposal) {
	var rows [][]string
	for _, disk := range proposal.Disks {
		rows = append(rows, []string{number(disk.Broker), disk.Path, fromTo(sizeIfKnown(&disk.BeforeBytes), sizeIfKnown(&disk.AfterBytes))})
	}
	page.Table([]string{"BROKER", "LOG DIR", "BYTES"}, rows)
	page.Line("\n%s", planCost(proposal))
}

func planCost(proposal reassign.Proposal) string {
	changed := len(proposal.Changes.Partitions)
	if changed == 0 {
		return "The plan changes nothing."
	}
	return fmt.Sprintf("The plan changes %d partition%s and copies %d replica%s. Bytes to copy: %s.",
		changed, plural(changed), proposal.ReplicasToCopy, plural(proposal.ReplicasToCopy), sizeIfKnown(proposal.BytesToCopy))
}

func fromTo(before, after string) string {
	if before == after {
		return before
	}
	return before + " -> " + after
}

func sizeIfKnown(bytes *int64) string {
	if bytes == nil {
		return "unknown"
	}
	return humanize.IBytes(uint64(*bytes))
}

// loadBarWidth is what the other columns leave to each of the two bars.
func loadBarWidth(header []string, rows [][]string) int {
	const gap = 2
	left := screenWidth
	for i, title := range header {
		width := len(title)
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(row[i]))
		}
		left -= width + gap
	}
	return min(left/2-gap, loadBarWidthMax)
}

func loadBar(fraction float64, width int) string {
	filled := int(fraction*float64(width) + 0.5)
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
}
