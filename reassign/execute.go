package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// ErrBusy means that other moves are under way, and ExecuteOptions.Additional was not set.
var ErrBusy = errors.New("Cannot execute because there is an existing partition assignment") //nolint:staticcheck // scripts look for Kafka's spelling

// ExecuteOptions are the options of Execute and Rollback. Where a job exists already, a limit of
// zero leaves the job's own, and a negative one lifts it.
type ExecuteOptions struct {
	Throttle          Throttle
	MovesPerBrokerMax int  // bounds the moves into or out of any one broker
	Elect             bool // end each move on its preferred leader
	PreserveThrottles bool
	Additional        bool // start although other moves are under way, or change their limits
	CarryOn           bool // moves under way are no obstacle if they are this plan's
	Force             bool // start although a disk would be overfilled
	DryRun            bool
}

// Execution is the result of Execute.
type Execution struct {
	Job string `json:"job,omitempty"` // empty unless the controller is Klamm's
	// NeedsAwait means that the controller drives no jobs, so that moves are started, and
	// leaders elected, only while Await runs.
	NeedsAwait  bool         `json:"needs_await"`
	Started     []Assignment `json:"started"` // under a bound, some wait their turn
	LogDirMoves []LogDirMove `json:"log_dir_moves"`
	Rollback    Plan         `json:"rollback"` // puts the partitions back
	Throttle    Throttle     `json:"throttle"`
	// UnreachedBrokers were down, so the throttle is not set on them.
	UnreachedBrokers []int32 `json:"unreached_brokers"`
	DryRun           bool    `json:"dry_run"`

	options ExecuteOptions
	waiting []client.JobMove // for Await to start
}

// Execute starts a plan and returns once every live broker shows its first moves. Klamm's
// controller is given it as a job, and needs nothing more. With Apache Kafka's, Await or Verify
// must clear the throttles. Whenever a move may have started, the result has the way back, error or not.
func Execute(ctx context.Context, cluster *client.Cluster, plan Plan, options ExecuteOptions) (Execution, error) {
	return execute(ctx, cluster, plan.sorted(), options, "")
}

func execute(ctx context.Context, cluster *client.Cluster, plan Plan, options ExecuteOptions, rollbackOf string) (Execution, error) {
	for {
		now, err := look(ctx, cluster, plan)
		if err != nil {
			return Execution{}, err
		}
		if err := now.admit(ctx, cluster, plan, options); err != nil {
			return Execution{}, err
		}
		steps := now.steps(plan)
		execution := Execution{
			Started: plan.Partitions, LogDirMoves: plan.logDirMoves(), Rollback: newPlan(), UnreachedBrokers: []int32{},
			Throttle:   Throttle{max(options.Throttle.BytesPerSecond, 0), max(options.Throttle.LogDirBytesPerSecond, 0)},
			NeedsAwait: !now.jobs.Driven && (options.MovesPerBrokerMax > 0 || options.Elect), DryRun: options.DryRun, options: options,
		}
		for _, step := range steps {
			execution.Rollback.add(step.Partition, step.From)
		}
		switch {
		case options.DryRun:
			return execution, nil
		case !now.jobs.Driven || len(steps) == 0:
			return startDirectly(ctx, cluster, now, execution, steps)
		}
		execution, err = startJob(ctx, cluster, now, execution, client.JobOrder{Moves: steps, RollbackOf: rollbackOf})
		if !errors.Is(err, kerr.ReassignmentInProgress) { // or else another job came between, and the checks are out of date
			return execution, err
		}
	}
}

func (s situation) admit(ctx context.Context, cluster *client.Cluster, plan Plan, options ExecuteOptions) error {
	faults := multierror.Append(plan.faultsOn(s.layout), checkLogDirs(ctx, cluster, s.layout, plan.logDirMoves()))
	if len(plan.logDirMoves()) > 0 && options.MovesPerBrokerMax > 0 {
		faults = multierror.Append(faults, errors.New("a plan that names log_dirs cannot have --max-moves-per-broker; move between brokers first, then between directories"))
	}
	own := func(partition client.Partition, target []int32) bool {
		return options.CarryOn && plan.wants(partition, target)
	}
	if !options.Additional && s.busyBeyond(own) {
		faults = multierror.Append(faults, errBusy())
	}
	if err := faults.ErrorOrNil(); err != nil || options.Force {
		return err
	}
	return checkRoom(ctx, cluster, s.layout, plan)
}

