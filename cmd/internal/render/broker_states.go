package render

import (
	"fmt"
	"strings"

	"klamm/admin"
	"klamm/daemon/client"
	"klamm/reassign"
)

// atRiskListedMax keeps the verdict on the screen. JSON has more.
const atRiskListedMax = 20

// Named spells "broker 1" or "brokers 1,2".
func Named(noun string, ids []int32) string { return noun + plural(len(ids)) + " " + IDs(ids) }

// brokersAre begins a sentence.
func brokersAre(ids []int32, dryRun bool) string {
	switch {
	case dryRun:
		return Named("Broker", ids) + " would be"
	case len(ids) > 1:
		return Named("Broker", ids) + " are"
	}
	return Named("Broker", ids) + " is"
}

// StateChange shows brokers' new state, or the partitions that stand in its way.
func StateChange(change admin.StateChange) View {
	return View{Value: change, Text: func(page *Page) {
		if !change.Granted {
			someAtRisk(page, change.AtRisk, change.AtRiskCount)
			return
		}
		page.Line("%s %s.", brokersAre(change.Brokers, change.DryRun), change.State.Phrase())
		if change.State == client.Maintenance && !change.DryRun {
			page.Line("Once the work is done: klamm brokers activate %s --wait", IDs(change.Brokers))
		}
	}}
}

func someAtRisk(page *Page, atRisk []admin.AtRisk, count int) {
	if atRiskLines(page, atRisk[:min(len(atRisk), atRiskListedMax)]); count > atRiskListedMax {
		page.Line("And %d more.", count-atRiskListedMax)
	}
}

// Retirement says how far brokers have been emptied.
func Retirement(r reassign.Retirement) View {
	return View{Value: r, Text: func(page *Page) {
		cost := fmt.Sprintf("%d replica%s to copy (%s)", r.ReplicasToCopy, plural(r.ReplicasToCopy), sizeIfKnown(r.BytesToCopy))
		if r.Replacement != nil {
			cost += " to broker " + number(*r.Replacement)
		}
		switch {
		case r.DryRun:
			page.Paragraph("", "%s emptied, with %s.", brokersAre(r.Brokers, true), cost)
		case r.Empty && r.Enforced:
			page.Line("%s retired, and may be stopped for good.", brokersAre(r.Brokers, false))
		case r.Empty:
			page.Line("%s empty. Stop it before the next topic is created.", brokersAre(r.Brokers, false))
		case r.Enforced:
			page.Paragraph("", "%s retiring, with %s.", brokersAre(r.Brokers, false), cost)
			if r.Obstacle != "" {
				page.Paragraph("", "Stuck: %s.", r.Obstacle)
			} else if r.Job != "" {
				page.Line("Job %s is moving them. The same command with --wait follows it.", r.Job)
			}
		}
	}}
}

// Roll says how far a rolling restart has come.
func Roll(r admin.RollResult, aborted bool) View {
	return View{Value: r, Text: func(page *Page) {
		someAtRisk(page, r.AtRisk, len(r.AtRisk))
		switch {
		case aborted && !r.Resumed:
			page.Line("No rolling restart is under way.")
		case aborted && r.DryRun:
			page.Line("Would abort the rolling restart.")
		case aborted:
			page.Line("The rolling restart is aborted.")
		case r.Complete:
			page.Line("The rolling restart is complete.")
		}
		if len(r.Restarted) > 0 {
			page.Paragraph("", "Restarted: %s.", join(r.Restarted, ", ", number))
		}
		if label := "Left to restart"; len(r.Remaining) > 0 {
			if r.DryRun {
				label = "Would restart"
			}
			page.Paragraph("", "%s: %s.", label, join(r.Remaining, ", then ", func(turn []int32) string { return strings.ReplaceAll(IDs(turn), ",", " and ") }))
		}
		if len(r.Skipped) > 0 {
			page.Paragraph("", "Left out, as retired or down on purpose: %s.", join(r.Skipped, ", ", number))
		}
	}}
}
