package intent

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
)

// Listing answers DescribeIntent and AlterIntent.
type Listing struct {
	Brokers  Brokers  `json:"brokers"`
	Balancer Balancer `json:"balancer"`
	Roll     *Roll    `json:"roll"`
	// Known has the brokers that are registered, and the Klamm brokers that ever were.
	Known map[meta.BrokerID]Known `json:"known"`
}

// Known is a broker as it last registered.
type Known struct {
	Epoch   meta.BrokerEpoch `json:"epoch,omitempty"` // zero unless it is registered
	Address string           `json:"address,omitempty"`
	Rack    string           `json:"rack,omitempty"`
	Version string           `json:"klamm_version,omitempty"`
}

// Change is the document of an AlterIntent request, which has what needs no controller. It means the same if it arrives twice.
type Change struct {
	Mode   Mode   `json:"mode,omitempty"`
	Reason string `json:"reason,omitempty"`

	// Roll replaces the revision before its own. With EndRoll it removes that one.
	Roll    *Roll `json:"roll,omitempty"`
	EndRoll bool  `json:"end_roll,omitempty"`

	// Activate is for a cluster that has gone back to Kafka's controller, which takes no Order.
	Activate []meta.BrokerID `json:"activate,omitempty"`
}

// Order is the document of an AlterBrokerStates request. It holds for all of its brokers or for none, and means the
// same if it arrives twice.
type Order struct {
	Brokers []meta.BrokerID  `json:"brokers"`
	State   meta.BrokerState `json:"state"`
	Reason  string           `json:"reason,omitempty"`
	DryRun  bool             `json:"dry_run,omitempty"`

	// For a broker that has the state already, what is nil stays as it is.
	ForMillis         *int64         `json:"for_ms,omitempty"`
	Replacement       *meta.BrokerID `json:"replacement,omitempty"`
	BytesPerSecond    *int64         `json:"throttle,omitempty"`
	MovesPerBrokerMax *int           `json:"max_moves_per_broker,omitempty"`
}

// Outcome answers an Order.
type Outcome struct {
	// AtRisk is empty unless maintenance was refused. It has the first of AtRiskCount partitions, those marked Never first.
	AtRisk      []AtRisk `json:"at_risk,omitempty"`
	AtRiskCount int      `json:"at_risk_count,omitempty"`
	// Holders are the other brokers that are in maintenance, and so were counted as down.
	Holders []meta.BrokerID `json:"holders,omitempty"`
}

// AtRisk is a partition that would fall below min ISR.
type AtRisk struct {
	Topic     string          `json:"topic"`
	Partition int32           `json:"partition"`
	Remaining []meta.BrokerID `json:"remaining"`
	MinISR    int             `json:"min_isr"`
	Never     bool            `json:"never,omitempty"` // it has too few other replicas, so waiting cannot help
}

const (
	// OrderedBrokersMax and ReasonBytesMax keep the states within one znode.
	OrderedBrokersMax = 1000
	ReasonBytesMax    = 200

	maintenanceMax = 10 * 365 * 24 * time.Hour
)

// CheckReason refuses one that is too long to store.
func CheckReason(reason string) error {
	if len(reason) > ReasonBytesMax {
		return fmt.Errorf("the reason has %d bytes; shorten it to %d", len(reason), ReasonBytesMax)
	}
	return nil
}

// Check refuses an order that no cluster could follow.
func (o Order) Check() error {
	switch {
	case len(o.Brokers) == 0 || len(o.Brokers) > OrderedBrokersMax || meta.HasDuplicate(o.Brokers):
		return fmt.Errorf("name 1 to %d brokers, each once", OrderedBrokersMax)
	case o.State == meta.Retired:
		return errors.New("a broker becomes retired by itself; ask for it to be retiring")
	case o.ForMillis != nil && (o.State != meta.Maintenance || *o.ForMillis <= 0 || *o.ForMillis > maintenanceMax.Milliseconds()):
		return errors.New("only maintenance has a length, which is positive and at most ten years")
	case o.State != meta.Retiring && (o.Replacement != nil || o.BytesPerSecond != nil || o.MovesPerBrokerMax != nil):
		return errors.New("only a retirement has a replacement or limits")
	case o.Replacement != nil && (len(o.Brokers) > 1 || slices.Contains(o.Brokers, *o.Replacement)):
		return errors.New("a replacement is for one broker, and must be another")
	case o.BytesPerSecond != nil && *o.BytesPerSecond < 0, o.MovesPerBrokerMax != nil && *o.MovesPerBrokerMax < 0:
		return errors.New("limits cannot be negative")
	}
	return CheckReason(o.Reason)
}

// Apply returns what the order makes of a broker's state. Asking again keeps who asked first, and when.
func (o Order) Apply(before Broker, actor *events.Actor, now time.Time) Broker {
	next := before
	if before.State != o.State && (o.State != meta.Retiring || before.State != meta.Retired) {
		next = Broker{State: o.State, Stamp: Stamp{Actor: actor, Since: now}}
		next.Returning = (before.State == meta.Maintenance || before.Returning) && (o.State == meta.Active || o.State == meta.Cordoned)
	}
	if o.Reason != "" && o.State != meta.Active {
		next.Reason = o.Reason
	}
	if o.ForMillis != nil {
		next.Until = now.Add(time.Duration(*o.ForMillis) * time.Millisecond)
	}
	if o.Replacement != nil && (next.Replacement == nil || *next.Replacement != *o.Replacement) {
		next.Replacement = o.Replacement
	}
	if o.BytesPerSecond != nil {
		next.BytesPerSecond = *o.BytesPerSecond
	}
	if o.MovesPerBrokerMax != nil {
		next.MovesPerBrokerMax = *o.MovesPerBrokerMax
	}
	return next
}

// Events says how the states differ, with one event for the brokers that changed alike.
func Events(before, after Brokers) (changes []events.Event) {
	ids := slices.Compact(slices.Sorted(slices.Values(append(before.IDs(), after.IDs()...))))
	for _, alike := range meta.GroupBy(ids, func(id meta.BrokerID) string { return fmt.Sprint(before[id].values(), after[id].values()) }) {
		e, state := events.Event{Kind: events.State, Brokers: alike}, after[alike[0]].State
		if e.Summary = meta.NameBrokers(alike) + " is now " + state.Phrase(); len(alike) > 1 {
			e.Summary = meta.NameBrokers(alike) + " are now " + state.Phrase()
		}
		if before[alike[0]].State == state {
			e.Summary = "changed the terms of " + meta.NameBrokers(alike) + " being " + state.Phrase()
		}
		if e.Changed(before[alike[0]].values(), after[alike[0]].values()) {
			changes = append(changes, e)
		}
	}
	return changes
}

// values is what an operator chooses about a broker.
func (b Broker) values() map[string]string {
	values := map[string]string{"state": b.State.String()}
	if b.Reason != "" {
		values["reason"] = b.Reason
	}
	if !b.Until.IsZero() {
		values["until"] = b.Until.Format(time.RFC3339)
	}
	if b.Replacement != nil {
		values["replacement"] = strconv.Itoa(int(*b.Replacement))
	}
	if b.BytesPerSecond > 0 {
		values["throttle"] = strconv.FormatInt(b.BytesPerSecond, 10)
	}
	if b.MovesPerBrokerMax > 0 {
		values["max_moves_per_broker"] = strconv.Itoa(b.MovesPerBrokerMax)
	}
	return values
}
