package reassign

import (
	"reflect"
	"slices"
	"testing"

	"klamm/daemon/client"
	"klamm/inspect"
)

func TestThrottlesCoverNewAndRunningMoves(t *testing.T) {
	execution := Execution{
		Started:  []Assignment{assign("a", 0, 2, 1), assign("b", 0, 1, 0)},
		Rollback: Plan{Partitions: []Assignment{assign("a", 0, 0), assign("b", 0, 0, 1)}},
	}
	running := map[client.Partition]client.Move{partition("a", 10): {Replicas: []int32{4, 3}, Adding: []int32{4}, Removing: []int32{3}}}
	topics, brokers := throttledReplicas(copyings(execution, running))
	want := map[string]client.ConfigChange{
		"a": {Set: map[string]string{leaderReplicas: "0:0,10:3", followerReplicas: "0:1,0:2,10:4"}},
		"b": {Set: map[string]string{leaderReplicas: "0:0,0:1", followerReplicas: ""}},
	}
	if !reflect.DeepEqual(topics, want) || !slices.Equal(brokers, []int32{0, 1, 2, 3, 4}) {
		t.Errorf("got %v on %v", topics, brokers)
	}
}

func TestThrottleListsRememberTheirBrokers(t *testing.T) {
	if got := namedBrokers("0:7, 12:3"); !slices.Equal(got, []int32{7, 3}) || namedBrokers("*") != nil || namedBrokers("") != nil {
		t.Errorf("got %v", got)
	}
}

func TestCancelNeedsAnOriginalReplicaAliveAndInSync(t *testing.T) {
	layout := layoutOf(make([]string, 3), []int32{1, 0}, []int32{1, 7}, []int32{1, 2}, []int32{0})
	layout.Topics[0].Partitions[2].ISR = []int32{1}
	plan, moves := newPlan(), map[client.Partition]client.Move{}
	for _, p := range layout.Topics[0].Partitions {
		plan.add(partition("a", p.Index), []int32{1})
		if len(p.Replicas) == 2 {
			moves[partition("a", p.Index)] = client.Move{Replicas: p.Replicas, Adding: p.Replicas[:1], Removing: p.Replicas[1:]}
		}
	}
	_, err := cancellable(plan, layout, moves)
	wantFaults(t, err, "a-1: none of the original replicas [7]", "a-2: none of the original replicas [2]")

	plan.Partitions = slices.Delete(plan.Partitions, 1, 3)
	if undo, err := cancellable(plan, layout, moves); err != nil || !reflect.DeepEqual(undo, []Assignment{assign("a", 0)}) {
		t.Errorf("got %+v, %v", undo, err)
	}
}

func TestCompareTellsTheStatesApart(t *testing.T) {
	layout := layoutOf(make([]string, 3), []int32{0, 1}, []int32{0, 1}, []int32{0, 1}, []int32{0, 1})
	plan := Plan{Partitions: []Assignment{assign("a", 0, 0, 1), assign("a", 1, 1, 0), assign("a", 2, 0, 1), assign("a", 3, 0), assign("b", 0, 1)}}
	got := compare(plan, layout, map[client.Partition]client.Move{partition("a", 2): {Replicas: []int32{0, 1}, Adding: []int32{1}}})
	for i, want := range []State{Complete, Differs, InProgress, Differs, Missing} {
		if got[i].State != want || got[i].looksStale() != (i == 3) {
			t.Errorf("got %+v, want %s", got[i], want)
		}
	}
}

func TestLogDirMoves(t *testing.T) {
	plan := newPlan()
	for index, dir := range []string{"/x/", "/y", "/y", "/x"} {
		plan.Partitions = append(plan.Partitions, Assignment{Partition: partition("a", int32(index)), Replicas: []int32{0, 5}, LogDirs: []string{"any", dir}})
	}
	report := inspect.LogDirsReport{Brokers: []inspect.BrokerDirs{{Broker: 5, LogDirs: []inspect.LogDir{
		{Path: "/x", Replicas: []inspect.Replica{{Partition: partition("a", 0)}, {Partition: partition("a", 1)}, {Partition: partition("a", 2)}}},
		{Path: "/y", Replicas: []inspect.Replica{{Partition: partition("a", 1), Future: true}}},
	}}}}
	var states []State
	for _, progress := range locate(plan.logDirMoves(), report) {
		states = append(states, progress.State)
	}
	if !slices.Equal(states, []State{Complete, InProgress, Differs, Missing}) {
		t.Errorf("got %v", states)
	}
	dirs := logDirsRequest(plan.logDirMoves()).Dirs
	if len(dirs) != 2 || dirs[0].Dir != "/x" || !slices.Equal(dirs[0].Topics[0].Partitions, []int32{0, 3}) || !slices.Equal(dirs[1].Topics[0].Partitions, []int32{1, 2}) {
		t.Errorf("asked for %+v", dirs)
	}
}
