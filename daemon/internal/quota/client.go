package quota

import (
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sys/unix"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
)

// Client remembers which quotas apply to one connection, so that they are looked up only when they or its
// client id change. The zero Client has none. One goroutine uses it at a time.
type Client struct {
	manager   *Manager
	rules     *rules
	principal auth.Principal
	clientID  string

	limited    bool
	allowances [Connections]allowance

	mutationDebtEnds time.Time // as the last Mutate found it, if it throttles
}

// Identify brings c up to date for its next request, and reports whether any quota applies to it.
func (m *Manager) Identify(c *Client, principal auth.Principal, clientID string) (limited bool) {
	if current := m.rules.Load(); c.rules != current || c.principal != principal || c.clientID != clientID {
		*c = Client{manager: m, rules: current, principal: principal, clientID: clientID}
		c.findAllowances()
	}
	return c.limited
}

func (c *Client) findAllowances() {
	var found [Connections]bool
	_, user, _ := strings.Cut(string(c.principal), ":")
	grant := func(entity Entity, kind Kind, rate float64, sharers Entity) {
		if !found[kind] {
			found[kind], c.allowances[kind] = true, c.manager.allowanceOf(Source{entity, kind}, rate, sharers)
			c.limited = c.limited || c.allowances[kind].limited
		}
	}
	if len(c.rules.rates) > 0 {
		for _, entity := range precedence(user, c.clientID) {
			for kind, rate := range c.rules.rates[entity] {
				grant(entity, kind, rate, entity.sharers(user, c.clientID))
			}
		}
	}
	if defaults := &c.manager.settings.Broker().Quotas; c.clientID != "" {
		sharers := Entity{ClientID: Name{Text: c.clientID}}
		grant(Entity{}, Produce, float64(defaults.ProducerDefault), sharers)
		grant(Entity{}, Fetch, float64(defaults.ConsumerDefault), sharers)
	}
}

// Has reports whether a quota of this kind applies.
func (c *Client) Has(kind Kind) bool { return c.allowances[kind].limited }

// Produced charges for a produce request.
func (c *Client) Produced(now time.Time, sizeBytes int) Throttle {
	return c.charge(Produce, now, float64(sizeBytes))
}

// Work runs a part of a request, and charges for its processor time. Waiting for ZooKeeper, for replicas or for
// records is free, as it is in Kafka's purgatories.
func (c *Client) Work(part func()) Throttle {
	if !c.Has(RequestTime) {
		part()
		return Throttle{}
	}
	runtime.LockOSThread() // Only a thread has such a clock.
	defer runtime.UnlockOSThread()
	began := threadTime()
	part()
	return c.charge(RequestTime, time.Now(), 100*(threadTime()-began).Seconds())
}

func threadTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // It fails only for a clock that does not exist.
	return time.Duration(used.Nano())
}

// MayFetch returns how many bytes of records a fetch may get or, if it must get none, the throttle.
//
// Kafka reads first, and drops a response that would exceed the quota. Deciding first spares the disk, and lets a
// batch through that is larger than the whole window. In return a response may overdraw by one sample's worth.
func (c *Client) MayFetch(now time.Time) (bytesMax int32, _ Throttle) {
	a, throttle := &c.allowances[Fetch], c.charge(RequestTime, now, 0)
	if !a.limited {
		return math.MaxInt32, throttle
	}
	m := c.manager
	credit, overdraft := m.draw(&m.groups[Fetch], a, now, 0), a.rate*m.settings.Broker().Quotas.Window.SampleTime.Seconds()
	return int32(min(max(credit, overdraft), math.MaxInt32)), throttle.Or(Throttle{m.throttleTime(a, credit), a.source})
}

// Fetched charges for the response to a fetch. It is the next fetch that is throttled.
func (c *Client) Fetched(now time.Time, sizeBytes int) { c.charge(Fetch, now, float64(sizeBytes)) }

func (c *Client) charge(kind Kind, now time.Time, amount float64) Throttle {
	a, m := &c.allowances[kind], c.manager
	if !a.limited {
		return Throttle{}
	}
	return Throttle{m.throttleTime(a, m.draw(&m.groups[kind], a, now, amount)), a.source}
}

// Mutate charges for creating or deleting partitions (KIP-599). Any number is allowed while there is no debt.
// With a debt, a strict request is refused and not charged. A client too old to know that error is only throttled.
func (c *Client) Mutate(now time.Time, partitions int, strict bool) error {
	a, m := &c.allowances[Mutations], c.manager
	if !a.limited {
		return nil
	}
	from := &m.groups[Mutations]
	from.mu.Lock()
	defer from.mu.Unlock()
	group := from.find(a.group)
	if group.rate = a.rate; group.bucket == nil {
		group.bucket = routine.NewTokenBucket(func() float64 { return group.rate }, m.settings.Broker().Quotas.MutationWindow.Length())
	}
	if credit := group.bucket.Credit(now); strict && credit < 0 {
		wait := max(m.throttleTime(a, credit), time.Millisecond)
		c.mutationDebtEnds = now.Add(wait)
		return meta.Refuse(kerr.ThrottlingQuotaExceeded, "The %v of %v partitions a second is exceeded; try again in %v.", Mutations, a.rate, wait)
	}
	if group.bucket.Spend(now, partitions); !strict {
		c.mutationDebtEnds = now.Add(m.throttleTime(a, group.bucket.Credit(now)))
	}
	return nil
}

// Mutated ends a request, and returns what is left of the wait that its calls of Mutate have earned.
func (c *Client) Mutated(now time.Time) Throttle {
	ends := c.mutationDebtEnds
	if c.mutationDebtEnds = (time.Time{}); !ends.After(now) {
		return Throttle{}
	}
	return Throttle{(ends.Sub(now) + time.Millisecond - 1).Truncate(time.Millisecond), c.allowances[Mutations].source}
}
