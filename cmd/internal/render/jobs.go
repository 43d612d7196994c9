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
// holds moves back, or moves replicas between disks, has a line, so that no script takes a lull for the end.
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
			moveTables(page, list)
			jobTable(page, list.Jobs)
		},
	}
}

func holdsMovesBack(job reassign.JobProgress) bool {
	return job.Headway != nil && (job.Counts[client.MoveWaiting] > 0 || job.Waits != "" || job.NamesLogDirs)
}

// Headways is what Kafka's lines have no place for, to be said beside them.
func Headways(list reassign.MoveList) []string {
	var lines []string
	for _, move := range list.Moves {
		lines = append(lines, fmt.Sprintf("%s: %s.", move.Partition, headwayClause(move.Headway)))
	}
	for _, move := range list.LogDirMoves {
		lines = append(lines, fmt.Sprintf("%s to %s on broker %d: %s.", move.Partition, move.LogDir, move.Broker, headwayClause(move.Headway)))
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

func moveTables(page *Page, list reassign.MoveList) {
	var (
		moves, copies [][]string
		stuck         []string
	)
	for _, move := range list.Moves {
		moves = append(moves, append([]string{move.Topic, number(move.Index), move.Job, IDs(move.Origin()), IDs(move.Target())}, headwayCells(move.Headway)...))
		if move.Stuck != "" {
			stuck = append(stuck, fmt.Sprintf("%s is stuck: %s.", move.Partition, move.Stuck))
		}
	}
	for _, move := range list.LogDirMoves {
		copies = append(copies, append([]string{move.String(), move.Job, number(move.Broker) + ":" + move.LogDir}, headwayCells(move.Headway)...))
	}
	if len(moves)+len(copies) == 0 {
		page.Line("No partition is moving.")
	}
	if len(moves) > 0 {
		page.Table([]string{"TOPIC", "PARTITION", "JOB", "FROM", "TO", "COPIED", "RATE", "LEFT"}, moves)
	}
	for _, line := range stuck {
		page.Line("%s", line)
	}
	if len(moves) > 0 && len(copies) > 0 {
		page.Line("")
	}
	if len(copies) > 0 {
		page.Table([]string{"PARTITION", "JOB", "TO LOG DIR", "COPIED", "RATE", "LEFT"}, copies)
	}
}

// jobTable gives what only running jobs have in lines of their own, which keeps the table narrow.
func jobTable(page *Page, jobs []reassign.JobProgress) {
	var (
		rows  [][]string
		shown []reassign.JobProgress
	)
	for i, job := range jobs {
		if !job.Ended || i >= len(jobs)-endedJobsShown {
			rows, shown = append(rows, []string{job.ID, job.State, localTime(job.Created), moveCounts(job.Job)}), append(shown, job)
		}
	}
	if len(rows) == 0 {
		return
	}
	page.Line("")
	page.Table([]string{"JOB", "STATE", "CREATED", "MOVES"}, rows)
	for _, job := range shown {
		if job.Headway != nil {
			page.Line("\nJob %s: %s.\n  Limits: %s.", job.ID, progressClause(*job.Headway), jobLimits(job.Job))
			if origin := JobOrigin(job.Job); origin != "" {
				page.Paragraph("  ", "By %s.", origin)
			}
			if job.Stuck != "" {
				page.Line("  Stuck: %s.", job.Stuck)
			}
		}
		if job.Failure != "" {
			page.Line("\nJob %s failed to move %s.", job.ID, job.Failure)
		}
	}
}

// JobOrigin says who started a job and, if the controller planned it, why. It is empty if that is unknown.
func JobOrigin(job client.Job) (origin string) {
	if job.ByBalancer() {
		origin = "the balancer"
	} else if job.Author != nil {
		origin = Actor(*job.Author)
	}
	if origin != "" && job.Reason != "" {
		origin += ": " + job.Reason
	}
	return origin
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
	for _, state := range []client.MoveState{client.MoveDone, client.MoveStarted, client.MoveWaiting, client.MoveCancelled, client.MoveSuperseded, client.MoveDeleted, client.MoveFailed} {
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
	if rate := job.LogDirBytesPerSecond; rate > 0 && job.BytesPerSecond > 0 {
		limits += ", " + copyRate(rate) + " between disks"
	} else if rate > 0 {
		limits = copyRate(rate) + " between disks"
	}
	if bound := job.MovesPerBrokerMax; bound > 0 {
		limits += fmt.Sprintf(", %d move%s a broker", bound, plural(bound))
	}
	return limits
}

func headwayCells(h reassign.Headway) []string {
	percent := 100 * h.BytesCopied / max(h.BytesTotal, 1)
	return []string{fmt.Sprintf("%d%% of %s", percent, humanize.IBytes(uint64(h.BytesTotal))), copyRate(h.BytesPerSecond), timeLeft(h)}
}

func progressClause(h reassign.Headway) string {
	clause := fmt.Sprintf("%s of %s copied, %s", humanize.IBytes(uint64(h.BytesCopied)), humanize.IBytes(uint64(h.BytesTotal)), copyRate(h.BytesPerSecond))
	if h.SecondsLeft != nil {
		clause += ", " + timeLeft(h) + " left"
	}
	return clause
}

func headwayClause(h reassign.Headway) string {
	if h.Stuck != "" {
		return progressClause(h) + "; stuck: " + h.Stuck
	}
	return progressClause(h)
}

func copyRate(bytesPerSecond int64) string { return humanize.IBytes(uint64(bytesPerSecond)) + "/s" }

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
