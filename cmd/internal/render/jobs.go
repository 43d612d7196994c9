package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"klamm/daemon/client"
	"klamm/reassign"
)

// endedJobsShown is how many the table lists. JSON has them all.
const endedJobsShown = 5

// Moves shows the moves under way, and the jobs. The text is Kafka's, except that a job that
// holds moves back has a line, so that no script takes a lull for the end.
func Moves(list reassign.MoveList) View {
	holding := slices.DeleteFunc(slices.Clone(list.Jobs), func(job reassign.JobProgress) bool { return !holdsMovesBack(job) })
	clause := func(label string, ids []int32) string {
		if len(ids) == 0 {
			return ""
		}
		return " " + label + ": " + IDs(ids) + "."
	}
	return View{
		Value: list,
		Text: func(page *Page) {
			if len(list.Moves)+len(holding) == 0 {
				page.Line("No partition reassignments found.")
				return
			}
			page.Line("Current partition reassignments:")
			for _, move := range list.Moves {
				page.Line("%s:%s%s%s", move.Partition, clause("replicas", move.Replicas), clause("adding", move.Adding), clause("removing", move.Removing))
			}
			for _, job := range holding {
				page.Line("%s", jobLine(job))
			}
		},
		Table: func(page *Page) {
			moveTable(page, list.Moves)
			jobTable(page, list.Jobs)
		},
	}
}

func holdsMovesBack(job reassign.JobProgress) bool {
	return job.Headway != nil && (job.Counts[client.MoveWaiting] > 0 || job.Waits != "")
}

// Headways is what Kafka's lines have no place for, to be said beside them.
func Headways(list reassign.MoveList) []string {
	var lines []string
	for _, move := range list.Moves {
		lines = append(lines, fmt.Sprintf("%s: %s.", move.Partition, headwayClause(move.Headway)))
	}
	for _, job := range list.Jobs {
		if job.Headway != nil && !holdsMovesBack(job) {
			lines = append(lines, jobLine(job))
		}
	}
	return lines
}

func jobLine(job reassign.JobProgress) string {
	return fmt.Sprintf("Job %s is %s: %s; %s.", job.ID, job.State, moveCounts(job.Job), headwayClause(*job.Headway))
}

func moveTable(page *Page, moves []reassign.PartitionMove) {
	if len(moves) == 0 {
		page.Line("No partition is moving.")
		return
	}
	var rows [][]string
	for _, move := range moves {
		rows = append(rows, append([]string{move.Topic, number(move.Index), move.Job, IDs(move.Target()), IDs(move.Adding), IDs(move.Removing)}, headwayCells(&move.Headway)...))
	}
	page.Table([]string{"TOPIC", "PARTITION", "JOB", "TARGET", "ADDING", "REMOVING", "COPIED", "RATE", "LEFT", "STUCK"}, rows)
}

func jobTable(page *Page, jobs []reassign.JobProgress) {
	var rows [][]string
	for i, job := range jobs {
		if !job.Ended || i >= len(jobs)-endedJobsShown {
			rows = append(rows, append([]string{job.ID, job.State, job.Created.Local().Format(time.DateTime), moveCounts(job.Job), jobLimits(job.Job)}, headwayCells(job.Headway)...))
		}
	}
	if len(rows) > 0 {
		page.Line("")
		page.Table([]string{"JOB", "STATE", "CREATED", "MOVES", "LIMITS", "COPIED", "RATE", "LEFT", "STUCK"}, rows)
	}
}

// Job shows a job that has been changed, or in a dry run would be.
func Job(job client.Job, dryRun bool) View {
	return View{Value: job, Text: func(page *Page) {
		if dryRun {
			page.Line("Would change job %s, which is %s: %s; %s.", job.ID, job.State, moveCounts(job), jobLimits(job))
			return
		}
		page.Line("Job %s is %s: %s; %s.", job.ID, job.State, moveCounts(job), jobLimits(job))
		if job.State == "paused" && job.Counts[client.MoveStarted] > 0 {
			page.Line("The moves under way finish, and no more start. To slow them, add --throttle; to stop them, --cancel %s.", job.ID)
		}
	}}
}

func moveCounts(job client.Job) string {
	var counts []string
	for _, state := range []client.MoveState{client.MoveDone, client.MoveStarted, client.MoveWaiting, client.MoveCancelled, client.MoveSuperseded, client.MoveDeleted} {
		if count := job.Counts[state]; count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, state))
		}
	}
	return strings.Join(counts, ", ")
}

func jobLimits(job client.Job) string {
	limits := "no throttle"
	if job.BytesPerSecond > 0 {
		limits = copyRate(job.BytesPerSecond)
	}
	if bound := job.MovesPerBrokerMax; bound > 0 {
		limits += fmt.Sprintf(", %d move%s a broker", bound, plural(bound))
	}
	return limits
}

func headwayCells(h *reassign.Headway) []string {
	if h == nil {
		return make([]string, 4)
	}
	return []string{copiedOf(*h), copyRate(h.BytesPerSecond), timeLeft(*h), h.Stuck}
}

func headwayClause(h reassign.Headway) string {
	clause := fmt.Sprintf("%s copied, %s", copiedOf(h), copyRate(h.BytesPerSecond))
	if h.SecondsLeft != nil {
		clause += ", " + timeLeft(h) + " left"
	}
	if h.Stuck != "" {
		clause += "; stuck: " + h.Stuck
	}
	return clause
}

// Copying is measured in powers of ten, as throttles are written.
func copiedOf(h reassign.Headway) string {
	return humanize.Bytes(uint64(h.BytesCopied)) + " of " + humanize.Bytes(uint64(h.BytesTotal))
}

func copyRate(bytesPerSecond int64) string { return humanize.Bytes(uint64(bytesPerSecond)) + "/s" }

func timeLeft(h reassign.Headway) string {
	const yearSeconds = 365 * 24 * 60 * 60
	switch {
	case h.SecondsLeft == nil:
		return ""
	case *h.SecondsLeft > yearSeconds:
		return "years"
	default:
		return (time.Duration(*h.SecondsLeft) * time.Second).String()
	}
}
