package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// ErrBusy means that other moves are under way, and ExecuteOptions.Additional was not set.
var ErrBusy = errors.New("Cannot execute because there is an existing partition assignment") //nolint:staticcheck // scripts look for Kafka's spelling

// ExecuteOptions are the options of Execute.
type ExecuteOptions struct {
	Throttle   Throttle
	Additional bool // start although other moves are under way, or change their throttle
	DryRun     bool
}

// Execution is the result of Execute.
type Execution struct {
	Started     []Assignment `json:"started"`
	LogDirMoves []LogDirMove `json:"log_dir_moves"`
	Rollback    Plan         `json:"rollback"` // puts the partitions back
	Throttle    Throttle     `json:"throttle"`
	// UnreachedBrokers were down, so the throttle is not set on them.
	UnreachedBrokers []int32 `json:"unreached_brokers"`
	DryRun           bool    `json:"dry_run"`
}

// Execute sets the throttles, starts the plan's moves and returns once every live broker
// shows them. Verify follows them and clears the throttles. Whenever a move may have started,
// the result has the way back, error or not.
func Execute(ctx context.Context, cluster *client.Cluster, plan Plan, options ExecuteOptions) (Execution, error) {
	plan = plan.sorted()
	moves, layout, err := survey(ctx, cluster, plan.topics())
	if err != nil {
		return Execution{}, err
	}
	faults := multierror.Append(plan.faultsOn(layout), checkLogDirs(ctx, cluster, layout, plan.logDirMoves()))
	if len(moves) > 0 && !options.Additional {
		faults = multierror.Append(faults, fmt.Errorf("%w. See it with --list; add --additional to run this plan beside it, or to change its throttle", ErrBusy))
	}
	if err := faults.ErrorOrNil(); err != nil {
		return Execution{}, err
	}
	execution := Execution{
		Started: plan.Partitions, LogDirMoves: plan.logDirMoves(), Rollback: newPlan(),
		Throttle: options.Throttle, UnreachedBrokers: []int32{}, DryRun: options.DryRun,
	}
	for _, assignment := range plan.Partitions {
		placement, _ := layout.Placement(assignment.Partition) // checked above
		execution.Rollback.add(assignment.Partition, settledReplicas(assignment.Partition, placement, moves))
	}
	if options.DryRun {
		return execution, nil
	}

	if execution.UnreachedBrokers, err = setThrottles(ctx, cluster, layout, execution, moves); err != nil {
		return Execution{}, withdrawThrottles(ctx, cluster, plan, options.Throttle, fmt.Errorf("no move was started: setting throttles: %w", err))
	}
	started, refusals := submit(ctx, cluster, plan.Partitions)
	if unknown := errors.Is(refusals, client.ErrPending) || errors.Is(refusals, client.ErrUnreachable) || ctx.Err() != nil; len(started) == 0 && !unknown {
		return Execution{}, withdrawThrottles(ctx, cluster, plan, options.Throttle, refusals)
	}
	if refusals != nil {
		execution.Started, execution.LogDirMoves = append([]Assignment{}, started...), []LogDirMove{}
		return execution, refusals
	}
	err = cluster.AwaitLayout(ctx, plan.topics(), func(seen *client.Layout) bool {
		return plan.shownBy(seen, startsWith)
	})
	if err != nil {
		return execution, err
	}
	return execution, moveLogDirs(ctx, cluster, execution.LogDirMoves)
}

// startsWith holds both during and after a move to target.
func startsWith(replicas, target []int32) bool {
	return len(replicas) >= len(target) && slices.Equal(replicas[:len(target)], target)
}

// shownBy reports whether every partition that still exists has replicas that fit its target.
func (p Plan) shownBy(layout *client.Layout, fit func(replicas, target []int32) bool) bool {
	return !slices.ContainsFunc(p.Partitions, func(assignment Assignment) bool {
		placement, err := layout.Placement(assignment.Partition)
		return err == nil && !fit(placement.Replicas, assignment.Replicas)
	})
}

// submit hands sorted assignments to the controller, and returns those that it took. One
// with nil replicas cancels a move.
func submit(ctx context.Context, cluster *client.Cluster, assignments []Assignment) ([]Assignment, error) {
	if len(assignments) == 0 {
		return nil, nil
	}
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.TimeoutMillis = client.TimeoutMillis(ctx)
	for i, assignment := range assignments {
		if i == 0 || assignments[i-1].Topic != assignment.Topic {
			request.Topics = append(request.Topics, kmsg.NewAlterPartitionAssignmentsRequestTopic())
		}
		partition := kmsg.NewAlterPartitionAssignmentsRequestTopicPartition()
		partition.Partition, partition.Replicas = assignment.Index, assignment.Replicas
		topic := &request.Topics[len(request.Topics)-1]
		topic.Topic, topic.Partitions = assignment.Topic, append(topic.Partitions, partition)
	}
	answer, err := cluster.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.AlterPartitionAssignmentsResponse)
	if err := client.Refusal(response.ErrorCode, response.ErrorMessage); err != nil {
		return nil, err
	}
	refusals := map[client.Partition]error{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			refusals[client.Partition{Topic: topic.Topic, Index: p.Partition}] = client.Refusal(p.ErrorCode, p.ErrorMessage)
		}
	}
	var taken []Assignment
	var faults *multierror.Error
	for _, assignment := range assignments {
		if err := refusals[assignment.Partition]; err != nil {
			faults = multierror.Append(faults, fmt.Errorf("%s: %w", assignment.Partition, err))
		} else {
			taken = append(taken, assignment)
		}
	}
	return taken, faults.ErrorOrNil()
}
