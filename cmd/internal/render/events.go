package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/daemon/client"
)

// eventDetailsMax is how many values, and how many changed partitions, a list shows of one event. JSON has them all.
const eventDetailsMax = 6

// Events shows a line for each event, with what it changed beneath.
func Events(list client.EventList, following bool) View {
	return View{Value: list, Text: func(page *Page) {
		if len(list.Events) == 0 && !following {
			page.Line("No event matches.")
		}
		for _, event := range list.Events {
			eventLines(page, event, eventDetailsMax)
		}
	}}
}

// Event shows all that is known of one event.
func Event(event client.Event) View {
	return View{Value: event, Text: func(page *Page) { eventLines(page, event, len(event.Partitions)+len(event.Before)+len(event.After)) }}
}

func eventLines(page *Page, event client.Event, detailsMax int) {
	const indent = "    "
	page.Paragraph("", "%s  %-10s %s", localTime(event.Time), event.Kind, EventSummary(event))
	if event.Actor != nil {
		page.Paragraph(indent, "by %s", Actor(*event.Actor))
	}
	keys := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(event.Before)), maps.Keys(event.After)))))
	for _, key := range keys[:min(len(keys), detailsMax)] {
		page.Paragraph(indent, "%s: %s", key, valueChange(event, key))
	}
	if len(keys) > detailsMax {
		page.Line("%sand %d more values", indent, len(keys)-detailsMax)
	}
	shown := event.Partitions[:min(len(event.Partitions), detailsMax)]
	for _, change := range shown {
		page.Paragraph(indent, "%s%s", change.Partition, partitionChange(change))
	}
	if more := len(event.Partitions) - len(shown) + event.PartitionsOmitted; more > 0 {
		page.Line("%sand %d more", indent, more)
	}
}

// EventSummary adds to an event's summary how many partitions it changed.
func EventSummary(event client.Event) string {
	count := len(event.Partitions) + event.PartitionsOmitted
	if count == 0 {
		return event.Summary
	}
	return fmt.Sprintf("%s (%d partition%s)", event.Summary, count, plural(count))
}

// Actor says who asked.
func Actor(actor client.Actor) string {
	text := actor.Principal
	if actor.Address != "" {
		text += " from " + actor.Address
	}
	if actor.ClientID != "" {
		text += ", client id " + actor.ClientID
	}
	if actor.Unproven {
		text += " (unproven: through ZooKeeper)"
	}
	return text
}

func valueChange(event client.Event, key string) string {
	before, had := event.Before[key]
	after, has := event.After[key]
	switch {
	case !had:
		return after
	case !has:
		return "was " + before
	default:
		return before + " -> " + after
	}
}

func partitionChange(change client.PartitionChange) string {
	if change.Before == nil || change.After == nil {
		return ""
	}
	var parts []string
	for _, field := range [][3]string{
		{"leader", Leader(change.Before.Leader), Leader(change.After.Leader)},
		{"replicas", IDs(change.Before.Replicas), IDs(change.After.Replicas)},
		{"ISR", IDs(change.Before.ISR), IDs(change.After.ISR)},
	} {
		if field[1] == "" {
			parts = append(parts, field[0]+" "+field[2])
		} else if field[1] != field[2] {
			parts = append(parts, field[0]+" "+field[1]+" -> "+field[2])
		}
	}
	if len(parts) == 0 {
		return ": replicas " + IDs(change.After.Replicas) + "; ISR " + IDs(change.After.ISR)
	}
	return ": " + strings.Join(parts, "; ")
}
