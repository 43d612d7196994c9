package main

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// place is where a record is.
type place struct {
	partitionID
	offset int64
}

func (p place) String() string { return fmt.Sprint(p.partitionID, "@", p.offset) }

// tombstone stands for a null value, and for a key that is absent.
const tombstone = 0

// entry is a record. Tombstones aside, no two that are sent have the same value, and one producer's values rise.
type entry struct {
	place
	value int64
	key   string // only in compacted topics
}

type outcome int

const (
	inDoubt outcome = iota
	committed
	aborted
)

// result is what a producer has learnt of a write or a transaction, and when.
type result struct {
	outcome outcome
	at      time.Time
}

type transaction struct {
	values []int64 // those in the ledger topic
	*result
}

// history is what the clients were told, and which losses the faults excuse.
type history struct {
	mu sync.Mutex

	acknowledged []entry // outside transactions and compacted topics
	read         []entry // by any consumer, as the faults went on
	readByGroup  map[int64]bool
	transactions []transaction
	writes       map[tableKey][]write // to compacted topics, in order
	commits      map[string]int64     // each group commits once
	excused      map[int64]bool       // values that the last replica in sync lost, at min ISR 1
}

func newHistory() *history {
	return &history{readByGroup: map[int64]bool{}, writes: map[tableKey][]write{}, commits: map[string]int64{}, excused: map[int64]bool{}}
}

func (h *history) note(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// violations are broken promises. Each begins with one word for its kind, and a colon.
type violations []string

func (v *violations) add(format string, args ...any) { *v = append(*v, fmt.Sprintf(format, args...)) }

// resolve takes the outcome of each transaction in doubt from the ledger, so that the compacted topic must agree with it.
func (h *history) resolve(stored []entry) {
	visible := valuesOf(stored)
	for _, t := range h.transactions {
		if t.outcome != inDoubt {
			continue
		}
		if t.outcome = aborted; slices.ContainsFunc(t.values, func(value int64) bool { return visible[value] }) {
			t.outcome = committed
		}
	}
}

func valuesOf(entries []entry) map[int64]bool {
	values := make(map[int64]bool, len(entries))
	for _, e := range entries {
		values[e.value] = true
	}
	return values
}

// checkRecords compares the history with what a read_committed consumer finds in the healed cluster, each partition
// in its order. What compaction may remove is left to checkTable.
func (h *history) checkRecords(stored []entry) (found violations) {
	valueAt, placeOf := make(map[place]int64, len(stored)), make(map[int64]place, len(stored))
	start, latest := map[partitionID]int64{}, map[partitionID]int64{}
	for _, e := range stored {
		if _, begun := start[e.partitionID]; !begun {
			start[e.partitionID] = e.offset
		}
		if valueAt[e.place] = e.value; e.value == tombstone {
			continue
		}
		if first, seen := placeOf[e.value]; seen {
			found.add("duplicated: value %d is at %v and at %v", e.value, first, e.place)
			continue
		} else if latest[e.partitionID] > e.value {
			found.add("reordered: value %d at %v follows value %d", e.value, e.place, latest[e.partitionID])
		}
		placeOf[e.value], latest[e.partitionID] = e.place, e.value
	}
	// checkCopies sees to it that retention has not gone too far.
	mayBeGone := func(e entry) bool {
		return h.excused[e.value] || e.topic == retainedTopic && e.offset < start[e.partitionID]
	}
	for _, e := range h.acknowledged {
		switch at, isStored := placeOf[e.value]; {
		case !isStored && mayBeGone(e):
		case !isStored:
			found.add("lost: value %d was acknowledged at %v", e.value, e.place)
		case at != e.place:
			found.add("moved: value %d was acknowledged at %v and is at %v", e.value, e.place, at)
		case e.topic == plainTopic && !h.readByGroup[e.value]:
			found.add("skipped: no member of the group was given value %d at %v", e.value, e.place)
		}
	}
	for _, e := range h.read {
		value, isStored := valueAt[e.place]
		if isStored && value == e.value || mayBeGone(e) || !isStored && isCompacted(e.topic) {
			continue
		}
		found.add("changed: value %d was read at %v, and is no longer there", e.value, e.place)
	}
	for _, t := range h.transactions {
		visible := len(slices.DeleteFunc(slices.Clone(t.values), func(value int64) bool { _, isStored := placeOf[value]; return !isStored }))
		switch {
		case visible > 0 && t.outcome == aborted:
			found.add("leaked: %d of the aborted values %v are visible", visible, t.values)
		case visible < len(t.values) && (visible > 0 || t.outcome == committed):
			found.add("torn: only %d of the transaction's values %v are visible", visible, t.values)
		}
	}
	return found
}

// checkReads finds in what consumers were given the faults whose traces retention or compaction has since removed.
func (h *history) checkReads() (found violations) {
	placeOf := make(map[int64]place, len(h.read))
	for _, e := range h.read {
		if e.value == tombstone || h.excused[e.value] {
			continue
		}
		if first, seen := placeOf[e.value]; seen && first != e.place {
			found.add("duplicated: value %d was read at %v and at %v", e.value, first, e.place)
		} else if !seen && h.wasAborted(e) {
			found.add("leaked: the aborted value %d was read at %v", e.value, e.place)
		}
		placeOf[e.value] = e.place
	}
	return found
}

func (h *history) checkCommits(stored map[string]int64) (found violations) {
	for _, group := range slices.Sorted(maps.Keys(h.commits)) {
		if offset, exists := stored[group]; !exists || offset != h.commits[group] {
			found.add("forgotten: group %s committed offset %d", group, h.commits[group])
		}
	}
	return found
}
