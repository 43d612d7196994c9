package render

import (
	"fmt"
	"slices"
	"strings"

	"klamm/daemon/client"
	"klamm/reassign"
)

func changeTable(page *Page, before, after []reassign.Assignment) {
	origins := map[client.Partition][]int32{}
	for _, assignment := range before {
		origins[assignment.Partition] = assignment.Replicas
	}
	var rows [][]string
	for _, assignment := range after {
		if origin := origins[assignment.Partition]; !slices.Equal(origin, assignment.Replicas) {
			rows = append(rows, []string{assignment.Topic, number(assignment.Index), IDs(origin), IDs(assignment.Replicas)})
		}
	}
	if len(rows) == 0 {
		page.Line("No partition changes brokers.")
	} else {
		page.Table([]string{"TOPIC", "PARTITION", "FROM", "TO"}, rows)
	}
	page.Line("")
}

// Execution shows started moves, and the plan that undoes them.
func Execution(execution reassign.Execution) View {
	started, set := "Successfully started", "was set"
	if execution.DryRun {
		started, set = "Would start", "would be set"
	}
	text := func(page *Page) {
		page.Line("Current partition replica assignment\n")
		page.document(execution.Rollback)
		page.Line("\nSave this to use as the --reassignment-json-file option during rollback")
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
	return View{Value: execution, Text: text, Table: func(page *Page) {
		changeTable(page, execution.Rollback.Partitions, execution.Started)
		text(page)
	}}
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
			logDirLines(page, verification.LogDirMoves)
			clearedLines(page, verification.Cleared, dryRun)
		},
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
		case p.FutureLogDir == p.LogDir:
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
