package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"klamm/daemon/internal/balancer"
	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	// wakeDelay keeps a look out of the way of the failover that may have woken it.
	wakeDelay = 200 * time.Millisecond
	// idlePerBusy keeps the looks that are not due to a tenth of the time.
	idlePerBusy = 9
)

// balancing shows the cluster to package balancer, and carries out its verdicts. It runs beside the term's loop, which
// it asks like any request, so that neither a silent broker nor a long plan delays a failover.
type balancing struct {
	term      *term
	wake      chan struct{}
	questions chan chan<- balancerAnswer

	// The rest belongs to run.
	balancer *balancer.Balancer // nil until its memory has been read
	unsaved  bool               // the memory is
	state    balancer.State
}

type balancerAnswer struct {
	status balancer.Status
	err    error
}

func newBalancing(t *term) *balancing {
	return &balancing{term: t, wake: make(chan struct{}, 1), questions: make(chan chan<- balancerAnswer, tasksMax)}
}

// DescribeBalancer answers from a look that begins after it was asked.
func (c *Controller) DescribeBalancer(ctx context.Context, request *wire.DocumentRequest) *wire.DocumentResponse {
	t := c.term.Load()
	if t == nil {
		return request.Answer(nil, errNotController)
	}
	answered := make(chan balancerAnswer, 1)
	for queue := t.balancing.questions; ; queue = nil {
		select {
		case queue <- answered:
			routine.Signal(t.balancing.wake)
		case answer := <-answered:
			return request.Answer(answer.status, answer.err)
		case <-t.ended:
			return request.Answer(nil, errNotController)
		case <-ctx.Done():
			return request.Answer(nil, errTimedOut)
		}
	}
}

func (b *balancing) run(ctx context.Context) {
	for took, failed := time.Duration(0), false; ; {
		interval := b.term.Settings.Broker().BalancerInterval
		select {
		case <-time.After(interval):
		case <-b.wake:
			routine.Pause(ctx, min(max(wakeDelay, idlePerBusy*took), interval))
		case <-ctx.Done():
		}
		var asking []chan<- balancerAnswer
		for range len(b.questions) {
			asking = append(asking, <-b.questions)
		}
		var answer balancerAnswer
		answer.err = routine.Contain(func() (err error) {
			answer.status, took, err = b.look(ctx)
			return err
		})
		if ctx.Err() != nil {
			return
		}
		if answer.err != nil && !failed {
			b.term.Log.Warn("the balancer cannot look at the cluster, and no retirement is planned until it can", "error", answer.err)
		}
		failed = answer.err != nil
		for _, waiting := range asking {
			waiting <- answer
		}
	}
}

// look also returns how long the thinking took.
func (b *balancing) look(ctx context.Context) (status balancer.Status, took time.Duration, err error) {
	if err := b.recall(ctx); err != nil {
		return status, 0, err
	}
	cluster, err := b.term.survey(ctx)
	if err != nil {
		return status, 0, err
	}
	began, configured := time.Now(), b.term.Settings.Broker()
	verdict := b.balancer.Look(began, balancer.Settings{
		Interval: configured.BalancerInterval, Sustain: configured.BalancerSustain, DeadBroker: configured.BalancerDeadBroker, BytesPerSecond: configured.BalancerRate,
	}, cluster)
	took = time.Since(began)
	b.unsaved = b.unsaved || verdict.Changed
	err = errors.Join(b.carryOut(ctx, cluster, verdict), b.saveMemory(ctx))
	return b.balancer.StatusOf(began.UTC(), cluster, verdict), took, err
}

func (b *balancing) recall(ctx context.Context) error {
	if b.balancer != nil {
		return nil
	}
	node, err := b.term.session.LookUp(ctx, zkstore.BalancerMemoryPath)
	if err != nil {
		return err
	}
	memory, err := zkstore.DecodeBalancerMemory[balancer.Memory](node)
	if err != nil {
		return fmt.Errorf("%w; delete it, which forgets what operators have moved lately", err)
	}
	b.balancer = balancer.New(time.Now(), memory)
	return nil
}

func (b *balancing) saveMemory(ctx context.Context) error {
	if !b.unsaved {
		return nil
	}
	node, err := b.term.session.LookUp(ctx, zkstore.BalancerMemoryPath)
	if err == nil {
		err = b.term.session.CommitFenced(ctx, b.term.fence, []zkclient.Op{zkclient.Replace(zkstore.BalancerMemoryPath, node, zkstore.EncodeBalancerMemory(b.balancer.Memory))})
	}
	b.unsaved = err != nil
	return err
}

