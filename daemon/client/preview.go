package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/route"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/wire"
)

// ChangeKind is something that the controller can be asked to do to a partition.
type ChangeKind string

// The kinds of change.
const (
	PreferredElection ChangeKind = "elect-preferred"
	UncleanElection   ChangeKind = "elect-unclean"
	Reassignment      ChangeKind = "reassign"
	Cancellation      ChangeKind = "cancel"
)

// Change is a request to the controller about one partition.
type Change struct {
	Partition
	Kind   ChangeKind
	Target []int32 // the replicas, for a Reassignment
}

// Forecast is what would come of a Change.
type Forecast struct {
	// Refusal is nil if the change would be made. It matches the kerr value that the controller would answer with.
	Refusal error
	Leader  int32 // after an election, or else now; -1 if there is none
	// Unavailable are the brokers that a Reassignment adds, and that are down or shutting down.
	Unavailable []int32
}

// previewsMax keeps one request from holding up the controller.
const previewsMax = 10_000

// Preview says what would come of each change, judged alone, and changes nothing.
//
// Klamm's controller answers for itself. If it cannot be asked, or the controller is Apache Kafka's, the
// same rules are applied to the cluster's metadata. That does not show which brokers are shutting down
// or have lost records, so the controller may still refuse a change, or pick another unclean leader.
func (c *Cluster) Preview(ctx context.Context, changes []Change) ([]Forecast, error) {
	asked := make([]rules.Change, len(changes))
	for i, change := range changes {
		asked[i] = rules.Change{Kind: rules.Kind(change.Kind), Topic: change.Topic, Partition: change.Index, Target: meta.BrokerIDs(change.Target)}
	}
	var answers []rules.Forecast
	for chunk := range slices.Chunk(asked, previewsMax) {
		more, err := c.previewAtController(ctx, chunk)
		if err != nil || len(more) != len(chunk) {
			if answers, err = c.previewByMetadata(ctx, asked); err != nil {
				return nil, err
			}
			break
		}
		answers = append(answers, more...)
	}
	forecasts := make([]Forecast, len(answers))
	for i, answer := range answers {
		forecasts[i] = Forecast{Refusal(answer.ErrorCode, &answer.Reason), int32(answer.Leader), meta.Int32s(answer.Unavailable)}
	}
	return forecasts, nil
}

// previewAtController returns nothing if the controller takes no such request.
func (c *Cluster) previewAtController(ctx context.Context, changes []rules.Change) (forecasts []rules.Forecast, err error) {
	ctx, cancel := context.WithTimeout(ctx, route.SilenceMax)
	defer cancel()
	controller, err := c.route.Controller(ctx)
	if err != nil || controller == meta.NoBroker {
		return nil, err
	}
	if takes, err := c.takes(ctx, int32(controller), wire.PreviewChanges); !takes {
		return nil, err
	}
	err = c.askDocument(ctx, int32(controller), wire.PreviewChanges, changes, &forecasts)
	return forecasts, err
}

func (c *Cluster) previewByMetadata(ctx context.Context, changes []rules.Change) (forecasts []rules.Forecast, err error) {
	var topics []string
	var moves map[Partition]Move
	for _, change := range changes {
		if topics = append(topics, change.Topic); moves == nil && (change.Kind == rules.Reassign || change.Kind == rules.Cancel) {
			if moves, err = c.Moves(ctx); err != nil {
				return nil, err
			}
		}
	}
	layout, err := c.Layout(ctx, topics)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		partition := Partition{change.Topic, change.Partition}
		placement, err := layout.Placement(partition)
		if err != nil || len(placement.Replicas) == 0 {
			forecasts = append(forecasts, rules.Refused(meta.NoBroker, cmp.Or[error](err, kerr.UnknownTopicOrPartition)))
			continue
		}
		described := rules.Partition{
			ID: meta.PartitionID(partition), Assignment: meta.Assignment{Replicas: meta.BrokerIDs(placement.Replicas)},
			Leader: meta.NoBroker, ISR: meta.BrokerIDs(placement.ISR),
			Replica: func(id meta.BrokerID) rules.Replica {
				return rules.Replica{Alive: layout.Live(int32(id)), State: layout.State(int32(id)).stored()}
			},
		}
		if layout.Live(placement.Leader) {
			described.Leader = meta.BrokerID(placement.Leader)
		}
		if move, moving := moves[partition]; moving {
			described.Assignment = meta.Assignment{Replicas: meta.BrokerIDs(move.Replicas), Adding: meta.BrokerIDs(move.Adding), Removing: meta.BrokerIDs(move.Removing)}
		}
		forecasts = append(forecasts, described.Preview(change))
	}
	return forecasts, nil
}
