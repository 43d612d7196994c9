package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"klamm/daemon/client"
	"klamm/reassign"
)

var (
	balancerStates = map[string]string{
		"balanced": "has nothing to do", "advising": "has advice that this mode does not let it follow", "moving": "is moving replicas", "holding": "is holding back",
	}
	purposes = map[string]string{
		"restore-copies": "restore lost copies", "mend-racks": "mend racks", "relieve-disks": "relieve a disk", "even-out": "even out the brokers",
	}
)

// Balancer shows the balancer's last decision, what it would do next and what holds it back.
func Balancer(b client.Balancer, now time.Time) View {
	type advice struct {
		*client.BalancerDecision
		Plan reassign.Plan `json:"plan"`
	}
	document := struct {
		client.Balancer
		Advice *advice `json:"advice"`
	}{Balancer: b}
	if b.Advice != nil {
		document.Advice = &advice{b.Advice, reassign.PlanOf(b.Advice.Moves)}
	}
	return View{Value: document, Text: func(page *Page) {
		page.Paragraph("", "The balancer is in mode %s, and %s.", b.Mode, balancerStates[b.State])
		if !b.ModeSet.Since.IsZero() {
			page.Paragraph("  ", "Set %s.", stamp(b.ModeSet, now))
		}
		for _, job := range b.Jobs {
			page.Line("Its job %s is running; klamm reassign --list follows it.", job)
		}
		if b.Last != nil {
			page.Line("")
			page.Paragraph("", "Last, %s ago: job %s, to %s.", Age(b.Last.Time, now), b.Last.Job, decision(*b.Last))
		}
		if b.Advice != nil {
			page.Line("")
			page.Paragraph("", "Next: %s.", decision(*b.Advice))
			adviceTable(page, *b.Advice)
		}
		if len(b.Holds) > 0 {
			page.Line("\nHeld back:")
		}
		for _, hold := range b.Holds {
			page.Paragraph("  ", "- %s", hold)
		}
		for _, partition := range b.TooHot {
			page.Paragraph("", "%s is too hot to balance: it alone puts its leader above the mean.", partition)
		}
		for _, broker := range slices.Sorted(maps.Keys(b.Obstacles)) {
			page.Paragraph("", "The retirement of broker %d is stuck: %s.", broker, b.Obstacles[broker])
		}
	}}
}

func decision(d client.BalancerDecision) string {
	return fmt.Sprintf("%s, because %s. That is %d move%s, with %s to copy",
		cmp.Or(purposes[d.Purpose], d.Purpose), d.Reason, d.MoveCount, plural(d.MoveCount), sizeIfKnown(&d.BytesToCopy))
}

func adviceTable(page *Page, advice client.BalancerDecision) {
	const listedMax = 10
	var rows [][]string
	for _, move := range advice.Moves[:min(len(advice.Moves), listedMax)] {
		from, to := IDs(move.From), IDs(move.To)
		for _, dir := range move.LogDirs {
			from, to = number(dir.Broker)+":"+dir.From, number(dir.Broker)+":"+dir.To
		}
		rows = append(rows, []string{move.Topic, number(move.Index), from, to})
	}
	if page.Table(changeHeader(), rows); advice.MoveCount > listedMax {
		page.Line("And %d more, which --output json has.", advice.MoveCount-listedMax)
	}
}

// stamp completes "set" or "it has been so since".
func stamp(s client.Stamp, now time.Time) string {
	text := Age(s.Since, now) + " ago"
	if s.Actor != nil {
		text += " by " + Actor(*s.Actor)
	}
	if s.Reason != "" {
		text += ": " + s.Reason
	}
	return text
}
