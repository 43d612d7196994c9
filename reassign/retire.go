package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"klamm/daemon/client"
	"klamm/reassign/internal/driver"
)

// RetireOptions are the options of Retire. For a broker that is retiring already, a limit of zero stays as it is, and
// a negative one is lifted.
type RetireOptions struct {
	// Replacement is given exactly the replicas of the one broker that retires, each in the same position.
	Replacement       *int32
	BytesPerSecond    int64
	MovesPerBrokerMax int
	Reason            string
	Force             bool // go on although partitions would span fewer racks
	Wait              bool // until the brokers hold nothing
	DryRun            bool
	// Report, unless nil, is called about once a second during a wait.
	Report func(Overview)
	// Unenforced, unless nil, is called before the first move if the controller is not Klamm's.
	Unenforced func()
}

// Retirement is the result of Retire.
type Retirement struct {
	Brokers     []int32 `json:"brokers"`
	Replacement *int32  `json:"replacement,omitempty"`
	Empty       bool    `json:"empty"` // they hold nothing, and may be stopped for good
	// Enforced is false if the controller is not Klamm's, so that nothing keeps new topics off the brokers.
	Enforced       bool   `json:"enforced"`
	Job            string `json:"job,omitempty"`      // the latest that moved their replicas
	Obstacle       string `json:"obstacle,omitempty"` // why some cannot be moved now
	ReplicasToCopy int    `json:"replicas_to_copy"`   // when it was asked for
	BytesToCopy    *int64 `json:"bytes_to_copy"`      // nil if no broker could tell some partition's size
	DryRun         bool   `json:"dry_run"`
}

// Retire moves every replica off some brokers, live or dead. It first checks that the others are enough, span the
// racks and have room. Klamm's controller then sees it through, and plans again until nothing is left. Under any other
// this call does that itself, whether or not it was asked to wait. Asking again for a retiring broker checks nothing.
func Retire(ctx context.Context, cluster *client.Cluster, brokers []int32, options RetireOptions) (Retirement, error) {
	r := &retirer{cluster: cluster, RetireOptions: options, result: Retirement{Brokers: driver.Distinct(brokers), Replacement: options.Replacement, DryRun: options.DryRun}}
	order := client.StateOrder{
		Brokers: brokers, State: client.Retiring, Reason: options.Reason, DryRun: true, Replacement: options.Replacement,
		BytesPerSecond: driver.LimitOrder(options.BytesPerSecond), MovesPerBrokerMax: driver.LimitOrder(options.MovesPerBrokerMax),
	}
	err := cluster.SetBrokerStates(ctx, order)
	if r.result.Enforced = err == nil; err != nil && !errors.Is(err, client.ErrNotEnforced) {
		return Retirement{}, err
	}
	proposal, err := r.plan(ctx)
	if err != nil {
		return Retirement{}, err
	}
	r.result.ReplicasToCopy, r.result.BytesToCopy = proposal.ReplicasToCopy, proposal.BytesToCopy
	if options.DryRun {
		return r.result, nil
	}
	if order.DryRun = false; !r.result.Enforced {
		err = r.drive(ctx, proposal)
	} else if err = cluster.SetBrokerStates(ctx, order); err != nil {
		return Retirement{}, err
	} else {
		err = r.follow(ctx)
	}
	return r.result, err
}

type retirer struct {
	RetireOptions
	cluster *client.Cluster
	result  Retirement
	begun   bool // this command has moved replicas itself
}

func (r *retirer) retires(broker int32) bool { return slices.Contains(r.result.Brokers, broker) }

// drive does what Klamm's controller would. Each round catches the topics that were created during the one before.
func (r *retirer) drive(ctx context.Context, proposal Proposal) error {
	if r.Unenforced != nil {
		r.Unenforced()
	}
	for len(proposal.Changes.Partitions) > 0 {
		execution, err := Execute(ctx, r.cluster, proposal.Changes, ExecuteOptions{
			Throttle: Throttle{BytesPerSecond: r.BytesPerSecond}, MovesPerBrokerMax: r.MovesPerBrokerMax, CarryOn: true, Elect: true,
		})
		if errors.Is(err, ErrBusy) {
			return fmt.Errorf("%w; run this again once klamm reassign --list shows that those moves have ended", ErrBusy)
		} else if err != nil {
			return err
		}
		r.result.Job, r.begun = execution.Job, true
		verification, err := Await(ctx, r.cluster, execution, r.Report)
		if err != nil {
			return err
		}
		if !verification.Complete {
			return errors.New("someone has cancelled or replaced its moves; run this again to carry on")
		}
		if proposal, err = r.plan(ctx); err != nil {
			return err
		}
	}
	r.result.Empty = true
	return nil
}

