package main

import (
	"slices"
	"strings"
	"testing"
)

// wantKind fails unless there are violations and all are of this kind. An empty kind asks for none.
func wantKind(t *testing.T, found violations, kind string) {
	t.Helper()
	other := func(violation string) bool { return !strings.HasPrefix(violation, kind+":") }
	if kind != "" && len(found) == 0 || slices.ContainsFunc(found, other) {
		t.Errorf("want violations of the kind %q, got %q", kind, []string(found))
	}
}

func at(topic string, offset, value int64) entry {
	return entry{place: place{partitionID{topic, 0}, offset}, value: value}
}

// ending is the history, and what the healed cluster holds.
type ending struct {
	*history
	stored  []entry
	offsets map[string]int64
}

func (e *ending) drop(value int64) {
	e.stored = slices.DeleteFunc(e.stored, func(stored entry) bool { return stored.value == value })
}

func soundEnding() *ending {
	plain := []entry{at(plainTopic, 0, 1), at(plainTopic, 1, 2), at(plainTopic, 2, 3)}
	ledger := []entry{at(ledgerTopic, 0, 10), at(ledgerTopic, 1, 11)}
	retained := []entry{at(retainedTopic, 0, 20), at(retainedTopic, 1, 21), at(retainedTopic, 2, 22)}
	alone := []entry{at(minISR1Topic, 0, 30), at(minISR1Topic, 1, 31), at(minISR1Topic, 1, 32)} // 31 was lost, and its offset used again
	table := []entry{at(tableTopic, 0, 40), at(tableTopic, 1, tombstone), at(tableTopic, 2, tombstone)}
	h := newHistory()
	h.acknowledged = slices.Concat(plain[:2], retained, alone) // the third plain one was stored, and its answer lost
	h.read = slices.Concat(plain, ledger[:1], retained[:1], alone[1:2], table)
	h.readByGroup, h.excused, h.commits = map[int64]bool{1: true, 2: true}, map[int64]bool{31: true}, map[string]int64{"g": 7}
	h.transactions = []transaction{{[]int64{10, 11}, &result{outcome: committed}}, {[]int64{12, 13}, &result{outcome: aborted}}, {[]int64{14, 15}, &result{}}}
	h.writes[tableKey{partitionID{accountsTopic, 0}, ""}] = []write{{50, h.transactions[1].result}}
	return &ending{h, slices.Concat(plain, ledger, retained[1:], alone[:1], alone[2:], table[1:]), map[string]int64{"g": 7}}
}

func TestTheCheckerFindsEachBrokenPromise(t *testing.T) {
	store := func(e *ending, value int64) { e.stored = append(e.stored, at(ledgerTopic, 9, value)) }
	for _, test := range []struct {
		name, want string
		damage     func(*ending)
	}{
		{"a sound history", "", func(*ending) {}},
		{"an acknowledged record", "lost", func(e *ending) { e.read = nil; e.drop(1) }},
		{"a record after the start of a log with retention", "lost", func(e *ending) { e.drop(22) }},
		{"at min ISR 1, a record that no fault erased", "lost", func(e *ending) { e.drop(30) }},
		{"another offset", "moved", func(e *ending) { e.acknowledged[0].offset = 5 }},
		{"stored twice", "duplicated", func(e *ending) { store(e, 11) }},
		{"stored twice and since expired", "duplicated", func(e *ending) { e.read = append(e.read, at(retainedTopic, -1, 20)) }},
		{"out of order", "reordered", func(e *ending) { store(e, 9) }},
		{"replaced after it was read", "changed", func(e *ending) { e.stored[2].value = 4 }},
		{"gone after it was read", "changed", func(e *ending) { e.drop(3) }},
		{"replaced in a compacted log", "changed", func(e *ending) { e.stored = append(e.stored, at(tableTopic, 0, 41)) }},
		{"never given to the group", "skipped", func(e *ending) { delete(e.readByGroup, 2) }},
		{"aborted and stored", "leaked", func(e *ending) { store(e, 12) }},
		{"aborted, read and since compacted", "leaked", func(e *ending) { e.read = append(e.read, at(accountsTopic, 0, 50)) }},
		{"half of one in doubt", "torn", func(e *ending) { store(e, 14) }},
		{"none of a committed one", "torn", func(e *ending) { e.transactions[2].outcome = committed }},
		{"another commit", "forgotten", func(e *ending) { e.offsets["g"] = 6 }},
		{"no commit", "forgotten", func(e *ending) { clear(e.offsets) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			e := soundEnding()
			test.damage(e)
			e.resolve(e.stored)
			wantKind(t, slices.Concat(e.checkRecords(e.stored), e.checkReads(), e.checkCommits(e.offsets)), test.want)
		})
	}
}

func TestTheLedgerResolvesTransactionsInDoubt(t *testing.T) {
	h := newHistory()
	h.transactions = []transaction{{[]int64{1}, &result{}}, {[]int64{2}, &result{}}}
	if h.resolve([]entry{at(ledgerTopic, 0, 2)}); h.transactions[0].outcome != aborted || h.transactions[1].outcome != committed {
		t.Errorf("got %v and %v", h.transactions[0].outcome, h.transactions[1].outcome)
	}
}

func TestATopicMustKeepItsID(t *testing.T) {
	created := map[string][16]byte{plainTopic: {1}}
	wantKind(t, checkTopicIDs(created, map[string][16]byte{plainTopic: {1}, "other": {2}}), "")
	wantKind(t, checkTopicIDs(created, map[string][16]byte{plainTopic: {2}}), "replaced")
}

func TestAFloodOfOneKindHidesNoOther(t *testing.T) {
	got := abridge("lost: 1\nlost: 1\nlost: 2\nlost: 3\nlost: 4\nlost: 5\nlost: 6\nlost: 7\ntorn: 8")
	if want := "lost: 1\nlost: 2\nlost: 3\nlost: 4\nlost: 5\ntorn: 8\nlost: and 2 more\n"; got != want {
		t.Errorf("got %q", got)
	}
}
