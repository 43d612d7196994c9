package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

type tableKey struct {
	partitionID
	key string
}

// write is a value or a tombstone that was sent for a key of a compacted topic.
type write struct {
	value int64
	*result
}

func (h *history) wasAborted(e entry) bool {
	return e.value != tombstone && slices.ContainsFunc(h.writes[tableKey{e.partitionID, e.key}], func(w write) bool {
		return w.value == e.value && w.outcome == aborted
	})
}

// checkTable compares the committed records of one copy of a compacted partition with the model: each key has the
// value of its last committed write, or of a later one in doubt. The copy was read after asOf, so what the producer
// learnt later counts as in doubt. Keys for which undecided is true are passed over.
func (h *history) checkTable(id partitionID, where string, records []entry, undecided map[string]bool, asOf time.Time) (found violations) {
	table := map[string]entry{}
	for _, e := range records {
		if table[e.key] = e; h.wasAborted(e) {
			found.add("leaked: %s has the aborted value %d at %v as committed", where, e.value, e.place)
		}
	}
	for key, writes := range h.writes {
		if key.partitionID != id || undecided[key.key] {
			continue
		}
		allowed := []int64{tombstone}
		for _, w := range writes {
			if w.outcome == inDoubt || w.at.After(asOf) {
				allowed = append(allowed, w.value)
			} else if w.outcome == committed {
				allowed = append(allowed[:0], w.value)
			}
		}
		switch e := table[key.key]; {
		case slices.Contains(allowed, e.value):
		case allowed[0] == tombstone:
			found.add("resurrected: %s has value %d at %v for key %s, which is deleted", where, e.value, e.place, key.key)
		case e.value == tombstone:
			found.add("lost: %s lacks key %s of %v, whose value is %d", where, key.key, id, allowed[0])
		default:
			found.add("stale: %s has value %d at %v for key %s, whose value is %d", where, e.value, e.place, key.key, allowed[0])
		}
	}
	slices.Sort(found)
	return found
}

// keyspace picks keys that live for a few seconds and are never used again. A later write would hide a missed tombstone.
type keyspace struct {
	live    []string
	created int
}

func (k *keyspace) next() (key string, deletes bool) {
	const liveMin = 20
	if len(k.live) < liveMin {
		k.created++
		k.live = append(k.live, fmt.Sprint("k", k.created))
		return k.live[len(k.live)-1], false
	}
	i := rand.IntN(len(k.live))
	if key, deletes = k.live[i], rand.IntN(3) > 0; deletes {
		k.live = slices.Delete(k.live, i, i+1)
	}
	return key, deletes
}
