package render

import (
	"fmt"
	"slices"
	"strings"

	"klamm/daemon/client"
	"klamm/reassign"
)

// startedListedMax keeps a job's id on the screen.
const startedListedMax = 12

// changeRows has a row for each partition whose replicas change.
func changeRows(before, after []reassign.Assignment) (rows [][]string) {
	origins := map[client.Partition][]int32{}
	for _, assignment := range before {
		origins[assignment.Partition] = assignment.Replicas
	}
	for _, assignment := range after {
		if origin := origins[assignment.Partition]; !slices.Equal(origin, assignment.Replicas) {
			rows = append(rows, []string{assignment.Topic, number(assignment.Index), IDs(origin), IDs(assignment.Replicas)})
		}
	}
	return rows
}

func changeHeader() []string { return []string{"TOPIC", "PARTITION", "FROM", "TO"} }

// firstRows writes nothing if there are none.
func firstRows(page *Page, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	page.Line("")
	page.Table(header, rows[:min(len(rows), startedListedMax)])
	if more := len(rows) - startedListedMax; more > 0 {
		page.Line("... and %d more", more)
	}
}

func rollbackLines(page *Page, rollback reassign.Plan) {
	page.Line("Current partition replica assignment\n")
	page.document(rollback)
	page.Line("\nSave this to use as the --reassignment-json-file option during rollback")
}

// executionSummary has the plan that undoes the moves only if no job keeps it.
func executionSummary(page *Page, execution reassign.Execution) {
	changes := changeRows(execution.Rollback.Partitions, execution.Started)
	var dirs [][]string
	for _, move := range execution.LogDirMoves {
		dirs = append(dirs, []string{move.Topic, number(move.Index), number(move.Broker), move.LogDir})
	}
	subject := "Started"
	if execution.DryRun {
		subject = "Would start"
	} else if execution.Job != "" {
		subject = "Job " + execution.Job
	}
	summary := fmt.Sprintf("%d of %d partition%s to reassign", len(changes), len(execution.Started), plural(len(execution.Started)))
	if len(dirs) > 0 {
		summary += fmt.Sprintf(", %d replica%s to put in a log dir", len(dirs), plural(len(dirs)))
	}
	page.Line("%s: %s.", subject, summary)
	if limit := execution.Throttle.BytesPerSecond; limit > 0 {
		page.Line("Throttle between brokers: %s", copyRate(limit))
	}
	if limit := execution.Throttle.LogDirBytesPerSecond; limit > 0 {
		page.Line("Throttle between disks: %s", copyRate(limit))
	}
	firstRows(page, changeHeader(), changes)
	firstRows(page, []string{"TOPIC", "PARTITION", "BROKER", "LOG DIR"}, dirs)
	if execution.Job != "" {
		page.Line("\nFollow it with --verify %s --wait. Undo it with --rollback %s.", execution.Job, execution.Job)
	} else if !execution.DryRun {
		page.Line("")
		rollbackLines(page, execution.Rollback)
	}
}

// Execution shows started moves, and the plan that undoes them.
func Execution(execution reassign.Execution) View {
	if len(execution.Rollback.Partitions) == 0 {
		return View{Value: execution, Text: func(page *Page) { page.Line("The plan is empty, so there is nothing to move.") }}
	}
	started, set := "Successfully started", "was set"
	if execution.DryRun {
		started, set = "Would start", "would be set"
	}
	text := func(page *Page) {
		rollbackLines(page, execution.Rollback)
		if limit := execution.Throttle.BytesPerSecond; limit > 0 {
			page.Line("The inter-broker throttle limit %s to %d B/s", set, limit)
		}
		if limit := execution.Throttle.LogDirBytesPerSecond; limit > 0 {
			page.Line("The replica-alter-dir throttle limit %s to %d B/s", set, limit)
		}
		if execution.Job != "" {
			page.Line("Job %s is stored, and the controller drives it. Follow it with --verify %s --wait.", execution.Job, execution.Job)
		}
		if moves := execution.Started; len(moves) > 0 {
			page.Line("%s partition reassignment%s for %s", started, plural(len(moves)), join(moves, ",", reassign.Assignment.String))
		}
		if moves := execution.LogDirMoves; len(moves) > 0 {
			page.Line("%s log directory move%s for: %s", started, plural(len(moves)), join(moves, ",", replicaName))
		}
	}
	return View{Value: execution, Text: text, Table: func(page *Page) { executionSummary(page, execution) }}
}

func replicaName(move reassign.LogDirMove) string {
	return fmt.Sprintf("%s-%d", move.Partition, move.Broker)
}

