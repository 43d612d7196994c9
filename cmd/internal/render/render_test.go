package render

import (
	"encoding/json"
	"strings"
	"testing"

	"klamm/admin"
	"klamm/daemon/client"
	"klamm/inspect"
	"klamm/reassign"
)

func printed(t *testing.T, view View, format Format, terminal bool) string {
	t.Helper()
	var out strings.Builder
	if err := Print(&out, view, format, terminal); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

var (
	m0          = client.Partition{Topic: "m", Index: 0}
	move        = client.Move{Replicas: []int32{1, 2, 0}, Adding: []int32{1, 2}, Removing: []int32{0}}
	cleared     = &reassign.ClearedThrottles{Brokers: []int32{0, 1, 2}, Topics: []string{"m"}}
	description = admin.Description{Topics: []admin.TopicDescription{{
		Name: "m", ID: "R8Rr7FrKRDa6U9_QVL8naw", PartitionCount: 2, ReplicationFactor: 1,
		Configs: map[string]string{"retention.ms": "5"}, InheritedConfigs: map[string]string{"flush.ms": "7"},
		Partitions: []admin.PartitionDescription{
			{Placement: client.Placement{Replicas: move.Replicas, ISR: []int32{0}}, Move: &move},
			{Placement: client.Placement{Index: 1, Leader: -1, Replicas: []int32{2}, ISR: []int32{2}}},
		},
	}}}
	logDirs = inspect.LogDirsReport{Version: 1, Brokers: []inspect.BrokerDirs{{Broker: 1, LogDirs: []inspect.LogDir{
		{Path: "data-1", Replicas: []inspect.Replica{{Partition: m0, SizeBytes: 20199997}}},
	}}}}
	elected = admin.Elections{Partitions: []admin.Election{
		{Partition: m0, Outcome: admin.Elected}, {Partition: client.Partition{Topic: "m", Index: 1}, Outcome: admin.NotNeeded},
	}}
)

func TestTextIsKafkas(t *testing.T) {
	const (
		topic      = "Topic: m\tTopicId: R8Rr7FrKRDa6U9_QVL8naw\tPartitionCount: 2\tReplicationFactor: 1\tConfigs: flush.ms=7,retention.ms=5\n"
		partitions = "\tTopic: m\tPartition: 0\tLeader: 0\tReplicas: 1,2,0\tIsr: 0\tAdding Replicas: 1,2\tRemoving Replicas: 0\n" +
			"\tTopic: m\tPartition: 1\tLeader: none\tReplicas: 2\tIsr: 2\n"
		status   = "Status of partition reassignment:\n"
		clearing = "Clearing broker-level throttles on brokers 0,1,2\nClearing topic-level throttles on topic m\n"
		rollback = `{"version":1,"partitions":[{"topic":"m","partition":0,"replicas":[0],"log_dirs":["any"]}]}` + "\n"
	)
	plan := reassign.Plan{Version: 1, Partitions: []reassign.Assignment{{Partition: m0, Replicas: []int32{0}, LogDirs: []string{"any"}}}}
	verified := func(state reassign.State, cleared *reassign.ClearedThrottles, viaZooKeeper bool) View {
		progress := reassign.Progress{Partition: m0, State: state, Replicas: []int32{0}, Target: []int32{1, 2}}
		return Verification(reassign.Verification{Partitions: []reassign.Progress{progress}, Cleared: cleared}, viaZooKeeper, false)
	}
	for _, c := range []struct {
		view View
		want string
	}{
		{Description(description, admin.DescribeOptions{}), topic + partitions},
		{Description(description, admin.DescribeOptions{WithOverrides: true}), topic},
		{Description(description, admin.DescribeOptions{Unavailable: true}), partitions},
		{Deletion(admin.Deletion{Topics: []string{"m"}}, true), "Topic m is marked for deletion.\n"},
		{Deletion(admin.Deletion{Topics: []string{"m"}}, false), ""},
		{Generated(reassign.Proposal{Current: plan, Proposed: plan}, false, false), "Current partition replica assignment\n" + rollback + "\nProposed partition reassignment configuration\n" + rollback},
		{
			Execution(reassign.Execution{Started: plan.Partitions, Rollback: plan, Throttle: reassign.Throttle{BytesPerSecond: 100000}}),
			"Current partition replica assignment\n\n" + rollback + "\nSave this to use as the --reassignment-json-file option during rollback\n" +
				"The inter-broker throttle limit was set to 100000 B/s\nSuccessfully started partition reassignment for m-0\n",
		},
		{verified(reassign.InProgress, nil, false), status + "Reassignment of partition m-0 is still in progress.\n\n"},
		{verified(reassign.Differs, cleared, false), status + "There is no active reassignment of partition m-0, but replica set is 0 rather than 1,2.\n\n" + clearing},
		{verified(reassign.Complete, cleared, true), status + "Reassignment of partition m-0 is complete.\n" + clearing},
		{verified(reassign.Complete, nil, false), status + "Reassignment of partition m-0 is completed.\n\n"},
		{Moves(reassign.MoveList{Moves: []reassign.PartitionMove{{Partition: m0, Move: move}}}), "Current partition reassignments:\nm-0: replicas: 1,2,0. adding: 1,2. removing: 0.\n"},
		{Moves(reassign.MoveList{}), "No partition reassignments found.\n"},
		{
			Cancellation(reassign.Cancellation{Cancelled: []client.Partition{m0}, Cleared: cleared}),
			"Successfully cancelled partition reassignment for: m-0\nNone of the specified partition moves are active.\n" + clearing,
		},
		{PreferredElections(elected, false), "Successfully completed preferred leader election for partitions m-0\nPreferred replica already elected for partitions m-1\n"},
		{LeaderElections(elected, "unclean", false), "Successfully completed leader election (UNCLEAN) for partitions m-0\n"},
		{
			LogDirs(logDirs, inspect.LogDirsOptions{}),
			"Querying brokers for log directories information\nReceived log directory information from brokers 1\n" +
				`{"version":1,"brokers":[{"broker":1,"logDirs":[{"logDir":"data-1","error":null,"partitions":[{"partition":"m-0","size":20199997,"offsetLag":0,"isFuture":false}]}]}]}` + "\n",
		},
	} {
		if got := printed(t, c.view, Text, false); got != c.want {
			t.Errorf("got\n%q\nwant\n%q", got, c.want)
		}
		if document := printed(t, c.view, JSON, false); !json.Valid([]byte(document)) {
			t.Errorf("not one document: %s", document)
		}
		if printed(t, c.view, Table, true) == "" {
			t.Errorf("a terminal shows nothing for %+v", c.view.Value)
		}
	}
}

func TestTableAlignsColumns(t *testing.T) {
	want := []string{
		"TOPIC  PARTITION  LEADER  REPLICAS  IN SYNC  STATE",
		"m      0          0       1,2,0     0        moving to 1,2",
		"m      1          none    2         2        offline",
	}
	got := strings.Split(strings.TrimSpace(printed(t, Description(description, admin.DescribeOptions{Unavailable: true}), Table, true)), "\n")
	for i := range want {
		if len(got) != len(want) || strings.TrimRight(got[i], " ") != want[i] {
			t.Fatalf("got\n%s", strings.Join(got, "\n"))
		}
	}
}

func TestControlCharactersAreEscapedOnlyOnATerminal(t *testing.T) {
	const name = "a\x1b[2J\u009bb"
	view := Description(admin.Description{Topics: []admin.TopicDescription{{Name: name}}}, admin.DescribeOptions{})
	for _, format := range []Format{Text, Table, JSON} {
		if got := printed(t, view, format, true); !strings.Contains(got, `a\u001b[2J\u009bb`) {
			t.Errorf("%s on a terminal: %q", format, got)
		}
	}
	if got := printed(t, view, Text, false); !strings.Contains(got, name) {
		t.Errorf("in a pipe: %q", got)
	}
}