func errBusy() error {
	return fmt.Errorf("%w. See it with --list; add --additional to run this plan beside it, or to change its throttle", ErrBusy)
}

// startJob stores a job, or gives new limits to the one that runs this plan already.
func startJob(ctx context.Context, cluster *client.Cluster, now situation, execution Execution, order client.JobOrder) (Execution, error) {
	options, plan := execution.options, Plan{Partitions: execution.Started}
	job, running := now.jobFor(plan)
	if running {
		order = client.JobOrder{}
	}
	order.BytesPerSecond, order.MovesPerBrokerMax = limitOrder(options.Throttle.BytesPerSecond), limitOrder(options.MovesPerBrokerMax)
	order.Elect, order.PreserveThrottles = switchOrder(options.Elect), switchOrder(options.PreserveThrottles)

	logDirs := Execution{LogDirMoves: execution.LogDirMoves, Throttle: Throttle{LogDirBytesPerSecond: execution.Throttle.LogDirBytesPerSecond}}
	var err error
	if execution.UnreachedBrokers, err = setThrottles(ctx, cluster, now.layout, logDirs, nil); err != nil {
		return Execution{}, fmt.Errorf("no move was started: setting throttles: %w", err)
	}
	if err := cluster.OrderJob(ctx, &job, order); err != nil {
		if outcomeUnknown(ctx, err) {
			return execution, fmt.Errorf("%w; --list shows whether it was stored", err)
		}
		return Execution{}, err
	}
	execution.Job = job.ID
	if err := awaitJob(ctx, cluster, &job, inForce); err != nil {
		return execution, err
	}
	if err := awaitJobShown(ctx, cluster, job); err != nil {
		return execution, err
	}
	return execution, moveLogDirs(ctx, cluster, execution.LogDirMoves)
}

// startDirectly does what Kafka's own tool does, except that a bound holds moves back for Await.
func startDirectly(ctx context.Context, cluster *client.Cluster, now situation, execution Execution, steps []client.JobMove) (Execution, error) {
	plan := Plan{Partitions: execution.Started}
	var err error
	if execution.UnreachedBrokers, err = setThrottles(ctx, cluster, now.layout, execution, now.moves); err != nil {
		return Execution{}, withdrawThrottles(ctx, cluster, plan, execution.Throttle, fmt.Errorf("no move was started: setting throttles: %w", err))
	}
	if execution.options.MovesPerBrokerMax > 0 {
		execution.waiting = slices.DeleteFunc(steps, func(step client.JobMove) bool { return slices.Equal(now.target(step.Partition), step.To) })
		return execution, nil
	}
	started, refusals := submit(ctx, cluster, plan.Partitions)
	if len(started) == 0 && refusals != nil && !outcomeUnknown(ctx, refusals) {
		return Execution{}, withdrawThrottles(ctx, cluster, plan, execution.Throttle, refusals)
	}
	if refusals != nil {
		execution.Started, execution.LogDirMoves = append([]Assignment{}, started...), []LogDirMove{}
		return execution, refusals
	}
	if err := plan.awaitShown(ctx, cluster, startsWith); err != nil {
		return execution, err
	}
	return execution, moveLogDirs(ctx, cluster, execution.LogDirMoves)
}

func outcomeUnknown(ctx context.Context, err error) bool {
	return errors.Is(err, client.ErrPending) || errors.Is(err, client.ErrUnreachable) || ctx.Err() != nil
}

func (p Plan) awaitShown(ctx context.Context, cluster *client.Cluster, fit func(replicas, target []int32) bool) error {
	return cluster.AwaitLayout(ctx, p.topics(), func(seen *client.Layout) bool { return p.shownBy(seen, fit) })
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
