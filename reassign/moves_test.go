package reassign

import (
	"slices"
	"testing"

	"klamm/daemon/client"
	"klamm/inspect"
)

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
