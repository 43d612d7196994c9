package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// Jobs is the engine for Klamm's controller.
type Jobs struct{ Cluster *client.Cluster }

// Start stores a job, or gives new limits to the one that runs this plan already.
// If another job has taken the next id meanwhile, the error matches kerr.ReassignmentInProgress.
func (e *Jobs) Start(ctx context.Context, now Snapshot, order Order) (Outcome, error) {
	sent := client.JobOrder{
		BytesPerSecond: LimitOrder(order.BytesPerSecond), MovesPerBrokerMax: LimitOrder(order.MovesPerBrokerMax),
		Elect: switchOrder(order.Elect), PreserveThrottles: switchOrder(order.PreserveThrottles), LogDirBytesPerSecond: LimitOrder(order.LogDirBytesPerSecond),
	}
	job, running := now.jobFor(order.Plan)
	if !running {
		sent.Moves, sent.RollbackOf = order.Plan, order.RollbackOf
	}
	outcome := Outcome{Started: order.Plan, Unreached: []int32{}}
	if err := e.Cluster.OrderJob(ctx, &job, sent); err != nil && outcomeUnknown(ctx, err) {
		return outcome, fmt.Errorf("%w; --list shows whether it was stored", err)
	} else if err != nil {
		return Outcome{}, err
	}
	outcome.Job = job.ID
	if !job.NamesLogDirs && slices.ContainsFunc(order.Plan, NamesLogDirs) {
		return outcome, fmt.Errorf("job %s was stored without the plan's log_dirs, by a broker of an earlier release; run the plan again once all are upgraded", job.ID)
	}
	if err := AwaitJob(ctx, e.Cluster, &job, inForce); err != nil {
		return outcome, err
	}
	begun := Plan(job.Moves).Where(func(move client.JobMove) bool {
		return move.State == client.MoveStarted || move.State == client.MoveDone
	})
	return outcome, begun.AwaitShown(ctx, e.Cluster, StartsWith)
}

// Backlog is empty: the controller has it all.
func (*Jobs) Backlog() (waiting Plan, elect bool) { return nil, false }

// Advance has nothing to do.
func (*Jobs) Advance(context.Context, map[client.Partition]client.Move, *client.Layout, bool) error {
	return nil
}

// Cancel reads back from each job what the controller made of the withdrawal, and cancels directly what is part of no job.
func (e *Jobs) Cancel(ctx context.Context, now Snapshot, plan Plan, preserveThrottles bool) ([]client.Partition, error) {
	var cancelled []client.Partition
	var faults *multierror.Error
	err := withdraw(ctx, e.Cluster, now, plan, preserveThrottles, func(job client.Job, withdrawn []bool) error {
		if err := AwaitJob(ctx, e.Cluster, &job, func(job client.Job) bool { return job.InForce && !stopsCopies(job, withdrawn) }); err != nil {
			return err
		}
		for i, move := range job.Moves {
			if withdrawn[i] && move.State == client.MoveCancelled {
				cancelled = append(cancelled, move.Partition)
			} else if withdrawn[i] && IsOpen(move) {
				faults = multierror.Append(faults, fmt.Errorf("%s: too few of the original replicas %v are alive and in sync any more; "+
					"the move is cancelled once enough are, unless it finishes first", move.Partition, move.From))
			}
		}
		return nil
	})
	if err = cmp.Or(err, faults.ErrorOrNil()); err == nil {
		var direct Plan
		direct, err = submit(ctx, e.Cluster, plan.Where(func(move client.JobMove) bool {
			job, _ := now.JobMoving(move.Partition)
			return now.Moving(move.Partition) && job == ""
		}), cancelling)
		cancelled = append(cancelled, direct.Partitions()...)
	}
	slices.SortFunc(cancelled, client.Partition.Compare)
	return slices.Compact(cancelled), err
}

// withdraw takes the plan's partitions out of the open jobs, and calls done with each job that it has changed.
func withdraw(ctx context.Context, cluster *client.Cluster, now Snapshot, plan Plan, preserveThrottles bool, done func(job client.Job, withdrawn []bool) error) error {
	for _, job := range now.Active {
		order := client.JobOrder{Cancel: make([]bool, len(job.Moves)), PreserveThrottles: switchOrder(preserveThrottles)}
		for i, move := range job.Moves {
			_, planned := plan.Find(move.Partition)
			order.Cancel[i] = planned && IsOpen(move)
		}
		if !slices.Contains(order.Cancel, true) {
			continue
		}
		if err := cluster.OrderJob(ctx, &job, order); err != nil {
			return err
		}
		if err := done(job, order.Cancel); err != nil {
			return err
		}
	}
	return nil
}

// stopsCopies reports whether the controller has yet to hear from a broker that a withdrawn move between its disks has stopped.
func stopsCopies(job client.Job, withdrawn []bool) bool {
	for i, move := range job.Moves {
		if withdrawn[i] && IsOpen(move) && NamesLogDirs(move) {
			return true
		}
	}
	return false
}

func inForce(job client.Job) bool { return job.InForce }

// ReadJob brings a job up to date, and refuses one that is unreadable.
func ReadJob(ctx context.Context, cluster *client.Cluster, job *client.Job) error {
	err := cluster.ReadJob(ctx, job)
	if err == nil && len(job.Moves) == 0 {
		err = fmt.Errorf("job %s is unreadable: %s", job.ID, job.Waits)
	}
	return err
}

// ActiveJobs reads the moves of the listed jobs that have not ended.
func ActiveJobs(ctx context.Context, cluster *client.Cluster, list client.JobList) ([]client.Job, error) {
	var active []client.Job
	for _, job := range list.Jobs {
		if job.Ended {
			continue
		}
		if err := cluster.ReadJob(ctx, &job); err != nil {
			return nil, err
		}
		if !job.Ended {
			active = append(active, job)
		}
	}
	return active, nil
}

// AwaitJob keeps a job up to date until it is as wanted.
func AwaitJob(ctx context.Context, cluster *client.Cluster, job *client.Job, wanted func(client.Job) bool) error {
	err := client.Poll(ctx, func() (bool, error) {
		if wanted(*job) {
			return true, nil
		}
		err := ReadJob(ctx, cluster, job)
		return wanted(*job), err
	})
	if errors.Is(err, client.ErrPending) {
		return fmt.Errorf("%w: job %s is stored and will be acted on, but %s", err, job.ID, cmp.Or(job.Waits, "the controller has yet to do so"))
	}
	return err
}

// LimitOrder turns a limit as options give it into one as orders do.
func LimitOrder[T int | int64](limit T) *T {
	if limit == 0 {
		return nil
	}
	return new(max(limit, 0))
}

// switchOrder turns something on, or else leaves it as it is.
func switchOrder(on bool) *bool {
	if !on {
		return nil
	}
	return &on
}
