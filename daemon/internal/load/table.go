package load

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// idleMax is when even the highest rate has decayed to nothing worth showing.
const idleMax = time.Minute

// table has the counters of whatever is active.
type table[Key comparable] struct {
	entriesMax int // zero for no limit

	mu      sync.Mutex
	entries map[Key]*Counters
}

// attach returns nil if the table is full.
func (t *table[Key]) attach(key Key) *Counters {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries[key] == nil && !t.isFull() {
		if t.entries == nil {
			t.entries = map[Key]*Counters{}
		}
		t.entries[key] = &Counters{}
	}
	return t.entries[key]
}

func (t *table[Key]) isFull() bool { return t.entriesMax > 0 && len(t.entries) >= t.entriesMax }

// tick also empties a tenth of a full table, lightest first. So a heavy client gets in, and stays, however many light ones come and go.
func (t *table[Key]) tick(elapsed time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := keptAfter(elapsed)
	for key, counters := range t.entries {
		if counters.smooth(elapsed, kept); counters.idleFor >= idleMax {
			t.evict(key)
		}
	}
	if len(t.entries) == 0 {
		t.entries = nil // A map never gives memory back.
	} else if t.isFull() {
		keys := slices.SortedFunc(maps.Keys(t.entries), func(a, b Key) int { return cmp.Compare(t.entries[a].rates.weight(), t.entries[b].rates.weight()) })
		for _, key := range keys[:len(keys)/10] {
			t.evict(key)
		}
	}
}

func (t *table[Key]) evict(key Key) {
	t.entries[key].evicted.Store(true)
	delete(t.entries, key)
}

func (t *table[Key]) rates() map[Key]Rates {
	t.mu.Lock()
	defer t.mu.Unlock()
	rates := make(map[Key]Rates, len(t.entries))
	for key, counters := range t.entries {
		rates[key] = counters.rates
	}
	return rates
}