func (b *balancing) carryOut(ctx context.Context, cluster balancer.Cluster, verdict balancer.Verdict) error {
	holds := strings.Join(verdict.Holds, "; ")
	if verdict.State == balancer.Holding && b.state != balancer.Holding && (cluster.Wanted.Mode == intent.Heal || cluster.Wanted.Mode == intent.Full) {
		b.tell(ctx, events.Event{Kind: events.Balancer, Summary: "the balancer holds: " + events.Clip(holds)})
	}
	b.state = verdict.State
	for _, id := range verdict.Stop {
		if stopped, err := ask(ctx, b.term, onceCommitted, func(state *decide.State) (bool, error) { return state.StopJob(id), nil }); err != nil {
			return err
		} else if stopped {
			b.tell(ctx, events.Event{Kind: events.Balancer, Summary: fmt.Sprintf("the balancer stopped job %v: %s", id, events.Clip(cmp.Or(holds, "its mode is "+string(cluster.Wanted.Mode))))})
		}
	}
	for _, limits := range verdict.Limits {
		if err := b.setLimits(ctx, limits); err != nil {
			return err
		}
	}
	switch {
	case verdict.Retirement != nil:
		return b.start(ctx, cluster, verdict.Retirement)
	case verdict.Start:
		return b.start(ctx, cluster, verdict.Next)
	}
	return nil
}

// start takes the id after the last that the look saw. If an operator's job has taken that, the plan is out of date.
func (b *balancing) start(ctx context.Context, cluster balancer.Cluster, plan *balancer.Plan) error {
	id, now := cluster.LastJob+1, time.Now().UTC().Truncate(time.Second)
	spec := job.Spec{
		Revision: 1, Created: now, PlanName: rand.Text(), Automatic: &plan.Automatic, Elect: true,
		BytesPerSecond: plan.BytesPerSecond, MovesPerBrokerMax: plan.MovesPerBrokerMax, NamesLogDirs: plan.Moves.NamesLogDirs(),
	}
	if spec.NamesLogDirs {
		spec.LogDirBytesPerSecond = plan.BytesPerSecond
	}
	event := events.Event{Kind: events.Balancer, Summary: fmt.Sprintf("the balancer started job %v: %s", id, plan.Reason), Brokers: plan.Brokers, Changes: zkstore.ListedMoves(plan.Moves)}
	for _, broker := range cluster.Brokers {
		if slices.Contains(plan.Brokers, broker.ID) {
			spec.Author, event.Kind, event.Summary = broker.Actor, events.Job, fmt.Sprintf("started job %v: %s", id, plan.Reason)
		}
	}
	if err := b.term.session.StoreJob(ctx, id, spec, plan.Moves, b.term.fence.Check()); errors.Is(err, zkclient.ErrExists) {
		routine.Signal(b.wake)
		return nil
	} else if err != nil {
		return err
	}
	if spec.Balances() {
		b.balancer.Started(now, id, plan)
		b.unsaved = true
	}
	event.After = map[string]string{"moves": strconv.Itoa(len(plan.Moves)), "bytes_to_copy": strconv.FormatInt(plan.CopyBytes, 10), "throttle": strconv.FormatInt(plan.BytesPerSecond, 10)}
	b.tell(ctx, event)
	return nil
}

func (b *balancing) setLimits(ctx context.Context, limits balancer.Limits) error {
	event := events.Event{Kind: events.Job, Summary: fmt.Sprintf("changed the limits of job %v: %s", limits.Job, limits.Why)}
	err := b.term.session.UpdateJob(ctx, limits.Job, func(spec job.Spec) (job.Spec, error) {
		before := spec
		if spec = limits.Apply(spec); spec.Balances() {
			event.Kind = events.Balancer
		}
		event.Changed(zkstore.JobValues(before), zkstore.JobValues(spec))
		return spec, nil
	}, b.term.fence.Check())
	if err == nil {
		b.tell(ctx, event)
	}
	return zkclient.Ignore(err, zkclient.ErrNoNode)
}

func (b *balancing) tell(ctx context.Context, event events.Event) {
	b.term.Log.Info("acting without a request", "action", event.Summary)
	b.term.History.Record(ctx, event)
}
