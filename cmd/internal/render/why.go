package render

import (
	"cmp"
	"time"

	"klamm/admin"
)

// obstacleWords says what each obstacle to leading means, of a broker.
var obstacleWords = map[string]string{
	"down": "was down", "shutting-down": "was shutting down", "disk-full": "had a full disk", "log-offline": "had its log offline",
	"out-of-sync": "was not in sync", "restarted": "had restarted, and so might have lost the end of its log", "worse-log": "had a less complete log",
	"maintenance": "was in maintenance",
}

var keptFrom = map[string]string{"serving": "is still named as leader, but is silent", "leading": "is preferred, and does not lead", "in-sync": "is out of sync"}

// Explanation tells a partition's story: the present first, then how it came about, then what is in the way.
func Explanation(e admin.Explanation, now time.Time) View {
	return View{Value: e, Text: func(page *Page) {
		state, since := "is led by broker "+number(e.Leader), ""
		if e.Leader < 0 {
			state = "has no leader"
		}
		change := e.LeaderChange
		if change != nil {
			since = ", since " + localTime(change.Time) + " (" + Age(change.Time, now) + " ago)"
		}
		page.Paragraph("", "%s-%d %s%s.", e.Topic, e.Index, state, since)
		page.Line("Replicas: %s. In sync: %s.", IDs(e.Replicas), cmp.Or(IDs(e.ISR), "none"))
		if change != nil {
			page.Line("")
			page.Paragraph("", "The leader went from %s to %s: %s.", Leader(change.From), Leader(change.To), change.Cause.Summary)
			if change.Cause.Actor != nil {
				page.Paragraph("  ", "It was asked for by %s.", Actor(*change.Cause.Actor))
			}
			for _, passed := range change.PassedOver {
				page.Paragraph("  ", "Broker %d was passed over: it %s.", passed.Broker, cmp.Or(obstacleWords[passed.Obstacle], "was "+passed.Obstacle))
			}
		}
		if len(e.Causes) > 0 {
			page.Line("\nWhat led here:")
		}
		for _, event := range e.Causes {
			event.Partitions, event.Summary = nil, event.Summary+join(event.Partitions[:min(len(event.Partitions), 1)], "", partitionChange)
			page.Paragraph("  ", "%s  %s", localTime(event.Time), event.Summary)
		}
		for _, obstacle := range e.Obstacles {
			page.Line("")
			page.Paragraph("", "Broker %d %s: %s.", obstacle.Broker, keptFrom[obstacle.Keeps], obstacle.Message)
			page.Line("  Remedy: %s", obstacle.Remedy)
		}
		if len(e.Obstacles) == 0 && len(e.Replicas) > 0 && e.Leader == e.Replicas[0] {
			page.Line("\nIts preferred replica leads, and every replica is in sync.")
		}
		for _, warning := range e.Warnings {
			page.Paragraph("", "Warning: %s.", warning)
		}
	}}
}
