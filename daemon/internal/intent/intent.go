// Package intent is what operators want of a cluster beyond its topics: each broker's state, the balancer's mode, and
// a rolling restart that is under way. The JSON form of its types is what ZooKeeper holds and what requests carry.
//
// A value's maps are shared once it has been passed on, and are never modified. Nothing here does I/O or takes a lock.
package intent

import (
	"maps"
	"slices"
	"time"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// Stamp says who wanted something, why and since when.
type Stamp struct {
	Actor  *events.Actor `json:"actor,omitempty"`
	Reason string        `json:"reason,omitempty"`
	Since  time.Time     `json:"since,omitzero"`
}

// Broker is one broker's stored state.
type Broker struct {
	State meta.BrokerState `json:"state"`
	Stamp

	// Until is when the balancer may heal a broker that is in maintenance and down. Zero is never.
	Until time.Time `json:"until,omitzero"`

	// These are for a broker that is leaving.
	Replacement       *meta.BrokerID `json:"replacement,omitempty"`
	BytesPerSecond    int64          `json:"throttle,omitempty"`
	MovesPerBrokerMax int            `json:"max_moves_per_broker,omitempty"`

	// Returning says that it has left maintenance, and has yet to get all its leaderships back.
	Returning bool `json:"returning,omitempty"`
}

// Brokers lacks those that are active and not Returning.
type Brokers map[meta.BrokerID]Broker

// With returns a copy in which one broker differs.
func (b Brokers) With(id meta.BrokerID, broker Broker) Brokers {
	next := Brokers{}
	maps.Copy(next, b)
	if next[id] = broker; broker.State == meta.Active && !broker.Returning {
		delete(next, id)
	}
	return next
}

// IDs lists the brokers in order.
func (b Brokers) IDs() []meta.BrokerID { return slices.Sorted(maps.Keys(b)) }

// States leaves out the details.
func (b Brokers) States() meta.BrokerStates {
	states := meta.BrokerStates{}
	for id, broker := range b {
		if broker.State != meta.Active {
			states[id] = broker.State
		}
	}
	return states
}

// Mode is how much the balancer may do by itself.
type Mode string

// The modes.
const (
	Off    Mode = "off"
	Advise Mode = "advise"
	Heal   Mode = "heal"
	Full   Mode = "full"
)

// Modes lists them all.
var Modes = []Mode{Off, Advise, Heal, Full}

// Balancer is what operators want of the balancer.
type Balancer struct {
	Mode Mode `json:"mode"`
	Stamp
	// LastJob is the latest job at the time. Cancelling a later one of the balancer's pauses it until the mode is set again.
	LastJob job.ID `json:"last_job,omitempty"`
}

// Roll is a rolling restart that has begun and not ended.
type Roll struct {
	// Revision rises with every change, and a change names the revision that it replaces. So of two commands that run
	// the same roll, only one gets to restart a broker.
	Revision int `json:"revision"`
	// Writer is random for each command, so that one recognises its own change if it has to send it twice.
	Writer string `json:"writer"`
	Stamp
	Done    []meta.BrokerID `json:"done"`
	Current []Restart       `json:"current"`
}

// Restart is one broker's turn in a Roll.
type Restart struct {
	Broker meta.BrokerID `json:"broker"`
	// Before is the state to put back.
	Before meta.BrokerState `json:"before"`
	// Asked is set before the operator's command runs, so that it never runs twice.
	Asked bool `json:"asked,omitempty"`
	// Epoch is that of its registration at the time; a later one proves the restart.
	Epoch meta.BrokerEpoch `json:"epoch,omitempty"`
	// SeenDown stands in for Epoch where registrations cannot be read.
	SeenDown bool `json:"seen_down,omitempty"`
}

// EventsSince says what a change to the roll has done.
func (r Roll) EventsSince(before Roll, end bool) (changes []events.Event) {
	tell := func(brokers []meta.BrokerID, summary string) {
		changes = append(changes, events.Event{Kind: events.State, Brokers: brokers, Summary: summary})
	}
	var asked []meta.BrokerID
	for _, restart := range r.Current {
		if restart.Asked && !slices.ContainsFunc(before.Current, func(b Restart) bool { return b.Broker == restart.Broker && b.Asked }) {
			asked = append(asked, restart.Broker)
		}
	}
	switch {
	case before.Revision == 0:
		tell(nil, "began a rolling restart")
	case end:
		tell(r.Done, "ended a rolling restart")
	}
	if len(asked) > 0 {
		tell(asked, "ran the command that restarts "+meta.NameBrokers(asked))
	}
	return changes
}
