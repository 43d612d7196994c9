package render

import (
	"strings"
	"testing"
	"unicode/utf8"

	"klamm/daemon/client"
	"klamm/reassign"
)

func longExecution() reassign.Execution {
	execution := reassign.Execution{Job: "7", Throttle: reassign.Throttle{BytesPerSecond: 48 << 20}}
	for index := range int32(500) {
		partition := client.Partition{Topic: "orders", Index: index}
		execution.Started = append(execution.Started, reassign.Assignment{Partition: partition, Replicas: []int32{4, 5, 6}})
		execution.Rollback.Partitions = append(execution.Rollback.Partitions, reassign.Assignment{Partition: partition, Replicas: []int32{1, 2, 3}})
	}
	return execution
}

func TestExecutionLeadsWithItsJobAndKeepsTheWayBackIfThereIsNone(t *testing.T) {
	execution := longExecution()
	got := printed(t, Execution(execution), Table, true)
	if !strings.HasPrefix(got, "Job 7: 500 of 500 partitions to reassign.\n") || strings.Contains(got, "{") || strings.Count(got, "\n") > 23 {
		t.Errorf("got:\n%s", got)
	}
	if got := printed(t, Execution(execution), Text, false); !strings.HasPrefix(got, "Current partition replica assignment\n\n{") {
		t.Errorf("a pipe got:\n%.200s", got)
	}
	execution.Job = ""
	if got := printed(t, Execution(execution), Table, true); !strings.HasPrefix(got, "Started: 500 of") || !strings.Contains(got, `"partition":499,"replicas":[1,2,3]`) {
		t.Errorf("with no job, got:\n%.900s", got)
	}
}

func TestReassignmentTablesFitEightyColumns(t *testing.T) {
	headway := reassign.Headway{BytesCopied: 300 << 30, BytesTotal: 900 << 30, BytesPerSecond: 48 << 20, SecondsLeft: new(int64(12800))}
	partition := client.Partition{Topic: "order-events", Index: 112}
	list := reassign.MoveList{
		Moves: []reassign.PartitionMove{{
			Partition: partition, Job: "7", Headway: headway,
			Move: client.Move{Replicas: []int32{4, 5, 6, 1, 2, 3}, Adding: []int32{4, 5, 6}, Removing: []int32{1, 2, 3}},
		}},
		LogDirMoves: []reassign.LogDirCopy{{LogDirMove: reassign.LogDirMove{Partition: partition, Broker: 4, LogDir: "/disk2/klamm"}, Job: "7", Headway: headway}},
		Jobs: []reassign.JobProgress{{Headway: &headway, Job: client.Job{
			ID: "7", State: "running", BytesPerSecond: 48 << 20, LogDirBytesPerSecond: 100 << 20, MovesPerBrokerMax: 2,
			Counts: map[client.MoveState]int{client.MoveDone: 1200, client.MoveStarted: 12, client.MoveWaiting: 3400},
		}}},
	}
	proposal := reassign.Proposal{Brokers: []reassign.BrokerChange{{
		Broker: 1001, Live: true, Rack: "eu-west-1a",
		Before: reassign.Load{Replicas: 800, Leaders: 260, Bytes: new(int64(900 << 30))}, After: reassign.Load{Replicas: 600, Leaders: 200, Bytes: new(int64(700 << 30))},
	}}}
	for want, view := range map[string]View{"33% of 900 GiB": Moves(list), "48 MiB/s": Execution(longExecution()), "█": Generated(proposal, true, true)} {
		got := printed(t, view, Table, true)
		t.Log("\n" + got)
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing", want)
		}
		for line := range strings.SplitSeq(got, "\n") {
			if utf8.RuneCountInString(line) > screenWidth {
				t.Errorf("too wide: %q", line)
			}
		}
	}
}
