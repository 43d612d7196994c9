package replica

import "time"

// StallDetector finds work on the disks that never returns. It looks from outside, so that writing pays nothing for it.
type StallDetector struct {
	since map[string]stall // by what is stalled
}

type stall struct {
	began    time.Time
	progress int64
}

// Longest looks again, and names the work that has gone on without getting anywhere for the longest.
func (s *StallDetector) Longest(m *Manager, now time.Time) (work string, longest time.Duration) {
	stalled := map[string]stall{}
	busy := func(name string, progress int64) {
		seen, known := s.since[name]
		if !known || seen.progress != progress {
			seen = stall{now, progress}
		}
		if stalled[name] = seen; now.Sub(seen.began) > longest {
			work, longest = name, now.Sub(seen.began)
		}
	}
	if m.changesBusy.Load() > 0 {
		busy("opening or deleting a log", m.changesDone.Load())
	}
	for _, p := range m.all() {
		if p.appending.TryLock() {
			p.appending.Unlock()
		} else {
			busy("a write to "+p.ID().String(), int64(p.log.LogEndOffset()))
		}
	}
	s.since = stalled
	return work, longest
}
