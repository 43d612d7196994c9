package main

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// place is where a record is.
type place struct {
	topic     string
	partition int32
	offset    int64
}

// entry is a record. No two that are sent have the same value, and one producer's values rise.
type entry struct {
	place
	value int64
}

type outcome int

const (
	inDoubt outcome = iota
	committed
	aborted
)

type transaction struct {
	values  []int64
	outcome outcome
}

// history is what the clients were told, and what the cluster holds once it has healed.
type history struct {
	mu sync.Mutex

	acknowledged []entry
	read         []entry // by any consumer, as the faults went on
	readByGroup  map[int64]bool
	transactions []transaction
	commits      map[string]int64 // each group commits once

	stored        []entry // in the order of the logs, as read_committed sees them
	storedCommits map[string]int64
	replicas      map[string]map[int32][]byte // each partition's segments on each of its brokers
}

func newHistory() *history {
	return &history{readByGroup: map[int64]bool{}, commits: map[string]int64{}, storedCommits: map[string]int64{}}
}

func (h *history) note(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// check returns every broken promise.
func (h *history) check() (violations []string) {
	report := func(format string, args ...any) { violations = append(violations, fmt.Sprintf(format, args...)) }
	valueAt, placeOf := make(map[place]int64, len(h.stored)), make(map[int64]place, len(h.stored))
	for i, e := range h.stored {
		if first, seen := placeOf[e.value]; seen {
			report("duplicated: value %d is at %v and at %v", e.value, first, e.place)
		} else if i > 0 && h.stored[i-1].topic == e.topic && h.stored[i-1].partition == e.partition && h.stored[i-1].value > e.value {
			report("reordered: value %d at %v follows value %d", e.value, e.place, h.stored[i-1].value)
		}
		valueAt[e.place], placeOf[e.value] = e.value, e.place
	}
	for _, e := range h.acknowledged {
		if at, stored := placeOf[e.value]; !stored {
			report("lost: value %d was acknowledged at %v", e.value, e.place)
		} else if at != e.place {
			report("moved: value %d was acknowledged at %v and is at %v", e.value, e.place, at)
		} else if !h.readByGroup[e.value] {
			report("skipped: no member of the group was given value %d at %v", e.value, e.place)
		}
	}
	for _, e := range h.read {
		if value, stored := valueAt[e.place]; !stored || value != e.value {
			report("changed: value %d was read at %v, and is no longer there", e.value, e.place)
		}
	}
	for _, t := range h.transactions {
		visible := len(slices.DeleteFunc(slices.Clone(t.values), func(value int64) bool { _, stored := placeOf[value]; return !stored }))
		switch {
		case visible > 0 && t.outcome == aborted:
			report("leaked: %d of the aborted values %v are visible", visible, t.values)
		case visible < len(t.values) && (visible > 0 || t.outcome == committed):
			report("torn: only %d of the transaction's values %v are visible", visible, t.values)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(h.commits)) {
		if stored, exists := h.storedCommits[group]; !exists || stored != h.commits[group] {
			report("forgotten: group %s committed offset %d", group, h.commits[group])
		}
	}
	return append(violations, divergences(h.replicas)...)
}

func divergences(replicas map[string]map[int32][]byte) (violations []string) {
	for _, partition := range slices.Sorted(maps.Keys(replicas)) {
		copies := replicas[partition]
		brokers := slices.Sorted(maps.Keys(copies))
		for _, broker := range brokers[1:] {
			if !bytes.Equal(copies[broker], copies[brokers[0]]) {
				violations = append(violations, fmt.Sprintf("diverged: %s differs between brokers %d and %d", partition, brokers[0], broker))
			}
		}
	}
	return violations
}
