package reassign

import (
	"context"
	"fmt"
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

// Cancel stops those of the plan's moves that are under way, and clears the throttles that no
// other move needs. Finished moves stay. If any partition would be left without an in-sync
// replica, it cancels none.
func Cancel(ctx context.Context, cluster *client.Cluster, plan Plan, options CancelOptions) (Cancellation, error) {
	plan = plan.sorted()
	moves, layout, err := survey(ctx, cluster, plan.topics())
	if err != nil {
		return Cancellation{}, err
	}
	undo, err := cancellable(plan, layout, moves)
	if err != nil {
		return Cancellation{}, err
	}
	dirs, err := logDirProgress(ctx, cluster, layout, plan)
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
		if undo, err = submit(ctx, cluster, undo); err != nil && len(undo) == 0 {
			return Cancellation{}, err
		}
	}
	for _, assignment := range undo {
		result.Cancelled = append(result.Cancelled, assignment.Partition)
	}
	if err == nil && !options.DryRun {
		err = awaitCancelled(ctx, cluster, Plan{Partitions: undo}, moves)
	}
	if err == nil && !options.PreserveThrottles {
		result.Cleared, err = clearThrottles(ctx, cluster, plan, options.DryRun)
	}
	return result, err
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

func awaitCancelled(ctx context.Context, cluster *client.Cluster, undone Plan, moves map[client.Partition]client.Move) error {
	return cluster.AwaitLayout(ctx, undone.topics(), func(seen *client.Layout) bool {
		return !slices.ContainsFunc(undone.Partitions, func(assignment Assignment) bool {
			placement, _ := seen.Placement(assignment.Partition) // a deleted one has no replicas left to drop
			return slices.ContainsFunc(moves[assignment.Partition].Adding, func(id int32) bool { return slices.Contains(placement.Replicas, id) })
		})
	})
}
