package quota

import (
	"maps"
	"time"
)

// Source is a quota as it was set. The Entity is zero for one that comes from the broker's settings.
type Source struct {
	Entity Entity
	Kind   Kind
}

// Tally is how much one quota has throttled.
type Tally struct {
	Count   int64
	Seconds float64
}

// Throttle is how long somebody must wait, and for which quota. The zero Throttle is no wait.
type Throttle struct {
	Time   time.Duration
	source Source
}

// Or returns the longer of two, since one wait serves both.
func (t Throttle) Or(other Throttle) Throttle {
	if other.Time > t.Time {
		return other
	}
	return t
}

// Count notes that a throttle is imposed.
func (m *Manager) Count(throttle Throttle) {
	if throttle.Time <= 0 {
		return
	}
	m.counting.Lock()
	defer m.counting.Unlock()
	tally := m.tallies[throttle.source]
	m.tallies[throttle.source] = Tally{tally.Count + 1, tally.Seconds + throttle.Time.Seconds()}
}

// Tallies returns one for each quota that has throttled anybody since it was set.
func (m *Manager) Tallies() map[Source]Tally {
	m.counting.Lock()
	defer m.counting.Unlock()
	return maps.Clone(m.tallies)
}

func (m *Manager) dropTallies(current *rules) {
	m.counting.Lock()
	defer m.counting.Unlock()
	maps.DeleteFunc(m.tallies, func(source Source, _ Tally) bool {
		_, stored := current.rates[source.Entity][source.Kind]
		return !stored && source.Entity != Entity{}
	})
}
