package replica

import (
	"time"

	"klamm/daemon/internal/meta"
)

// Stalls finds writes that never return. It looks from outside, so that writing pays nothing for it.
type Stalls struct {
	since map[*Partition]stall
}

type stall struct {
	began time.Time
	end   meta.Offset
}

// Longest looks again, and returns the partition that has been writing without getting anywhere for the longest.
func (s *Stalls) Longest(m *Manager, now time.Time) (id meta.PartitionID, longest time.Duration) {
	stalled := map[*Partition]stall{}
	for _, p := range m.all() {
		if p.appending.TryLock() {
			p.appending.Unlock()
			continue
		}
		seen, known := s.since[p]
		if end := p.log.EndOffset(); !known || seen.end != end {
			seen = stall{now, end}
		}
		if stalled[p] = seen; now.Sub(seen.began) > longest {
			id, longest = p.ID(), now.Sub(seen.began)
		}
	}
	s.since = stalled
	return id, longest
}
