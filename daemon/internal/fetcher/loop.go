package fetcher

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

// backoffFirst is the first wait after a failure. Most failures pass within milliseconds,
// as when a follower hears of an election before the winner does.
const backoffFirst = 2 * time.Millisecond

// Ending a long poll costs the session, and opening another names every partition. Orders come in bursts,
// so for shortPollPeriod after one, polls last only shortPollWait and are left to end by themselves.
const (
	shortPollPeriod        = time.Second
	shortPollWait          = 10 * time.Millisecond
	reopenTimePerPartition = 15 * time.Microsecond // of both brokers together
)

// order starts following a partition or, with no partition, stops.
type order struct {
	id        meta.PartitionID
	partition *replica.Partition
	source    replica.Source
}

// leaderClient is a wire.Client, or a test's stand-in.
type leaderClient interface {
	Connect(context.Context) error
	Request(context.Context, kmsg.Request) (kmsg.Response, error)
	RequestUpTo(ctx context.Context, request kmsg.Request, versionMax int16) (kmsg.Response, error)
	Close()
}

// loop fetches from one leader over one connection.
type loop struct {
	replicas *replica.Manager
	peers    *wire.Peers
	leader   meta.BrokerID
	log      *slog.Logger

	stop       context.CancelFunc
	partitions int // counted by the Pool, under its lock

	mu           sync.Mutex
	orders       meta.PartitionMap[order]
	interrupt    context.CancelFunc // ends the current wait
	interruption *time.Timer        // calls it; nil unless a new partition is among the orders

	// The rest belongs to run.
	address         meta.Broker
	client          leaderClient
	session         *session
	failures        int
	shortPollsUntil time.Time
	startsDue       time.Time // when listLeaderStarts next asks
}

func newLoop(replicas *replica.Manager, peers *wire.Peers, leader meta.BrokerID, stop context.CancelFunc) *loop {
	return &loop{
		replicas: replicas,
		peers:    peers,
		leader:   leader,
		log:      replicas.Log.With("leader", leader),
		stop:     stop,
		session:  newSession(replicas),
	}
}

// post hands over orders. A new partition must not sit out a long poll, because its writes wait for this follower, and
// hanging up is the only way to end one. But the poll gets as long to end by itself as a new session would take.
func (l *loop) post(orders []order) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, order := range orders {
		l.orders.Set(order.id, order)
		if order.partition != nil && l.interrupt != nil && l.interruption == nil {
			l.interruption = time.AfterFunc(time.Duration(l.partitions)*reopenTimePerPartition, l.interrupt)
		}
	}
}

// takeOrders applies what was posted, and returns a context that later orders end.
func (l *loop) takeOrders(ctx, last context.Context) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.interruption != nil && !l.interruption.Stop() {
		l.interrupt() // now, so that it cannot end the next wait
	}
	l.interruption = nil
	if l.orders.Len() > 0 {
		for _, order := range l.orders.Sorted() { // so that a request names each topic once
			l.applyOrder(order)
		}
		l.orders = meta.PartitionMap[order]{} // a map never shrinks
	}
	if last == nil || last.Err() != nil {
		last, l.interrupt = context.WithCancel(ctx)
	}
	return last
}

func (l *loop) applyOrder(order order) {
	if order.partition == nil {
		l.session.drop(order.id)
		return
	}
	l.session.follow(order.partition, order.source)
	l.shortPollsUntil = time.Now().Add(shortPollPeriod)
}

func (l *loop) run(ctx context.Context) {
	defer l.hangUp()
	var untilOrders context.Context
	for ctx.Err() == nil {
		untilOrders = l.takeOrders(ctx, untilOrders)
		err := routine.Contain(func() error { return l.fetch(ctx, untilOrders) })
		if err == nil {
			l.failures = 0
			continue
		}
		if errors.Is(err, routine.ErrInternal) {
			l.hangUp()
			l.session = l.session.anew()
		}
		l.session.reset()
		if errors.Is(err, context.Canceled) {
			continue
		}
		if l.backoff().JustPeaked(l.failures) || l.failures == 0 && errors.Is(err, routine.ErrInternal) {
			l.log.Warn("cannot fetch from a leader; still trying", "error", err)
		}
		l.backoff().Wait(untilOrders, l.failures)
		l.failures++
	}
}

func (l *loop) fetch(ctx, untilOrders context.Context) error {
	if !l.locateLeader(untilOrders) {
		return context.Canceled
	}
	// A request may name every partition, which is too much work for each try at a leader that is down.
	if err := l.client.Connect(ctx); err != nil {
		return err
	}
	now := time.Now()
	if err := l.listLeaderStarts(untilOrders, now); err != nil {
		return err
	}
	request, idleFor := l.session.request(now)
	if request == nil {
		routine.Pause(untilOrders, idleFor)
		return nil
	}
	if now.Before(l.shortPollsUntil) && request.SessionEpoch > 0 {
		request.MaxWaitMillis = min(request.MaxWaitMillis, int32(shortPollWait.Milliseconds()))
	} else if request.MaxWaitMillis > 0 {
		ctx = untilOrders // never twice in a row, since the request that follows a reset does not wait
	}
	answer, err := l.client.RequestUpTo(ctx, request, l.session.versionMax())
	if err != nil {
		return err
	}
	response := answer.(*kmsg.FetchResponse)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	l.session.advance(response.SessionID)
	return l.apply(untilOrders, response)
}

// locateLeader waits until the leader is known to be alive, and notices when it has moved.
func (l *loop) locateLeader(ctx context.Context) bool {
	var leader meta.Broker
	_, found := l.replicas.View.Await(ctx, func(cluster *meta.Cluster) (alive bool) {
		leader, alive = cluster.Broker(l.leader)
		return alive
	})
	if found && (l.client == nil || !leader.SameAddresses(l.address)) {
		l.hangUp()
		l.address, l.client = leader, l.peers.Client(leader)
	}
	return found
}

func (l *loop) hangUp() {
	if l.client != nil {
		l.client.Close()
	}
}

func (l *loop) backoff() routine.Backoff {
	return routine.Backoff{First: backoffFirst, Max: l.replicas.Settings.Broker().ReplicaFetchBackoff}
}
