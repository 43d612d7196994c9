package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	// tasksMax bounds the queue of requests, and so how many share one commit.
	tasksMax = 1024
	// failuresMax is how many times in a row a term may fail before another broker gets to try.
	failuresMax    = 5
	failureBackoff = 100 * time.Millisecond
	// settingsCheckInterval is how soon a change of the cluster's default for unclean elections is acted on, and the length of a tick.
	settingsCheckInterval = time.Second
	// znodeBytesMax leaves room within ZooKeeper's limit for the rest of the request.
	znodeBytesMax = 990_000
)

// term is one period as controller. One goroutine owns all but its first few
// fields, and nothing of it outlives the resignation.
type term struct {
	Options
	session *zkstore.Session
	fence   zkstore.Fence
	tasks   chan task
	cancel  context.CancelFunc
	ended   chan struct{}

	balancing *balancing
	keeping   *keeping

	state      *decide.State
	watcher    *zkclient.Watcher
	dirty      map[string]bool // paths to read again
	topicNames map[string]bool // the topic znodes being watched, unreadable ones too
	jobs       map[job.ID]bool // those that the state knows; nil until they are first read
	consumed   []zkclient.Op   // removes the requests that the next commit answers
	senders    map[meta.BrokerID]*sender
	elrStates  map[meta.TopicID]map[int32]bool // the znodes that exist under /klamm/successions
	deletions  deletionRecords
	failures   int
}

// task is a request's turn with the state.
type task struct {
	run           func(*decide.State)
	awaitDelivery bool
	outcome       chan outcome // one slot; nil if nobody waits
}

type outcome struct {
	err        error
	deliveries []<-chan struct{}
}

func startTerm(ctx context.Context, options Options, session *zkstore.Session, fence zkstore.Fence) *term {
	ctx, cancel := context.WithCancel(ctx)
	options.Log = options.Log.With("controllerEpoch", fence.Epoch)
	t := &term{
		Options: options, session: session, fence: fence,
		tasks: make(chan task, tasksMax), cancel: cancel, ended: make(chan struct{}),
		watcher: session.NewWatcher(), senders: map[meta.BrokerID]*sender{},
	}
	t.balancing, t.keeping = newBalancing(t), newKeeping(t)
	go t.run(ctx)
	return t
}

// run serves until the term is over. A write that meets someone else's leaves
// the state in doubt, so it is loaded again; that needs no new epoch.
func (t *term) run(ctx context.Context) {
	defer close(t.ended)
	defer t.watcher.Close()
	defer t.keepSenders(ctx, nil)
	var beside sync.WaitGroup
	defer beside.Wait()
	defer t.cancel()
	beside.Go(func() { t.balancing.run(ctx) })
	beside.Go(func() { t.keeping.run(ctx) })
	for {
		err := routine.Contain(func() error { return t.serve(ctx) })
		if ctx.Err() != nil || errors.Is(err, zkclient.ErrExpired) {
			return
		}
		if t.failures++; errors.Is(err, zkstore.ErrFenced) || errors.Is(err, routine.ErrInternal) || t.failures >= failuresMax {
			t.Log.Error("cannot go on as controller", "error", err)
			return
		}
		t.Log.Warn("ZooKeeper does not hold what the controller expected; reading it again", "error", err)
		if !routine.Pause(ctx, time.Duration(t.failures-1)*failureBackoff) {
			return
		}
	}
}

