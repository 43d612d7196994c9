package reassign

import (
	"context"
	"fmt"
	"maps"
	"slices"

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
// throttles that no other move needs. Finished moves stay. If any partition would be left without
// an in-sync replica, it cancels none.
func Cancel(ctx context.Context, cluster *client.Cluster, plan Plan, options CancelOptions) (Cancellation, error) {
	plan = plan.sorted()
	now, err := look(ctx, cluster, plan)
	if err != nil {
		return Cancellation{}, err
	}
	return now.cancel(ctx, cluster, plan, options)
}

// CancelJob is Cancel for what is left of one job.
func CancelJob(ctx context.Context, cluster *client.Cluster, id string, options CancelOptions) (Cancellation, error) {
	job := client.Job{ID: id}
	if err := readJob(ctx, cluster, &job); err != nil {
		return Cancellation{}, err
	}
	if job.Ended {
		return Cancellation{Cancelled: []client.Partition{}, LogDirMoves: []LogDirMove{}, DryRun: options.DryRun}, nil
	}
	// Whatever throttles there are beside an unthrottled job are someone else's.
	options.PreserveThrottles = options.PreserveThrottles || job.BytesPerSecond == 0
	plan := planOf(job.Moves, isOpen)
	now, err := look(ctx, cluster, plan)
	if err != nil {
		return Cancellation{}, err
	}
	maps.DeleteFunc(now.moves, func(p client.Partition, move client.Move) bool { return !plan.wants(p, move.Target()) })
	now.active = slices.DeleteFunc(now.active, func(other client.Job) bool { return other.ID != id })
	return now.cancel(ctx, cluster, plan, options)
}

func (s situation) cancel(ctx context.Context, cluster *client.Cluster, plan Plan, options CancelOptions) (Cancellation, error) {
	undo, err := cancellable(plan, s.layout, s.moves)
	if err != nil {
		return Cancellation{}, err
	}
	dirs, err := logDirProgress(ctx, cluster, s.layout, plan)
	if err != nil {
		return Cancellation{}, err
	}
	result := Cancellation{Cancelled: []client.Partition{}, LogDirMoves: []LogDirMove{}, DryRun: options.DryRun}
	for _, dir := range dirs {
		if dir.State == InProgress {
			result.LogDirMoves = append(result.LogDirMoves, LogDirMove{Partition: dir.Partition, Broker: dir.Broker, LogDir: dir.CurrentLogDir})
		}
	}
	if !options.DryRun {
		if err := moveLogDirs(ctx, cluster, result.LogDirMoves); err != nil {
			return Cancellation{}, err
		}
	}
	cancelled, err := s.withdraw(ctx, cluster, plan, options)
	if err == nil {
		err = s.cancelDirectly(ctx, cluster, undo, cancelled, options.DryRun)
	}
	maps.DeleteFunc(cancelled, func(_ client.Partition, stopped bool) bool { return !stopped })
	if err != nil && len(cancelled) == 0 {
		return Cancellation{}, err
	}
	result.Cancelled = append(result.Cancelled, slices.SortedFunc(maps.Keys(cancelled), client.Partition.Compare)...)
	if err == nil && !options.DryRun {
		err = awaitCancelled(ctx, cluster, result.Cancelled, s.moves)
	}
	if err != nil || options.PreserveThrottles {
		return result, err
	}
	job, err := lastJobOf(ctx, cluster, plan)
	if err == nil {
		result.Cleared, err = releaseThrottles(ctx, cluster, plan, job, options.DryRun)
	}
	return result, err
}

// withdraw takes the plan's partitions out of the jobs, and tells for each whether that stopped its move.
func (s situation) withdraw(ctx context.Context, cluster *client.Cluster, plan Plan, options CancelOptions) (map[client.Partition]bool, error) {
	cancelled := map[client.Partition]bool{}
	var faults *multierror.Error
	for _, job := range s.active {
		order := client.JobOrder{Cancel: make([]bool, len(job.Moves)), PreserveThrottles: switchOrder(options.PreserveThrottles)}
		for i, move := range job.Moves {
			_, planned := plan.find(move.Partition)
			order.Cancel[i] = planned && isOpen(move)
		}
		if !slices.Contains(order.Cancel, true) {
			continue
		}
		var err error
		if !options.DryRun {
			err = cluster.OrderJob(ctx, &job, order)
		}
		answered := !options.DryRun && !s.kafkaControls()
		if err == nil && answered {
			err = awaitJob(ctx, cluster, &job, inForce)
		}
		if err != nil {
			return cancelled, err
		}
		for i, move := range job.Moves {
			switch {
			case !order.Cancel[i]:
			case answered:
				cancelled[move.Partition] = cancelled[move.Partition] || move.State == client.MoveCancelled
				if isOpen(move) {
					faults = multierror.Append(faults, fmt.Errorf("%s: none of the original replicas %v is alive and in sync any more; the move is cancelled once one is, unless it finishes first", move.Partition, move.From))
				}
			case move.State == client.MoveWaiting && !s.moving(move.Partition):
				cancelled[move.Partition] = true
			}
		}
	}
	return cancelled, faults.ErrorOrNil()
}

// cancelDirectly asks the controller to cancel the moves that no job has seen to, and notes them in cancelled.
func (s situation) cancelDirectly(ctx context.Context, cluster *client.Cluster, undo []Assignment, cancelled map[client.Partition]bool, dryRun bool) (err error) {
	undo = slices.DeleteFunc(undo, func(assignment Assignment) bool {
		_, seenTo := cancelled[assignment.Partition]
		job, _ := s.jobMoving(assignment.Partition)
		return seenTo && job != ""
	})
	if !dryRun {
		undo, err = submit(ctx, cluster, undo)
	}
	for _, assignment := range undo {
		cancelled[assignment.Partition] = true
	}
	return err
}

// cancellable returns a cancelling assignment for each of the plan's partitions that is moving.
func cancellable(plan Plan, layout *client.Layout, moves map[client.Partition]client.Move) ([]Assignment, error) {
	var undo []Assignment
	faults := plan.faults()
	for _, assignment := range plan.Partitions {
		move, moving := moves[assignment.Partition]
		placement, err := layout.Placement(assignment.Partition)
		if !moving || err != nil {
			continue
		}
		if !slices.ContainsFunc(move.Origin(), func(id int32) bool { return layout.Live(id) && slices.Contains(placement.ISR, id) }) {
			faults = multierror.Append(faults, fmt.Errorf("%s: none of the original replicas %v is alive and in sync, so cancelling would leave it without a leader; start one, or let the move finish", assignment.Partition, move.Origin()))
		}
		undo = append(undo, Assignment{Partition: assignment.Partition})
	}
	return undo, faults.ErrorOrNil()
}

func awaitCancelled(ctx context.Context, cluster *client.Cluster, cancelled []client.Partition, moves map[client.Partition]client.Move) error {
	return cluster.AwaitLayout(ctx, topicsOf(cancelled), func(seen *client.Layout) bool {
		return !slices.ContainsFunc(cancelled, func(partition client.Partition) bool {
			placement, _ := seen.Placement(partition) // a deleted one has no replicas left to drop
			return slices.ContainsFunc(moves[partition].Adding, func(id int32) bool { return slices.Contains(placement.Replicas, id) })
		})
	})
}
