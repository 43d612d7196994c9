package reassign

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"klamm/reassign/internal/driver"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// CancelOptions are the options of Cancel.
type CancelOptions struct {
	PreserveThrottles bool
	DryRun            bool
}

// Cancellation is the result of Cancel.
type Cancellation struct {
	Cancelled   []client.Partition `json:"cancelled"`
	LogDirMoves []LogDirMove       `json:"log_dir_moves"`     // each back to where its replica is
	Cleared     *ClearedThrottles  `json:"cleared_throttles"` // nil if they were left alone
	DryRun      bool               `json:"dry_run"`
}

// Cancel stops those of the plan's moves that are under way or wait their turn, and clears the
// throttles that no other move needs. Finished moves stay. If the controller would refuse
// to cancel one, as when too few of its original replicas are in sync, it cancels none.
func Cancel(ctx context.Context, cluster *client.Cluster, plan Plan, options CancelOptions) (Cancellation, error) {
	plan = plan.sorted()
	now, err := driver.Look(ctx, cluster, plan.moves())
	if err != nil {
		return Cancellation{}, err
	}
	return cancel(ctx, cluster, now, plan, options)
}

// CancelJob is Cancel for what is left of one job.
func CancelJob(ctx context.Context, cluster *client.Cluster, id string, options CancelOptions) (Cancellation, error) {
	job := client.Job{ID: id}
	if err := driver.ReadJob(ctx, cluster, &job); err != nil {
		return Cancellation{}, err
	}
	if job.Ended {
		return Cancellation{Cancelled: []client.Partition{}, LogDirMoves: []LogDirMove{}, DryRun: options.DryRun}, nil
	}
	// Whatever throttles there are beside an unthrottled job are someone else's.
	options.PreserveThrottles = options.PreserveThrottles || !driver.IsThrottled(job)
	plan := driver.Plan(job.Moves).Where(driver.IsOpen)
	now, err := driver.Look(ctx, cluster, plan)
	if err != nil {
		return Cancellation{}, err
	}
	maps.DeleteFunc(now.Moves, func(p client.Partition, move client.Move) bool { return !plan.Wants(p, move.Target()) })
	now.Active = slices.DeleteFunc(now.Active, func(other client.Job) bool { return other.ID != id })
	return cancel(ctx, cluster, now, PlanOf(plan), options)
}

func cancel(ctx context.Context, cluster *client.Cluster, now driver.Snapshot, plan Plan, options CancelOptions) (Cancellation, error) {
	moves := plan.moves()
	var changes []client.Change
	for _, move := range moves {
		if _, deleted := now.Layout.Placement(move.Partition); now.Moving(move.Partition) && deleted == nil {
			changes = append(changes, client.Change{Partition: move.Partition, Kind: client.Cancellation})
		}
	}
	if err := multierror.Append(plan.faults(), refusals(ctx, cluster, now.Layout, changes)...).ErrorOrNil(); err != nil {
		return Cancellation{}, err
	}
	dirs, err := logDirProgress(ctx, cluster, now.Layout, plan)
	if err != nil {
		return Cancellation{}, err
	}
	result := Cancellation{Cancelled: now.Stoppable(moves).Partitions(), LogDirMoves: []LogDirMove{}, DryRun: options.DryRun}
	for _, dir := range dirs {
		if dir.State == InProgress {
			result.LogDirMoves = append(result.LogDirMoves, LogDirMove{Partition: dir.Partition, Broker: dir.Broker, LogDir: dir.CurrentLogDir})
		}
	}
	if !options.DryRun {
		engine, direct := engineFor(cluster, now), slices.Clone(result.LogDirMoves)
		if _, driven := engine.(*driver.Jobs); driven { // the controller stops those of its jobs
			direct = slices.DeleteFunc(direct, func(move LogDirMove) bool { return now.JobMovesLogDirs(move.Partition) })
		}
		if err := moveLogDirs(ctx, cluster, direct); err != nil {
			return Cancellation{}, err
		}
		cancelled, err := engine.Cancel(ctx, now, moves, options.PreserveThrottles)
		if err != nil && len(cancelled) == 0 {
			return Cancellation{}, err
		}
		if result.Cancelled = append([]client.Partition{}, cancelled...); err == nil {
			err = awaitCancelled(ctx, cluster, cancelled, now.Moves)
		}
		if err == nil {
			result.LogDirMoves, err = stoppedLogDirMoves(ctx, cluster, now, plan, result.LogDirMoves)
		}
		if err != nil {
			return result, err
		}
	}
	if !options.PreserveThrottles {
		result.Cleared, err = releaseThrottles(ctx, cluster, plan, options.DryRun)
	}
	return result, err
}

// stoppedLogDirMoves reads back which of the cancelled moves left their replicas where they were. One may have finished first.
func stoppedLogDirMoves(ctx context.Context, cluster *client.Cluster, now driver.Snapshot, plan Plan, cancelled []LogDirMove) ([]LogDirMove, error) {
	dirs, err := logDirProgress(ctx, cluster, now.Layout, plan)
	stopped := []LogDirMove{}
	var faults *multierror.Error
	for _, dir := range dirs {
		stayed := LogDirMove{Partition: dir.Partition, Broker: dir.Broker, LogDir: dir.CurrentLogDir}
		placement, _ := now.Layout.Placement(dir.Partition) // a deleted one has no replicas
		switch {
		case !slices.Contains(driver.Origin(dir.Partition, placement, now.Moves), dir.Broker): // any replica there goes with the move
		case !now.Layout.Live(dir.Broker):
			faults = multierror.Append(faults, fmt.Errorf("%s: broker %d is down, and resumes any copy to %s when it returns; "+
				"cancel with the plan file then, or roll the job back", dir.Partition, dir.Broker, dir.LogDir))
		case dir.FutureLogDir == dir.LogDir:
			faults = multierror.Append(faults, fmt.Errorf("%s: broker %d is still copying it to %s; cancel with the plan file", dir.Partition, dir.Broker, dir.LogDir))
		case slices.Contains(cancelled, stayed):
			stopped = append(stopped, stayed)
		}
	}
	return stopped, multierror.Append(faults, err).ErrorOrNil()
}

func releaseThrottles(ctx context.Context, cluster *client.Cluster, plan Plan, dryRun bool) (*ClearedThrottles, error) {
	cleared, err := driver.ReleaseThrottles(ctx, cluster, plan.moves(), dryRun)
	return (*ClearedThrottles)(cleared), err
}

func awaitCancelled(ctx context.Context, cluster *client.Cluster, cancelled []client.Partition, moves map[client.Partition]client.Move) error {
	return cluster.AwaitLayout(ctx, driver.TopicsOf(cancelled), func(seen *client.Layout) bool {
		return !slices.ContainsFunc(cancelled, func(partition client.Partition) bool {
			placement, _ := seen.Placement(partition) // a deleted one has no replicas left to drop
			return slices.ContainsFunc(moves[partition].Adding, func(id int32) bool { return slices.Contains(placement.Replicas, id) })
		})
	})
}
