package reassign

import (
	"cmp"
	"context"
	"slices"

	"klamm/reassign/internal/driver"

	"klamm/daemon/client"
)

// State is how a partition, or a replica, stands against a plan.
type State string

// The states.
const (
	Complete   State = "complete"
	InProgress State = "in_progress"
	Differs    State = "differs" // not moving, and not where the plan wants it
	Missing    State = "missing"
)

// VerifyOptions are the options of Verify.
type VerifyOptions struct {
	Wait              bool // until none of the plan's moves is in progress
	PreserveThrottles bool
	DryRun            bool // only say which throttles would be cleared
	// Report, unless nil, is called about once a second during a wait.
	Report func(Overview)
}

// Verification is the result of Verify.
type Verification struct {
	Complete    bool              `json:"complete"` // everything is where the plan wants it
	Partitions  []Progress        `json:"partitions"`
	LogDirMoves []LogDirProgress  `json:"log_dir_moves"`
	Cleared     *ClearedThrottles `json:"cleared_throttles"` // nil if they were left alone
}

// ClearedThrottles says where throttles were removed.
type ClearedThrottles struct {
	Brokers []int32  `json:"brokers"`
	Topics  []string `json:"topics"`
	// UnreachedBrokers were down, and keep any throttle until a later Verify.
	UnreachedBrokers []int32 `json:"unreached_brokers"`
}

// Progress is how one partition stands against a plan.
type Progress struct {
	client.Partition
	State    State   `json:"state"`
	Replicas []int32 `json:"replicas"`
	Target   []int32 `json:"target"`
}

// Verify compares the cluster with a plan. Once none of the plan's moves is in progress, it
// clears the throttles that no job and no other move needs. An unfinished plan is no error. A
// partition that does not exist is one, returned along with the result.
func Verify(ctx context.Context, cluster *client.Cluster, plan Plan, options VerifyOptions) (Verification, error) {
	plan = plan.sorted()
	if err := plan.faults().ErrorOrNil(); err != nil {
		return Verification{}, err
	}
	return (&tracker{cluster: cluster, engine: &driver.Jobs{Cluster: cluster}, plan: plan, options: options}).run(ctx)
}

// Await is Verify with Wait for a plan that Execute or Rollback has just started. Where the
// controller drives no jobs, it starts the waiting moves and holds the elections.
func Await(ctx context.Context, cluster *client.Cluster, execution Execution, report func(Overview)) (Verification, error) {
	t := &tracker{
		cluster: cluster, engine: cmp.Or[driver.Engine](execution.engine, &driver.Jobs{Cluster: cluster}),
		plan: Plan{Partitions: execution.Started}, options: VerifyOptions{Wait: true, Report: report},
	}
	// Whatever throttles there are beside an unthrottled job are someone else's.
	t.options.PreserveThrottles = execution.preserveThrottles || execution.Job != "" && execution.Throttle == Throttle{}
	return t.run(ctx)
}

func (v Verification) inProgress() bool {
	return slices.ContainsFunc(v.Partitions, func(p Progress) bool { return p.State == InProgress }) ||
		slices.ContainsFunc(v.LogDirMoves, func(p LogDirProgress) bool { return p.State == InProgress })
}

func compare(plan Plan, layout *client.Layout, moves map[client.Partition]client.Move) []Progress {
	all := []Progress{}
	for _, assignment := range plan.Partitions {
		placement, err := layout.Placement(assignment.Partition)
		progress := Progress{Partition: assignment.Partition, State: Differs, Replicas: placement.Replicas, Target: assignment.Replicas}
		switch move, moving := moves[assignment.Partition]; {
		case moving:
			progress.State, progress.Replicas = InProgress, move.Replicas
		case err != nil:
			progress.State, progress.Replicas = Missing, []int32{}
		case slices.Equal(placement.Replicas, assignment.Replicas):
			progress.State = Complete
		}
		all = append(all, progress)
	}
	return all
}

// looksStale reports whether the replicas are those of a move to the target, although the
// controller knows of none: it may have ended an instant ago, unknown to the broker we asked.
func (p Progress) looksStale() bool {
	return p.State == Differs && driver.StartsWith(p.Replicas, p.Target)
}

// staleLooksMax bounds the second looks, which together take about a second.
const staleLooksMax = 15

func compareWhenFresh(ctx context.Context, cluster *client.Cluster, plan Plan, all []Progress) ([]Progress, error) {
	looks := 0
	err := client.Poll(ctx, func() (bool, error) {
		moves, layout, err := driver.Survey(ctx, cluster, plan.moves().Topics())
		if err != nil {
			return false, err
		}
		all, looks = compare(plan, layout, moves), looks+1
		return looks == staleLooksMax || !slices.ContainsFunc(all, Progress.looksStale), nil
	})
	return all, err
}
