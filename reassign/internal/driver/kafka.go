package driver

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// Kafka is the engine for Apache Kafka's controller. It does what Kafka's own tool does,
// except that it can hold moves back to keep to a bound, and elect the preferred leaders at the end.
type Kafka struct {
	Cluster *client.Cluster

	order   Order
	waiting Plan
}

// Start sets the throttles first, so that no byte is copied without them. Under a bound it leaves every move to Advance.
func (e *Kafka) Start(ctx context.Context, now Snapshot, order Order) (outcome Outcome, err error) {
	e.order = order
	if outcome.Unreached, err = throttle(ctx, e.Cluster, now, order); err != nil {
		return Outcome{}, e.abandon(ctx, fmt.Errorf("no move was started: setting throttles: %w", err))
	}
	if order.MovesPerBrokerMax > 0 {
		e.waiting = order.Plan.Where(func(move client.JobMove) bool { return !slices.Equal(now.Target(move.Partition), move.To) })
		outcome.Started = order.Plan
		return outcome, nil
	}
	outcome.Started, err = submit(ctx, e.Cluster, order.Plan, moving)
	switch {
	case err == nil:
		return outcome, order.Plan.AwaitShown(ctx, e.Cluster, StartsWith)
	case len(outcome.Started) == 0 && !outcomeUnknown(ctx, err):
		return Outcome{}, e.abandon(ctx, err)
	}
	return outcome, err
}

// abandon clears the throttles of a plan that did not start, and returns the cause.
func (e *Kafka) abandon(ctx context.Context, cause error) error {
	if e.order.BytesPerSecond <= 0 && e.order.LogDirBytesPerSecond <= 0 {
		return cause
	}
	_, err := clearThrottles(ctx, e.Cluster, e.order.Plan, false)
	return multierror.Append(cause, err).ErrorOrNil()
}

// Backlog implements Engine.
func (e *Kafka) Backlog() (waiting Plan, elect bool) { return e.waiting, e.order.Elect }

// Advance starts the waiting moves that fit, and elects where a move has ended.
func (e *Kafka) Advance(ctx context.Context, moves map[client.Partition]client.Move, layout *client.Layout, overruled bool) error {
	if overruled {
		e.waiting = nil
	}
	if err := e.startNext(ctx, moves); err != nil || !e.order.Elect {
		return err
	}
	return electPreferred(ctx, e.Cluster, e.order.Plan.Where(func(move client.JobMove) bool {
		placement, _ := layout.Placement(move.Partition) // one that does not exist has not arrived
		_, underWay := moves[move.Partition]
		return !underWay && slices.Equal(placement.Replicas, move.To) && placement.Leader != move.To[0]
	}))
}

func (e *Kafka) startNext(ctx context.Context, moves map[client.Partition]client.Move) error {
	if len(e.waiting) == 0 {
		return nil
	}
	layout, err := e.Cluster.Layout(ctx, TopicsOf(slices.AppendSeq(e.waiting.Partitions(), maps.Keys(moves))))
	if err != nil {
		return err
	}
	e.waiting = e.waiting.Where(func(move client.JobMove) bool {
		_, deleted := layout.Placement(move.Partition)
		return deleted == nil
	})
	started, err := submit(ctx, e.Cluster, client.NextMoves(layout, moves, e.waiting, e.order.MovesPerBrokerMax), moving)
	e.waiting = e.waiting.Where(func(move client.JobMove) bool { return !started.Wants(move.Partition, move.To) })
	if err != nil || len(started) == 0 {
		return err
	}
	return started.AwaitShown(ctx, e.Cluster, StartsWith)
}

// Cancel also withdraws the moves from jobs that an earlier Klamm controller left open, or the next one would start them again.
func (e *Kafka) Cancel(ctx context.Context, now Snapshot, plan Plan, preserveThrottles bool) ([]client.Partition, error) {
	if err := withdraw(ctx, e.Cluster, now, plan, preserveThrottles, func(client.Job, []bool) error { return nil }); err != nil {
		return nil, err
	}
	cancelled, err := submit(ctx, e.Cluster, plan.Where(func(move client.JobMove) bool { return now.Moving(move.Partition) }), cancelling)
	return now.Stoppable(plan).Where(func(move client.JobMove) bool {
		return !now.Moving(move.Partition) || cancelled.Wants(move.Partition, move.To)
	}).Partitions(), err
}