// follow returns once the controller has a job or an obstacle or, with Wait, once it has finished.
func (r *retirer) follow(ctx context.Context) error {
	answered := time.Now()
	err := client.Poll(ctx, func() (bool, error) {
		done, err := r.look(ctx)
		if err == nil {
			answered = time.Now()
		} else if (errors.Is(err, client.ErrUnreachable) || errors.Is(err, client.ErrPending)) && time.Since(answered) < outageMax {
			err = nil
		}
		return done, err
	})
	if errors.Is(err, client.ErrPending) {
		return fmt.Errorf("the retirement carries on: %w", err)
	}
	return err
}

func (r *retirer) look(ctx context.Context) (done bool, err error) {
	records, err := r.cluster.BrokerRecords(ctx)
	if err != nil {
		return false, err
	}
	retired := true
	for _, id := range r.result.Brokers {
		record := records[id]
		if retired = retired && record.State == client.Retired; !record.State.Leaving() {
			return false, fmt.Errorf("broker %d is no longer retiring, but %s; klamm events --kind state says who changed that", id, cmp.Or(record.State, client.Active).Phrase())
		}
	}
	job, err := r.runningJob(ctx)
	switch {
	case err != nil:
		return false, err
	case job.ID != "" && (r.Wait || retired): // which has yet to lift its throttles
		r.result.Job, r.result.Obstacle = job.ID, ""
		return false, r.watch(ctx, job)
	case job.ID != "":
		r.result.Job = job.ID
		return true, nil
	case retired:
		r.result.Empty, r.result.Obstacle = true, ""
		return true, r.cluster.AwaitLayout(ctx, nil, func(layout *client.Layout) bool { return !r.holdsAny(layout) })
	}
	return r.askForObstacle(ctx)
}

func (r *retirer) runningJob(ctx context.Context) (client.Job, error) {
	list, err := r.cluster.Jobs(ctx)
	for _, job := range list.Jobs {
		if !job.Ended && slices.ContainsFunc(job.Retires, r.retires) {
			return job, driver.ReadJob(ctx, r.cluster, &job)
		}
	}
	return client.Job{}, err
}

// watch reports on a job until nothing of it moves, or until another has taken over some of its partitions.
func (r *retirer) watch(ctx context.Context, job client.Job) error {
	plan := PlanOf(job.Moves)
	t := &tracker{cluster: r.cluster, engine: &driver.Jobs{Cluster: r.cluster}, plan: plan, moves: plan.moves(), options: VerifyOptions{Wait: true, Report: r.Report}}
	_, err := t.poll(ctx)
	return err
}

func (r *retirer) askForObstacle(ctx context.Context) (done bool, err error) {
	balancer, err := r.cluster.Balancer(ctx)
	r.result.Obstacle = ""
	for _, id := range r.result.Brokers {
		r.result.Obstacle = cmp.Or(r.result.Obstacle, balancer.Obstacles[id])
	}
	if err != nil || r.result.Obstacle == "" || !r.Wait {
		return r.result.Obstacle != "", err
	}
	if r.Report != nil {
		r.Report(Overview{Headway: Headway{Stuck: r.result.Obstacle}})
	}
	select { // Each question makes the balancer ask every broker.
	case <-time.After(sampleInterval):
	case <-ctx.Done():
	}
	return false, nil
}

func (r *retirer) holdsAny(layout *client.Layout) bool {
	return slices.ContainsFunc(layout.Topics, func(topic client.Topic) bool {
		return slices.ContainsFunc(topic.Partitions, func(p client.Placement) bool { return slices.ContainsFunc(p.Replicas, r.retires) })
	})
}
