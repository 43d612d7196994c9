package load

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/meta"
)

const (
	tickInterval = time.Second
	// A client chooses its own id, so their number and their length are bounded.
	clientsMax    = 2000
	principalsMax = 1000
	nameBytesMax  = 256
)

// Others stands for the client ids of a principal, or for the principals, that are too many to tell apart.
const Others = "(others)"

// Client is who sent a request.
type Client struct {
	Principal string `json:"principal"`
	ID        string `json:"client_id"`
}

// Meter has all of one broker's rates. A nil Meter measures nothing.
type Meter struct {
	partitions table[meta.PartitionID]
	clients    table[Client]
	principals table[string]
	// otherPrincipals has one entry, for those that find principals full.
	otherPrincipals table[string]
}

// NewMeter returns a Meter whose rates stay zero until Run.
func NewMeter() *Meter {
	return &Meter{clients: table[Client]{entriesMax: clientsMax}, principals: table[string]{entriesMax: principalsMax}}
}

// Run keeps the rates up to date until ctx ends.
func (m *Meter) Run(ctx context.Context) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if elapsed := time.Since(last); elapsed > 0 {
			last = last.Add(elapsed)
			m.partitions.tick(elapsed)
			m.clients.tick(elapsed)
			m.principals.tick(elapsed)
			m.otherPrincipals.tick(elapsed)
		}
	}
}

// PartitionHandle finds a partition's counters without a lock. Any number of goroutines may share it.
type PartitionHandle struct{ counters atomic.Pointer[Counters] }

// Partition returns the counters to add to now.
func (m *Meter) Partition(handle *PartitionHandle, id meta.PartitionID) *Counters {
	counters := handle.counters.Load()
	if m != nil && !counters.inUse() {
		counters = m.partitions.attach(id)
		handle.counters.Store(counters)
	}
	return counters
}

func (c *Counters) inUse() bool { return c != nil && !c.evicted.Load() }

// ClientHandle counts for the client at the far end of one connection, and for its principal.
type ClientHandle struct {
	client          Client
	own, principals *Counters
}

// Identify readies the handle for a request from the client.
func (m *Meter) Identify(handle *ClientHandle, client Client) {
	if m == nil || handle.client == client && handle.own.inUse() && handle.principals.inUse() {
		return
	}
	handle.client, client = client, Client{label(client.Principal), label(client.ID)}
	if handle.principals = m.principals.attach(client.Principal); handle.principals == nil {
		handle.own, handle.principals = nil, m.otherPrincipals.attach(Others)
		return
	}
	handle.own = m.clients.attach(client)
}

// Add counts an amount.
func (h *ClientHandle) Add(measure Measure, amount int) {
	h.own.Add(measure, amount)
	h.principals.Add(measure, amount)
}

// label is fit for JSON and for a metric, and does not keep a long name's memory.
func label(name string) string {
	if len(name) > nameBytesMax {
		name = name[:nameBytesMax] + "…"
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}

// Partitions has the rates of those that are not idle.
func (m *Meter) Partitions() PartitionRates { return m.partitions.rates() }

// Principals has the rates of those that are not idle.
func (m *Meter) Principals() map[string]Rates {
	rates := m.principals.rates()
	for name, others := range m.otherPrincipals.rates() {
		rates[name] = others
	}
	return rates
}

// Clients has the rates of those that are not idle. What a principal has beyond those of its client ids comes under Others.
func (m *Meter) Clients() (listed []ClientRates) {
	rest := m.Principals()
	for client, rates := range m.clients.rates() {
		listed = append(listed, ClientRates{client, rates})
		if remaining, known := rest[client.Principal]; known {
			remaining.Add(rates, -1)
			rest[client.Principal] = remaining
		}
	}
	for principal, rates := range rest {
		// Less is rounding, or the trace of a client that has gone.
		const requestsMin = 1
		if rates[Requests] >= requestsMin {
			for m := range rates {
				rates[m] = max(rates[m], 0)
			}
			listed = append(listed, ClientRates{Client{principal, Others}, rates})
		}
	}
	return listed
}