// Verification shows how the cluster stands against a plan. Kafka 2.8 calls a move "complete"
// and 3.9 "completed". Only 2.8 can go through ZooKeeper, so that route keeps its word; the
// other has the longer one, in which a search for either succeeds.
func Verification(verification reassign.Verification, viaZooKeeper, dryRun bool) View {
	return View{
		Value: verification,
		Text: func(page *Page) {
			page.Line("Status of partition reassignment:")
			for _, p := range verification.Partitions {
				switch {
				case p.State == reassign.Complete && viaZooKeeper:
					page.Line("Reassignment of partition %s is complete.", p.Partition)
				case p.State == reassign.Complete:
					page.Line("Reassignment of partition %s is completed.", p.Partition)
				case p.State == reassign.InProgress:
					page.Line("Reassignment of partition %s is still in progress.", p.Partition)
				case p.State == reassign.Differs:
					page.Line("There is no active reassignment of partition %s, but replica set is %s rather than %s.", p.Partition, IDs(p.Replicas), IDs(p.Target))
				}
			}
			if len(verification.LogDirMoves) == 0 && !viaZooKeeper {
				page.Line("")
			}
			logDirLines(page, verification.LogDirMoves)
			clearedLines(page, verification.Cleared, dryRun)
		},
		Table: func(page *Page) {
			var rows [][]string
			for _, p := range verification.Partitions {
				rows = append(rows, []string{p.Topic, number(p.Index), IDs(p.Replicas), IDs(p.Target), strings.ReplaceAll(string(p.State), "_", " ")})
			}
			page.Table([]string{"TOPIC", "PARTITION", "REPLICAS", "TARGET", "STATE"}, rows)
			logDirTable(page, verification.LogDirMoves)
			clearedLines(page, verification.Cleared, dryRun)
		},
	}
}

func logDirTable(page *Page, moves []reassign.LogDirProgress) {
	var rows [][]string
	for _, p := range moves {
		rows = append(rows, []string{p.Topic, number(p.Index), number(p.Broker), p.CurrentLogDir, p.LogDir, strings.ReplaceAll(string(p.State), "_", " ")})
	}
	if len(rows) > 0 {
		page.Line("")
		page.Table([]string{"TOPIC", "PARTITION", "BROKER", "LOG DIR", "TARGET", "STATE"}, rows)
	}
}

func logDirLines(page *Page, moves []reassign.LogDirProgress) {
	for _, p := range moves {
		switch {
		case p.State == reassign.Complete:
			page.Line("Reassignment of replica %s completed successfully.", replicaName(p.LogDirMove))
		case p.State == reassign.Missing:
			page.Line("Partition %s cannot be found in any live log directory on broker %d.", p.Partition, p.Broker)
		case p.State == reassign.Differs:
			page.Line("Partition %s on broker %d is not being moved from log dir %s to %s.", p.Partition, p.Broker, p.CurrentLogDir, p.LogDir)
		case p.FutureLogDir == p.LogDir || p.FutureLogDir == "": // or it waits its turn in a job
			page.Line("Reassignment of replica %s is still in progress.", replicaName(p.LogDirMove))
		default:
			page.Line("Partition %s on broker %d is being moved to log dir %s instead of %s.", p.Partition, p.Broker, p.FutureLogDir, p.LogDir)
		}
	}
}

func clearedLines(page *Page, cleared *reassign.ClearedThrottles, dryRun bool) {
	if cleared == nil {
		return
	}
	verb := "Clearing"
	if dryRun {
		verb = "Would clear"
	}
	if len(cleared.Brokers) > 0 {
		page.Line("%s broker-level throttles on broker%s %s", verb, plural(len(cleared.Brokers)), IDs(cleared.Brokers))
	}
	if len(cleared.Topics) > 0 {
		page.Line("%s topic-level throttles on topic%s %s", verb, plural(len(cleared.Topics)), strings.Join(cleared.Topics, ","))
	}
}

// Cancellation shows cancelled moves.
func Cancellation(cancellation reassign.Cancellation) View {
	verb := "Successfully cancelled"
	if cancellation.DryRun {
		verb = "Would cancel"
	}
	return View{Value: cancellation, Text: func(page *Page) {
		if partitions := cancellation.Cancelled; len(partitions) > 0 {
			page.Line("%s partition reassignment%s for: %s", verb, plural(len(partitions)), join(partitions, ",", client.Partition.String))
		} else {
			page.Line("None of the specified partition reassignments are active.")
		}
		if moves := cancellation.LogDirMoves; len(moves) > 0 {
			page.Line("%s log directory move%s for: %s", verb, plural(len(moves)), join(moves, ",", replicaName))
		} else {
			page.Line("None of the specified partition moves are active.")
		}
		clearedLines(page, cancellation.Cleared, cancellation.DryRun)
	}}
}
