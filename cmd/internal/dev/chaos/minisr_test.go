package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

func TestOnlyTheLastReplicaInSyncMayLoseRecords(t *testing.T) {
	id, both, victim, other := partitionID{minISR1Topic, 0}, []int32{0, 1}, []int32{1}, []int32{0}
	// Broker 1 dies at 100 and registers again at 200.
	for name, test := range map[string]struct {
		states []isrState
		want   bool
	}{
		"alone at its death":             {[]isrState{{0, 0, both}, {50, 0, victim}, {300, 0, both}}, true},
		"left alone while dead":          {[]isrState{{0, 0, both}, {150, 0, victim}}, true},
		"never alone":                    {[]isrState{{0, 0, both}, {150, 0, other}}, false},
		"alone only earlier":             {[]isrState{{0, 0, victim}, {50, 0, both}}, false},
		"elected alone once it was back": {[]isrState{{0, 0, both}, {250, 1, victim}}, false},
		"left alone by its own proposal, which was committed late": {[]isrState{{0, 0, both}, {250, 0, victim}}, true},
	} {
		h := isrHistory{states: map[partitionID][]isrState{id: test.states}, registrations: map[int32][]int64{1: {0, 200, 400}}}
		if got := h.wasAlone(loss{id: id, broker: 1, diedAt: 100}); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOnlyWhatAFaultErasedAndNoReplicaSavedIsExcused(t *testing.T) {
	d := disk(t.TempDir())
	segment := filepath.Join(d.logDir(), minISR1Topic+"-0", "00000000000000000000.log")
	first := batchOf(0, 0, nil, []byte("1"))
	if err := os.MkdirAll(filepath.Dir(segment), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(segment, slices.Concat(first, batchOf(1, 0, nil, []byte("2")), batchOf(2, 0, nil, []byte("3"))), 0o644); err != nil {
		t.Fatal(err)
	}
	e := strike{world: &world{history: newHistory()}, victim: &node{Broker: &testbed.Broker{}, disks: []disk{d}}}
	if err := e.erase(func() error { return os.Truncate(segment, int64(len(first))+20) }); err != nil || len(e.losses) != 1 || e.losses[0].wholeLog {
		t.Fatalf("got %+v and %v", e.losses, err)
	}
	if e.history.excuse(e.losses[0], map[int64]bool{2: true}); !maps.Equal(e.history.excused, map[int64]bool{3: true}) {
		t.Errorf("excused %v", e.history.excused)
	}
}
