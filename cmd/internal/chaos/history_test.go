package main

import (
	"slices"
	"strings"
	"testing"
)

func soundHistory() *history {
	plain := []entry{{place{"plain", 0, 0}, 1}, {place{"plain", 0, 1}, 2}, {place{"plain", 0, 2}, 3}}
	ledger := []entry{{place{"ledger", 0, 0}, 10}, {place{"ledger", 1, 0}, 11}}
	return &history{
		acknowledged:  slices.Clone(plain[:2]), // the third was stored, and its answer lost
		read:          slices.Concat(plain, ledger[:1]),
		readByGroup:   map[int64]bool{1: true, 2: true},
		transactions:  []transaction{{[]int64{10, 11}, committed}, {[]int64{12, 13}, aborted}, {[]int64{14, 15}, inDoubt}},
		commits:       map[string]int64{"g": 7},
		stored:        slices.Concat(plain, ledger),
		storedCommits: map[string]int64{"g": 7},
		replicas:      map[string]map[int32][]byte{"plain-0": {0: []byte("abc"), 1: []byte("abc")}},
	}
}

func TestTheCheckerPassesASoundHistory(t *testing.T) {
	if violations := soundHistory().check(); len(violations) > 0 {
		t.Error(violations)
	}
}

func TestTheCheckerFindsEachBrokenPromise(t *testing.T) {
	store := func(h *history, value int64) { h.stored = append(h.stored, entry{place{"ledger", 1, 9}, value}) }
	for _, test := range []struct {
		want   string
		damage func(*history)
	}{
		{"lost", func(h *history) { h.stored = h.stored[1:] }},
		{"moved", func(h *history) { h.acknowledged[0].offset = 5 }},
		{"duplicated", func(h *history) { store(h, 11) }},
		{"reordered", func(h *history) { store(h, 9) }},
		{"changed", func(h *history) { h.stored[2].value = 4 }},
		{"changed", func(h *history) { h.stored = slices.Delete(h.stored, 2, 3) }},
		{"skipped", func(h *history) { delete(h.readByGroup, 2) }},
		{"leaked", func(h *history) { store(h, 12) }},
		{"torn", func(h *history) { store(h, 14) }},
		{"torn", func(h *history) { h.transactions[2].outcome = committed }},
		{"forgotten", func(h *history) { h.storedCommits["g"] = 6 }},
		{"forgotten", func(h *history) { clear(h.storedCommits) }},
		{"diverged", func(h *history) { h.replicas["plain-0"][1] = []byte("ab") }},
	} {
		h := soundHistory()
		test.damage(h)
		if got := h.check(); !slices.ContainsFunc(got, func(violation string) bool { return strings.HasPrefix(violation, test.want+":") }) {
			t.Errorf("want a violation of the kind %q, got %q", test.want, got)
		}
	}
}
