package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// ErrNotEnforced matches the error for something that only Klamm's controller can see to, where the controller is another.
var ErrNotEnforced = errors.New("this cannot be enforced")

// BrokerState is what the operator wants of a broker. In each but Active it gets no new replicas.
type BrokerState string

// The states. docs/broker-states.md has what each does.
const (
	Active      BrokerState = "active"
	Cordoned    BrokerState = "cordoned"
	Maintenance BrokerState = "maintenance"
	Retiring    BrokerState = "retiring"
	Retired     BrokerState = "retired"
)

// stored takes a state of a later release for one that gets no replicas.
func (s BrokerState) stored() (state meta.BrokerState) {
	if state.UnmarshalText([]byte(s)) != nil {
		return meta.Cordoned
	}
	return state
}

// Phrase completes "broker 1 is".
func (s BrokerState) Phrase() string { return s.stored().Phrase() }

// Leaving reports whether the broker is to hold nothing.
func (s BrokerState) Leaving() bool { return s.stored().Leaving() }

// Stamp says who wanted something, why and since when.
type Stamp struct {
	Actor  *Actor    `json:"actor,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

func stampOf(s intent.Stamp) Stamp { return Stamp{(*Actor)(s.Actor), s.Reason, s.Since} }

// StateTerms are what goes with a state other than Active.
type StateTerms struct {
	Stamp
	Until       time.Time `json:"until,omitzero"` // when healing resumes for a broker in maintenance
	Replacement *int32    `json:"replacement,omitempty"`
}

// BrokerRecord is what ZooKeeper holds about a broker.
type BrokerRecord struct {
	State BrokerState
	StateTerms
	// Epoch is that of its registration, and rises with each. It is zero while there is none.
	Epoch int64
	// These are as it last registered. A broker of Apache Kafka's that is down has none.
	Address, Rack, KlammVersion string
}

// BrokerRecords has the brokers that are registered or have a state, and those that have run Klamm. It is nil where
// there is only Apache Kafka to ask.
func (c *Cluster) BrokerRecords(ctx context.Context) (map[int32]BrokerRecord, error) {
	var listing intent.Listing
	if taken, err := c.askZooKeeper(ctx, wire.DescribeIntent, struct{}{}, &listing); err != nil || !taken {
		return nil, err
	}
	records := map[int32]BrokerRecord{}
	for id, known := range listing.Known {
		records[int32(id)] = BrokerRecord{State: Active, Epoch: int64(known.Epoch), Address: known.Address, Rack: known.Rack, KlammVersion: known.Version}
	}
	for id, stored := range listing.Brokers {
		record := records[int32(id)]
		if record.State = BrokerState(stored.State.String()); record.State != Active {
			record.StateTerms = StateTerms{stampOf(stored.Stamp), stored.Until, (*int32)(stored.Replacement)}
		}
		records[int32(id)] = record
	}
	return records, nil
}

// StateOrder gives brokers a state. For one that has it already, what is left zero or nil stays as it is.
type StateOrder struct {
	Brokers []int32
	State   BrokerState // any but Retired
	Reason  string
	DryRun  bool

	For time.Duration // of Maintenance

	// These go with Retiring. A limit of zero is none.
	Replacement       *int32
	BytesPerSecond    *int64
	MovesPerBrokerMax *int
}

// ReservationRefusedError is the error for Maintenance that some partitions could not bear.
type ReservationRefusedError struct {
	AtRisk  []PartitionAtRisk // the first thousand, beginning with those that Never can
	Count   int
	Holders []int32 // the brokers that are in maintenance already, and so were counted as down
}

func (r *ReservationRefusedError) Error() string {
	return fmt.Sprintf("%d partitions would fall below min.insync.replicas", r.Count)
}

// PartitionAtRisk is a partition that could not do without some brokers.
type PartitionAtRisk struct {
	Partition
	Remaining []int32
	MinISR    int
	Never     bool // it has too few other replicas, so that waiting cannot help
}

// SetBrokerStates has the controller follow an order, for all of its brokers or for none, and returns once every live
// broker shows that. The error may be a *ReservationRefusedError, or match ErrNotEnforced. Active is taken by any cluster that
// can store states, so that none is left with one that it cannot undo.
func (c *Cluster) SetBrokerStates(ctx context.Context, order StateOrder) error {
	sent := intent.Order{
		Brokers: meta.BrokerIDs(order.Brokers), Reason: order.Reason, DryRun: order.DryRun,
		Replacement: (*meta.BrokerID)(order.Replacement), BytesPerSecond: order.BytesPerSecond, MovesPerBrokerMax: order.MovesPerBrokerMax,
	}
	if order.For != 0 {
		sent.ForMillis = new(order.For.Milliseconds())
	}
	if err := sent.State.UnmarshalText([]byte(order.State)); err != nil {
		return err
	}
	if err := sent.Check(); err != nil {
		return err
	}
	var outcome intent.Outcome
	err := c.askController(ctx, wire.AlterBrokerStates, sent, &outcome)
	if errors.Is(err, ErrNotEnforced) && order.State == Active {
		err = c.activateWithoutController(ctx, sent, err)
	}
	if outcome.AtRiskCount > 0 {
		return &ReservationRefusedError{Count: outcome.AtRiskCount, Holders: meta.Int32s(outcome.Holders), AtRisk: meta.Map(outcome.AtRisk, func(p intent.AtRisk) PartitionAtRisk {
			return PartitionAtRisk{Partition{p.Topic, p.Partition}, append([]int32{}, meta.Int32s(p.Remaining)...), p.MinISR, p.Never}
		})}
	}
	if err != nil || order.DryRun {
		return err
	}
	return c.awaitStates(ctx, order)
}

// activateWithoutController is only for brokers that have a state left from a Klamm controller.
func (c *Cluster) activateWithoutController(ctx context.Context, order intent.Order, notEnforced error) error {
	var listing intent.Listing
	if _, err := c.askZooKeeper(ctx, wire.DescribeIntent, struct{}{}, &listing); err != nil {
		return err
	}
	if !slices.ContainsFunc(order.Brokers, func(id meta.BrokerID) bool { return listing.Brokers[id].State != meta.Active }) {
		return notEnforced
	}
	if order.DryRun {
		return nil
	}
	return c.changeIntent(ctx, intent.Change{Activate: order.Brokers}, &listing)
}

// awaitStates waits for each broker to agree with ZooKeeper, since any of them may place a topic. It does not wait for the
// state that was ordered, which the next order may have replaced already.
func (c *Cluster) awaitStates(ctx context.Context, order StateOrder) error {
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return err
	}
	return c.awaitBrokers(ctx, layout.BrokerIDs(), func() kmsg.Request { return layoutRequest([]string{}) }, func(answer kmsg.Response) (bool, error) {
		response := answer.(*kmsg.MetadataResponse)
		if _, keepsStates := wire.TagBrokerStates.Get(&response.UnknownTags); !keepsStates {
			return true, nil
		}
		shown := wire.BrokerStatesIn(response)
		records, err := c.BrokerRecords(ctx)
		return !slices.ContainsFunc(order.Brokers, func(id int32) bool {
			return shown[meta.BrokerID(id)] != cmp.Or(records[id].State, Active).stored()
		}), err
	})
}

func (c *Cluster) changeIntent(ctx context.Context, change intent.Change, listing *intent.Listing) error {
	taken, err := c.askZooKeeper(ctx, wire.AlterIntent, change, listing)
	if err == nil && !taken {
		return fmt.Errorf("%w: no broker runs a release of Klamm that stores it", ErrNotEnforced)
	}
	return err
}
