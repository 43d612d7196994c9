// Package fetcher keeps followers copying their leaders, as Kafka's ReplicaFetcherThread does. Connections and
// goroutines grow with the number of brokers, not of partitions.
//
// A loop may be late to hear of a new role. That is safe, because package replica drops an answer unless the leader
// epoch and the log end offset are still those that were asked with.
//
// Lock order: Pool.mu, then loop.mu or a partition's. None is held across a request.
package fetcher

import (
	"context"
	"hash/maphash"
	"sync"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/wire"
)

// Pool runs num.replica.fetchers loops for each broker that leads a partition followed here.
type Pool struct {
	replicas *replica.Manager
	peers    *wire.Peers
	seed     maphash.Seed
	running  sync.WaitGroup

	mu       sync.Mutex
	loops    map[fetcherKey]*loop
	routes   meta.PartitionMap[routing]
	draining bool
}

// fetcherKey names a loop.
type fetcherKey struct {
	leader meta.BrokerID
	lane   uint64
}

// routing is what a loop was last told of a partition.
type routing struct {
	fetcherKey
	partition *replica.Partition
	epoch     meta.LeaderEpoch
}

// NewPool returns a pool that must be closed.
func NewPool(replicas *replica.Manager, peers *wire.Peers) *Pool {
	return &Pool{
		replicas: replicas,
		peers:    peers,
		seed:     maphash.MakeSeed(),
		loops:    map[fetcherKey]*loop{},
	}
}

// Update makes the loops match the roles that these partitions now have.
// It need not be prompt to be safe: a partition drops answers from a leader it no longer follows.
func (p *Pool) Update(outcomes []replica.Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.update(outcomes)
}

// FollowSettings spreads the partitions over the loops anew whenever num.replica.fetchers changes, until ctx ends.
func (p *Pool) FollowSettings(ctx context.Context) {
	for settings, lanes := p.replicas.Settings, 0; ; {
		changed := settings.BrokerChanged()
		if wanted := settings.Broker().ReplicaFetchers; wanted != lanes {
			lanes = wanted
			p.respread()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (p *Pool) respread() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.draining {
		return // a partition that changed its loop would not be followed again
	}
	var followed []replica.Outcome
	for _, route := range p.routes.All() {
		followed = append(followed, replica.Outcome{Partition: route.partition})
	}
	p.update(followed)
}

func (p *Pool) update(outcomes []replica.Outcome) {
	orders := map[fetcherKey][]order{}
	for _, outcome := range outcomes {
		if outcome.Partition == nil {
			continue
		}
		id := outcome.Partition.ID()
		source, following := outcome.Partition.Source()
		lane := maphash.Comparable(p.seed, id) % uint64(p.replicas.Settings.Broker().ReplicaFetchers)
		next := routing{fetcherKey{source.Leader, lane}, outcome.Partition, source.Epoch}
		last, routed := p.routes.Lookup(id)
		if following && last == next {
			continue
		}
		if routed {
			p.routes.Delete(id)
			p.loops[last.fetcherKey].partitions--
			orders[last.fetcherKey] = append(orders[last.fetcherKey], order{id: id})
		}
		if following && !p.draining {
			p.routes.Set(id, next)
			p.loop(next.fetcherKey).partitions++
			orders[next.fetcherKey] = append(orders[next.fetcherKey], order{id, outcome.Partition, source})
		}
	}
	for route, orders := range orders {
		if loop := p.loops[route]; loop.partitions > 0 {
			loop.post(orders)
		} else {
			loop.stop()
			delete(p.loops, route)
		}
	}
}

func (p *Pool) loop(to fetcherKey) *loop {
	if p.loops[to] == nil {
		ctx, stop := context.WithCancel(context.Background())
		started := newLoop(p.replicas, p.peers, to.leader, stop)
		p.loops[to] = started
		p.running.Go(func() { started.run(ctx) })
	}
	return p.loops[to]
}

// Drain stops following each partition at its next change of epoch. A broker that is
// shutting down must not look to the new leaders like a follower worth waiting for.
func (p *Pool) Drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draining = true
}

// Close stops every loop and waits for them.
func (p *Pool) Close() {
	p.mu.Lock()
	p.draining = true
	for _, loop := range p.loops {
		loop.stop()
	}
	p.mu.Unlock()
	p.running.Wait()
}
