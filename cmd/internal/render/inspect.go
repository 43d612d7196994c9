package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"klamm/daemon/logdir"
)

// DirectoryContents shows what a log directory holds.
func DirectoryContents(report logdir.Description) View {
	return View{Value: report, Text: func(page *Page) {
		broker := "unknown"
		if report.Broker >= 0 {
			broker = number(report.Broker)
		}
		stop := report.Stop
		if stop == "unclean" {
			stop += ", or the broker is still running"
		}
		page.Line("Path:      %s\nBroker:    %s\nCluster:   %s\nLast stop: %s\n", report.Path, broker, cmp.Or(report.Cluster, "unknown"), stop)
		var rows [][]string
		for _, p := range report.Partitions {
			offsets := fmt.Sprintf("%d to %d", p.StartOffset, p.EndOffset-1)
			if p.StartOffset == p.EndOffset {
				offsets = fmt.Sprintf("none; next %d", p.EndOffset)
			}
			open := join(p.OpenTransactions, ", ", func(t logdir.Transaction) string {
				return fmt.Sprintf("producer %d from %d", t.ProducerID, t.FirstOffset)
			})
			rows = append(rows, []string{
				p.Name, size(p.SizeBytes), number(p.Segments), offsets, recordTime(p.MinTimestamp), recordTime(p.MaxTimestamp), epochList(p.Epochs), cmp.Or(open, "-"),
			})
		}
		contentsTable(page, grid{[]string{"PARTITION", "SIZE", "SEGMENTS", "OFFSETS", "OLDEST", "NEWEST", "EPOCH@OFFSET", "OPEN TRANSACTIONS"}, rows})
		othersTable(page, report.Others)
		if len(report.Notes) > 0 {
			page.Line("")
		}
		findingLines(page, "Note: ", report.Notes)
	}}
}

// contentsTable gives the two times a table of their own on a narrow terminal, half of which they would take.
func contentsTable(page *Page, contents grid) {
	if page.width == 0 || span(contents.widths()) <= page.width {
		page.Table(contents.header, contents.rows)
		return
	}
	oldest := slices.Index(contents.header, "OLDEST")
	var times [][]string
	for _, row := range contents.rows {
		times = append(times, []string{row[0], row[oldest], row[oldest+1]})
	}
	rest := contents.without(oldest + 1).without(oldest)
	page.Table(rest.header, rest.rows)
	page.Line("")
	page.Table([]string{"PARTITION", "OLDEST", "NEWEST"}, times)
}

func recordTime(millis int64) string {
	if millis < 0 {
		return "-"
	}
	return time.UnixMilli(millis).UTC().Format(time.RFC3339)
}

// epochList keeps a long history to its ends.
func epochList(epochs []logdir.Epoch) string {
	text := func(e logdir.Epoch) string { return fmt.Sprintf("%d@%d", e.Epoch, e.StartOffset) }
	if count := len(epochs); count > 4 {
		return fmt.Sprintf("%s (%d more) %s", text(epochs[0]), count-3, join(epochs[count-2:], " ", text))
	}
	return cmp.Or(join(epochs, " ", text), "-")
}

func othersTable(page *Page, others []logdir.Other) {
	var rows, asides [][]string
	doomed := 0
	for _, other := range others {
		switch {
		case other.Kind == "awaiting-deletion":
			doomed++
		case other.Cause != "":
			asides = append(asides, []string{other.Path, size(other.SizeBytes), other.Cause, other.Reason})
		default:
			rows = append(rows, []string{other.Kind, other.Path})
		}
	}
	if doomed > 0 {
		rows = append(rows, []string{"awaiting-deletion", fmt.Sprintf("%d item%s", doomed, plural(doomed))})
	}
	if len(rows) > 0 {
		page.Line("")
		page.Table([]string{"KIND", "ALSO HERE"}, rows)
	}
	if len(asides) > 0 {
		page.Line("")
		page.Table([]string{"SET ASIDE", "SIZE", "CAUSE", "REASON"}, asides)
	}
}

func findingLines(page *Page, prefix string, findings []logdir.Finding) {
	for _, finding := range findings {
		page.Line("%s%s", prefix, FindingLine(finding))
	}
}

// FindingLine names a finding's place, and says what is there.
func FindingLine(finding logdir.Finding) string {
	return fmt.Sprintf("%s at byte %d: %s [%s]", finding.File, finding.Position, finding.Message, finding.Code)
}

// DirectoryVerification shows the damage in a log directory.
func DirectoryVerification(report logdir.Verification) View {
	return View{Value: report, Text: func(page *Page) {
		findingLines(page, "", report.Findings)
		findingLines(page, "Note: ", report.Notes)
		verdict := "no damage"
		if count := len(report.Findings); count > 0 {
			verdict = fmt.Sprintf("%d finding%s", count, plural(count))
		}
		page.Line("Checked %s in %d segment%s of %d partition%s: %s.",
			size(report.SizeBytes), report.Segments, plural(report.Segments), report.Partitions, plural(report.Partitions), verdict)
	}}
}

// DirectoryRepairs shows what a repair did, or would do.
func DirectoryRepairs(report logdir.Repairs) View {
	return View{Value: report, Text: func(page *Page) {
		findingLines(page, "", report.Findings)
		verbs := map[string]string{"rewrite": "Would rewrite", "rebuild": "Would rebuild", "remove": "Would remove", "lose": "Would lose"}
		if report.Executed {
			verbs = map[string]string{"rewrite": "Rewrote", "rebuild": "Rebuilt", "remove": "Removed", "lose": "Lost"}
		}
		if len(report.Changes) > 0 {
			page.Line("")
		}
		for _, change := range report.Changes {
			page.Line("%s %s", verbs[change.Action], change.File)
		}
		for _, loss := range report.Losses {
			if loss.LastOffset < 0 {
				page.Line("%s the offsets of %s from %d on; nothing shows where the log ended.", verbs["lose"], loss.Partition, loss.FirstOffset)
			} else {
				page.Line("%s offsets %d to %d of %s.", verbs["lose"], loss.FirstOffset, loss.LastOffset, loss.Partition)
			}
		}
		findingLines(page, "Cannot repair: ", report.Unrepaired)
		findingLines(page, "Note: ", report.Notes)
		repairVerdict(page, report)
	}}
}

func repairVerdict(page *Page, report logdir.Repairs) {
	if len(report.Losses) > 0 {
		page.Line("\nA replica that has a healthy peer is better copied afresh: move its folder out of the log directory and start the broker.")
		page.Line("Replication never fills a gap. The broker treats the start after such a repair as unclean.\n")
	} else if len(report.Changes) > 0 {
		page.Line("No records are lost.")
	}
	switch {
	case len(report.Findings) == 0:
		page.Line("Nothing to repair.")
	case report.Quarantine != "":
		page.Line("The originals are in %s.", report.Quarantine)
	case !report.Executed && len(report.Findings) > len(report.Unrepaired):
		page.Line("Nothing was changed. Add --execute to repair; the originals will be kept.")
	}
}
