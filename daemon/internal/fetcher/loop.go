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
	"klamm/daemon/internal/wire"
)

// backoffFirst is the first wait after a failure. Most pass within milliseconds, as when a
// follower hears of an election before the winner does. Waits double up to replica.fetch.backoff.ms.
const backoffFirst = 2 * time.Millisecond

// order starts following a partition or, with no partition, stops.
type order struct {
	id        meta.PartitionID
	partition *replica.Partition
	source    replica.Source
}

// loop fetches from one leader over one connection.
type loop struct {
	replicas *replica.Manager
	peers    *wire.Peers
	leader   meta.BrokerID
	log      *slog.Logger

	stop       context.CancelFunc
	partitions int // counted by the Pool, under its lock

	mu        sync.Mutex
	orders    map[meta.PartitionID]order
	interrupt context.CancelFunc // ends the current wait

	// The rest belongs to run.
	address  meta.Broker
	client   *wire.Client
	session  *session
	failures int
}

func newLoop(replicas *replica.Manager, peers *wire.Peers, leader meta.BrokerID, stop context.CancelFunc) *loop {
	return &loop{
		replicas: replicas,
		peers:    peers,
		leader:   leader,
		log:      replicas.Log.With("leader", leader),
		stop:     stop,
		orders:   map[meta.PartitionID]order{},
		session:  newSession(replicas),
	}
}

// post hands over orders. A new partition must not sit out a long poll, because
// its writes wait for this follower; hanging up is the only way to end one.
func (l *loop) post(orders []order) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, order := range orders {
		l.orders[order.id] = order
		if order.partition != nil && l.interrupt != nil {
			l.interrupt()
		}
	}
}

// takeOrders applies what was posted, and returns a context that later orders end.
func (l *loop) takeOrders(ctx, last context.Context) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, order := range l.orders {
		l.session.drop(id)
		if order.partition != nil {
			l.session.add(order.partition, order.source)
		}
	}
	clear(l.orders)
	if last == nil || last.Err() != nil {
		last, l.interrupt = context.WithCancel(ctx)
	}
	return last
}

func (l *loop) run(ctx context.Context) {
	defer func() {
		if l.client != nil {
			l.client.Close()
		}
	}()
	var untilOrders context.Context
	for ctx.Err() == nil {
		untilOrders = l.takeOrders(ctx, untilOrders)
		err := l.fetch(ctx, untilOrders)
		if err == nil {
			l.failures = 0
			continue
		}
		l.session.reset()
		if errors.Is(err, context.Canceled) {
			continue
		}
		wait, persistent := backoff(l.failures, l.replicas.Settings.Broker().ReplicaFetchBackoff)
		if l.failures++; persistent {
			l.log.Warn("cannot fetch from a leader; still trying", "error", err)
		}
		sleep(untilOrders, wait)
	}
}

func (l *loop) fetch(ctx, untilOrders context.Context) error {
	if !l.locateLeader(untilOrders) {
		return context.Canceled
	}
	request, idleFor := l.session.request(time.Now())
	if request == nil {
		sleep(untilOrders, idleFor)
		return nil
	}
	if request.MaxWaitMillis > 0 {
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
		if l.client != nil {
			l.client.Close()
		}
		l.address, l.client = leader, l.peers.Client(leader)
	}
	return found
}

// backoff returns the wait after so many earlier failures, and whether it is the first at the limit.
func backoff(failures int, limit time.Duration) (wait time.Duration, firstAtLimit bool) {
	limit = max(limit, backoffFirst)
	wait = backoffFirst << min(failures, 30)
	return min(wait, limit), wait >= limit && wait/2 < limit
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
