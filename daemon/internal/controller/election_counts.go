package controller

import (
	"maps"
	"sync"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
)

// ElectionCounts counts the leaders that a broker has elected over all its terms, by reason. A nil one counts nothing.
type ElectionCounts struct {
	mu        sync.Mutex
	elections map[decide.Reason]int64
}

// Elections returns the counts so far. That of unclean elections is there from the start, so that its first rise shows.
func (t *ElectionCounts) Elections() map[decide.Reason]int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := map[decide.Reason]int64{decide.ReasonUnclean: 0}
	maps.Copy(counts, t.elections)
	return counts
}

func (t *ElectionCounts) count(decision decide.Decision) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.elections == nil {
		t.elections = map[decide.Reason]int64{}
	}
	for _, write := range decision.Writes {
		if save, ok := write.(decide.SaveLeadership); ok && save.Leader != save.FormerLeader && save.Leader != meta.NoBroker {
			t.elections[save.Reason]++
		}
	}
}
