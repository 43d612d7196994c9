package quota

import (
	"net/netip"
	"time"
)

// Connect charges a new connection to its address (KIP-612). If it returns a time, the connection is over the quota
// and has not been charged: it must be held for that long, so that its client does not try again at once, and closed.
func (m *Manager) Connect(address netip.Addr) (holdFor time.Duration) {
	current := m.rules.Load()
	entity, named := current.byAddress[address]
	if !named {
		entity = Entity{IP: Default}
	}
	rate, set := current.rates[entity][Connections]
	if !set {
		return 0
	}
	a := m.allowanceOf(Source{entity, Connections}, rate, Entity{IP: Name{Text: address.String()}})
	if !a.limited {
		return 0
	}
	now, from := time.Now(), &m.groups[Connections]
	if holdFor = m.throttleTime(&a, m.draw(from, &a, now, 0)-1); holdFor == 0 {
		m.draw(from, &a, now, 1)
	}
	m.Count(Throttle{holdFor, a.source})
	return holdFor
}

// Accept charges a new connection to max.connection.creation.rate, that of its listener and that of the broker.
// It returns how long the listener must pause before it serves the connection.
func (m *Manager) Accept(listener string) time.Duration {
	broker := m.settings.Broker()
	var throttle Throttle
	charge := func(name string, rate int) {
		if a := m.allowanceOf(Source{Kind: Connections}, float64(rate), Entity{IP: Name{Text: name}}); a.limited {
			throttle = throttle.Or(Throttle{m.throttleTime(&a, m.draw(&m.accepted, &a, time.Now(), 1)), a.source})
		}
	}
	charge(listener, broker.LimitsOf(listener).ConnectionRateMax)
	if !broker.IsForBrokers(listener) {
		charge("", broker.Quotas.ConnectionRateMax)
	}
	m.Count(throttle)
	return throttle.Time
}
