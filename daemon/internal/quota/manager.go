// Package quota holds clients to their quotas: it knows which one applies to whom, measures what they use, and says for
// how long to throttle them. Package zkstore stores quotas, api charges requests to them, and wire does the muting.
//
// Invariants:
//   - A client that no quota applies to takes no lock, allocates nothing and reads no clock.
//   - Memory grows with the stored quotas, never with the users, client ids or addresses that appear.
//
// The rules are an immutable snapshot. Manager.writing comes before Manager.counting, and the lock of a kind's groups
// before that of a token bucket. No other two are held together.
package quota

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/config"
)

// throttleTimeMax is the most that a response can state.
const throttleTimeMax = math.MaxInt32 * time.Millisecond

// Manager is one broker's quotas. Each broker measures on its own.
type Manager struct {
	settings *config.Live
	origin   time.Time
	seed     maphash.Seed

	writing sync.Mutex
	rules   atomic.Pointer[rules]

	groups   [kindCount]groups
	accepted groups // by the broker and by each listener, apart from the addresses that could crowd them out

	counting sync.Mutex
	tallies  map[Source]Tally
}

// rules is the stored quotas. It is never modified once it is shared.
type rules struct {
	rates     map[Entity]Rates
	addresses map[Entity][]netip.Addr // of the entities that name an IP
	byAddress map[netip.Addr]Entity
}

// NewManager returns a Manager with no stored quotas.
func NewManager(settings *config.Live) *Manager {
	m := &Manager{settings: settings, origin: time.Now(), seed: maphash.MakeSeed(), tallies: map[Source]Tally{}}
	m.rules.Store(&rules{rates: map[Entity]Rates{}, addresses: map[Entity][]netip.Addr{}})
	return m
}

// Entities lists those that have a quota.
func (m *Manager) Entities() []Entity { return slices.Collect(maps.Keys(m.rules.Load().rates)) }

// Set replaces the quotas of some entities, all at once. Its error names the hosts that have no address; the rest is applied.
func (m *Manager) Set(ctx context.Context, changes map[Entity]Rates) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	current := m.rules.Load()
	if current.has(changes) {
		return nil
	}
	next := &rules{rates: maps.Clone(current.rates), addresses: maps.Clone(current.addresses), byAddress: map[netip.Addr]Entity{}}
	var faults []error
	for entity, rates := range changes {
		if len(rates) == 0 {
			delete(next.rates, entity)
			delete(next.addresses, entity)
			continue
		}
		if next.rates[entity] = rates; entity.IP.Text == "" {
			continue
		}
		if addresses, err := LookUp(ctx, entity.IP.Text); err == nil {
			next.addresses[entity] = addresses
		} else {
			faults = append(faults, fmt.Errorf("%w; set the quota by address", err))
		}
	}
	for entity, addresses := range next.addresses {
		for _, address := range addresses {
			// Of two names for one address, the stricter holds.
			if other, taken := next.byAddress[address]; !taken || next.rates[entity][Connections] < next.rates[other][Connections] {
				next.byAddress[address] = entity
			}
		}
	}
	m.rules.Store(next)
	m.dropTallies(next)
	return errors.Join(faults...)
}

func (r *rules) has(changes map[Entity]Rates) bool {
	for entity, rates := range changes {
		if !maps.Equal(r.rates[entity], rates) {
			return false
		}
	}
	return true
}

// allowance is the quota of one kind that applies to somebody. The zero allowance is no limit.
type allowance struct {
	limited bool
	rate    float64
	source  Source
	group   groupID
}

func (m *Manager) allowanceOf(source Source, rate float64, sharers Entity) allowance {
	if !source.Kind.Limits(rate) {
		return allowance{}
	}
	return allowance{limited: true, rate: max(rate, 0), source: source, group: groupID(maphash.Comparable(m.seed, sharers))}
}

// draw adds to what a group has used, and returns what it has left.
func (m *Manager) draw(from *groups, a *allowance, now time.Time, amount float64) (credit float64) {
	shape, elapsed := m.settings.Broker().Quotas.Window, now.Sub(m.origin)
	from.mu.Lock()
	defer from.mu.Unlock()
	window := &from.find(a.group).window
	if amount != 0 {
		window.add(shape, elapsed, amount)
	}
	return window.credit(shape, elapsed, a.rate)
}

// throttleTime is how long the rate takes to make up for a negative credit. For time and for connections it is at most
// one sample, as in Kafka, so that a pause of the broker's own does not shut a client out.
func (m *Manager) throttleTime(a *allowance, credit float64) time.Duration {
	if credit >= 0 {
		return 0
	}
	longest := throttleTimeMax
	if kind := a.source.Kind; kind == RequestTime || kind == Connections {
		longest = min(longest, m.settings.Broker().Quotas.Window.SampleTime)
	}
	return time.Duration(math.Round(min(-credit/a.rate, longest.Seconds())*1000)) * time.Millisecond
}
