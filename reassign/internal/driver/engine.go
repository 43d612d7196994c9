// Package driver gets a controller to carry out a plan that package reassign has checked. It has two engines behind one
// interface. Klamm's controller is given the whole plan as a job, and sees it through by itself (jobs.go). Apache
// Kafka's takes only single reassignments, so the command throttles, feeds and elects for it (kafka.go).
//
// Both start moves by the same rule, and throttle the same replicas. An Engine serves one command and is not safe for
// concurrent use. Nothing here takes a lock.
package driver

import (
	"context"
	"errors"

	"klamm/daemon/client"
)

// Engine is one way to run a plan's moves.
type Engine interface {
	// Start returns once every live broker shows the first moves.
	Start(ctx context.Context, now Snapshot, order Order) (Outcome, error)
	// Backlog is the part of the order that only Advance will carry out, and that is lost if the command ends.
	Backlog() (waiting Plan, elect bool)
	// Advance does whatever has become due. Call it again and again while waiting.
	// overruled says that someone has cancelled or replaced a move of the plan, and so wants no more started.
	Advance(ctx context.Context, moves map[client.Partition]client.Move, layout *client.Layout, overruled bool) error
	// Cancel stops the plan's moves that are under way or waiting, and returns those that it stopped, in order.
	Cancel(ctx context.Context, now Snapshot, plan Plan, preserveThrottles bool) ([]client.Partition, error)
}

// For picks the engine for the cluster's controller. With none, open jobs show that the next is meant to be Klamm's.
func For(cluster *client.Cluster, now Snapshot) Engine {
	if now.Jobs.Driven || now.Jobs.Controller < 0 && len(now.Active) > 0 {
		return &Jobs{Cluster: cluster}
	}
	return &Kafka{Cluster: cluster}
}

// Order is a plan and how to run it. Where a job runs it already, a limit of zero leaves the job's own, and a negative one lifts it.
type Order struct {
	Plan              Plan
	RollbackOf        string
	BytesPerSecond    int64
	MovesPerBrokerMax int
	Elect             bool
	PreserveThrottles bool

	LogDirBytesPerSecond int64
}

// Outcome is what Start did.
type Outcome struct {
	Job       string
	Started   Plan    // what has or may have started, or waits its turn; nil if certainly nothing has changed
	Unreached []int32 // brokers that were down, and so have no throttle
}

// outcomeUnknown reports whether a request that failed may have taken effect all the same.
func outcomeUnknown(ctx context.Context, err error) bool {
	return errors.Is(err, client.ErrPending) || errors.Is(err, client.ErrUnreachable) || ctx.Err() != nil
}
