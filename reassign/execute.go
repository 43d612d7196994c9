package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"klamm/reassign/internal/driver"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
)

// ErrBusy means that other moves are under way, and ExecuteOptions.Additional was not set.
var ErrBusy = errors.New("Cannot execute because there is an existing partition assignment") //nolint:staticcheck // scripts look for Kafka's spelling

// Throttle limits how fast each broker copies. Zero sets no limit.
type Throttle struct {
	BytesPerSecond       int64 `json:"bytes_per_second"`         // between brokers
	LogDirBytesPerSecond int64 `json:"log_dir_bytes_per_second"` // between one broker's directories
}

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

// Execution is the result of Execute. If NeedsAwait is set, give Await this very value: its JSON form lacks the moves that are still to be started.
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

	engine            driver.Engine
	preserveThrottles bool
}

// Execute starts a plan and returns once every live broker shows its first moves. Klamm's
// controller is given it as a job, and needs nothing more. With Apache Kafka's, Await or Verify
// must clear the throttles. Whenever a move may have started, the result has the way back, error or not.
func Execute(ctx context.Context, cluster *client.Cluster, plan Plan, options ExecuteOptions) (Execution, error) {
	return execute(ctx, cluster, plan.sorted(), options, "")
}

func execute(ctx context.Context, cluster *client.Cluster, plan Plan, options ExecuteOptions, rollbackOf string) (Execution, error) {
	for {
		now, err := driver.Look(ctx, cluster, plan.moves())
		if err != nil {
			return Execution{}, err
		}
		if err := admit(ctx, cluster, now, plan, options); err != nil {
			return Execution{}, err
		}
		execution, err := start(ctx, cluster, now, plan, options, rollbackOf)
		if !errors.Is(err, kerr.ReassignmentInProgress) { // or else another job came between, and the checks are out of date
			return execution, err
		}
	}
}

func start(ctx context.Context, cluster *client.Cluster, now driver.Snapshot, plan Plan, options ExecuteOptions, rollbackOf string) (Execution, error) {
	moves, err := locatedMoves(ctx, cluster, now, plan)
	if err != nil {
		return Execution{}, err
	}
	order := driver.Order{
		Plan: moves, RollbackOf: rollbackOf, BytesPerSecond: options.Throttle.BytesPerSecond,
		MovesPerBrokerMax: options.MovesPerBrokerMax, Elect: options.Elect, PreserveThrottles: options.PreserveThrottles,
		LogDirBytesPerSecond: options.Throttle.LogDirBytesPerSecond,
	}
	execution := Execution{
		Started: plan.Partitions, LogDirMoves: plan.logDirMoves(), Rollback: newPlan(), UnreachedBrokers: []int32{},
		Throttle: Throttle{max(order.BytesPerSecond, 0), max(order.LogDirBytesPerSecond, 0)}, DryRun: options.DryRun,
		engine: engineFor(cluster, now), preserveThrottles: options.PreserveThrottles,
	}
	_, drivenByCommand := execution.engine.(*driver.Kafka)
	execution.NeedsAwait = drivenByCommand && (options.MovesPerBrokerMax > 0 || options.Elect)
	for _, move := range order.Plan {
		execution.Rollback.addWayBack(move)
	}
	if options.DryRun || len(order.Plan) == 0 {
		return execution, nil
	}
	outcome, err := execution.engine.Start(ctx, now, order)
	if outcome.Started == nil {
		return Execution{}, err
	}
	execution.Job, execution.UnreachedBrokers = outcome.Job, outcome.Unreached
	if len(outcome.Started) < len(order.Plan) {
		execution.LogDirMoves = []LogDirMove{}
		execution.Started = slices.DeleteFunc(execution.Started, func(a Assignment) bool { return !outcome.Started.Wants(a.Partition, a.Replicas) })
	}
	switch {
	case err != nil || len(execution.LogDirMoves) == 0:
		return execution, err
	case drivenByCommand:
		return execution, moveLogDirs(ctx, cluster, execution.LogDirMoves)
	default:
		return execution, awaitLogDirsBegun(ctx, cluster, now.Layout, execution.Job)
	}
}

// engineFor is a variable so that tests can have a Klamm cluster driven as Kafka's would be.
var engineFor = driver.For

// admit checks the whole plan before anything is written.
func admit(ctx context.Context, cluster *client.Cluster, now driver.Snapshot, plan Plan, options ExecuteOptions) error {
	faults := multierror.Append(plan.faultsOn(ctx, cluster, now), checkLogDirs(ctx, cluster, now.Layout, plan.logDirMoves()))
	if _, drivenByCommand := engineFor(cluster, now).(*driver.Kafka); drivenByCommand && len(plan.logDirMoves()) > 0 && options.MovesPerBrokerMax > 0 {
		faults = multierror.Append(faults, errors.New("under Apache Kafka's controller, a plan that names log_dirs cannot have --max-moves-per-broker; move between brokers first, then between directories"))
	}
	var own driver.Plan
	if options.CarryOn {
		own = plan.moves()
	}
	if !options.Additional && now.BusyBeyond(own.Wants) {
		faults = multierror.Append(faults, errBusy())
	}
	if err := faults.ErrorOrNil(); err != nil || options.Force {
		return err
	}
	return checkRoom(ctx, cluster, now.Layout, plan)
}

func errBusy() error {
	return fmt.Errorf("%w. See it with --list; add --additional to run this plan beside it, or to change its throttle", ErrBusy)
}
