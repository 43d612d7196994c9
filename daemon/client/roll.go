package client

import (
	"context"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// RollRecord is how far a rolling restart has come. Package admin keeps it, so that the next command can carry on.
type RollRecord struct {
	Revision int           `json:"revision"` // rises by one with each change
	Writer   string        `json:"writer"`   // random for each command
	Done     []int32       `json:"done"`
	Current  []RollRestart `json:"current"`
}

// RollRestart is one broker's turn in a rolling restart.
type RollRestart struct {
	Broker int32       `json:"broker"`
	Before BrokerState `json:"before"` // the state to put back
	// Asked is stored before the operator's command runs, so that it never runs twice.
	Asked bool `json:"asked"`
	// Epoch is that of the registration that the restart ends: -1 if the broker was down, and zero if that is unknown.
	Epoch int64 `json:"epoch"`
	// SeenDown stands in for Epoch where registrations cannot be read.
	SeenDown bool `json:"seen_down"`
}

// Roll reads the rolling restart that has begun and not ended. Its Revision is zero if there is none.
func (c *Cluster) Roll(ctx context.Context) (RollRecord, error) {
	var listing intent.Listing
	if _, err := c.askZooKeeper(ctx, wire.DescribeIntent, struct{}{}, &listing); err != nil || listing.Roll == nil {
		return RollRecord{}, err
	}
	roll := listing.Roll
	return RollRecord{roll.Revision, roll.Writer, meta.Int32s(roll.Done), meta.Map(roll.Current, func(r intent.Restart) RollRestart {
		return RollRestart{int32(r.Broker), BrokerState(r.Before.String()), r.Asked, int64(r.Epoch), r.SeenDown}
	})}, nil
}

// SaveRoll replaces the revision before the record's, or with end removes it. If that is not the one stored, the error
// matches kerr.InvalidUpdateVersion. Where there is only Apache Kafka to ask, it matches ErrNotEnforced.
func (c *Cluster) SaveRoll(ctx context.Context, record RollRecord, end bool) error {
	roll := intent.Roll{Revision: record.Revision, Writer: record.Writer, Done: meta.BrokerIDs(record.Done)}
	for _, r := range record.Current {
		roll.Current = append(roll.Current, intent.Restart{
			Broker: meta.BrokerID(r.Broker), Before: r.Before.stored(), Asked: r.Asked, Epoch: meta.BrokerEpoch(r.Epoch), SeenDown: r.SeenDown,
		})
	}
	return c.changeIntent(ctx, intent.Change{Roll: &roll, EndRoll: end}, &intent.Listing{})
}