func (t *term) serve(ctx context.Context) error {
	if err := t.load(ctx); err != nil {
		return err
	}
	settings := t.Settings.Broker()
	var rebalance <-chan time.Time
	if settings.AutoLeaderRebalance && settings.LeaderImbalanceCheckInterval > 0 {
		rebalance = time.Tick(settings.LeaderImbalanceCheckInterval)
	}
	checkSettings := time.Tick(settingsCheckInterval)
	uncleanByDefault := settings.TopicDefaults.UncleanElection

	for {
		var tasks []task
		if len(t.dirty) == 0 {
			select {
			case <-t.watcher.Changed():
			case first := <-t.tasks:
				tasks = append(tasks, first)
			case <-rebalance:
				tasks = append(tasks, task{run: func(s *decide.State) { s.Rebalance(t.Settings.Broker().LeaderImbalancePercent) }})
			case <-checkSettings:
				tasks = append(tasks, task{run: (*decide.State).Tick})
				before := uncleanByDefault
				if uncleanByDefault = t.Settings.Broker().TopicDefaults.UncleanElection; uncleanByDefault && !before {
					t.checkUnclean(t.state.UncleanCandidates())
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		for range len(t.tasks) {
			tasks = append(tasks, <-t.tasks)
		}
		if err := t.turn(ctx, tasks); err != nil {
			return err
		}
		t.failures = 0
	}
}

// turn catches up with ZooKeeper, runs the tasks, commits all that was decided at once, and answers.
func (t *term) turn(ctx context.Context, tasks []task) error {
	err := t.observe(ctx)
	if err == nil {
		for _, task := range tasks {
			task.run(t.state)
		}
		err = t.carryOut(ctx)
	}
	for _, task := range tasks {
		if task.outcome == nil {
			continue
		}
		result := outcome{err: err}
		if err == nil && task.awaitDelivery {
			for _, sender := range t.senders {
				if caughtUp := sender.backlog.caughtUp(); caughtUp != nil {
					result.deliveries = append(result.deliveries, caughtUp)
				}
			}
		}
		task.outcome <- result
	}
	return err
}

func (t *term) carryOut(ctx context.Context) error {
	decision := t.state.Take()
	steps, overflowed := inSteps(decision, stepWritesMax), map[meta.BrokerID]bool{}
	for i, step := range steps {
		var consumed []zkclient.Op
		if i == len(steps)-1 {
			consumed, t.consumed = t.consumed, nil
		}
		if err := t.commit(ctx, step.writes, consumed); err != nil {
			return err
		}
		t.keepSenders(ctx, t.state.Brokers())
		t.send(step.messages, overflowed)
	}
	t.sendWholeState(overflowed)
	logDecision(ctx, t.Log, decision)
	t.Elections.count(decision)
	t.record(decision)
	t.checkUnclean(decision.UncleanCandidates)
	if decision.WakeBalancer {
		routine.Signal(t.balancing.wake)
	}
	return nil
}

// load reads the whole cluster and tells every broker about it.
func (t *term) load(ctx context.Context) error {
	started := time.Now()
	t.topicNames, t.jobs, t.consumed = map[string]bool{}, nil, nil
	t.dirty = map[string]bool{zkstore.ReassignPath: true, zkstore.PreferredElectionPath: true, zkstore.ISRChangesPath: true, zkstore.LogDirEventsPath: true, zkstore.JobsPath: true}
	if err := t.session.EnsureFeatures(ctx, t.fence); err != nil {
		return err
	}
	snapshot, err := t.readSnapshot(ctx)
	if err != nil {
		return err
	}
	if settings := t.Settings.Broker(); t.state == nil {
		t.state = decide.Load(decide.Policy{
			Self:              t.Self,
			Epoch:             t.fence.Epoch,
			DeleteTopics:      settings.DeleteTopics,
			TrackRecovery:     settings.InterBrokerProtocol >= config.Kafka32,
			FetchesNameEpochs: settings.InterBrokerProtocol >= config.Kafka35,
			TopicBytesMax:     znodeBytesMax,
			MinISR:            func(topic string) int { return t.Settings.Topic(topic).MinISR },
			EndedJobsKept:     endedJobsKept,
		}, snapshot)
	} else {
		t.state = t.state.Reload(snapshot)
	}
	if err := t.carryOut(ctx); err != nil {
		return err
	}
	t.checkHistory(snapshot)
	t.Log.Info("controller is in charge", "brokers", len(snapshot.Brokers), "topics", len(snapshot.Topics), "took", time.Since(started).Round(time.Millisecond))
	return nil
}
