package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

// Target names a partition as a Fetch does: by topic name in old versions, by topic id in new ones.
type Target struct {
	Partition meta.PartitionID
	TopicID   meta.TopicID
}

// Position is where a reader stands in one partition.
type Position struct {
	FetchPosition
	BytesMax int
}

// FetchParams is the conditions of one fetch.
type FetchParams struct {
	BytesMin, BytesMax int
	WaitMax            time.Duration
	BrokerEpoch        meta.BrokerEpoch   // of a follower
	Full               bool               // answer for every partition, not only those with news
	NoRecords          bool               // the reader is over its quota
	NoZstd             bool               // the reader is too old for it
	StableOnly         bool               // a consumer with isolation.level=read_committed
	AnyReplica         bool               // a consumer that a follower may serve
	Rack               string             // a consumer's client.rack
	Authorize          func(Target) error // unless nil, refuses what the reader may not see
}

// Reader is a consumer's or follower's place in any number of partitions.
// Partitions tell it when they change, so a fetch costs nothing for the idle
// ones. One goroutine uses it at a time.
type Reader struct {
	manager  *Manager
	follower meta.BrokerID // NoBroker for a consumer
	cursors  map[Target]*cursor
	queue    []*cursor // those that may have news, the longest unserved first
	served   []*cursor // kept for its capacity

	wake  chan struct{}
	mu    sync.Mutex
	dirty []*cursor
}

// NewReader returns a Reader for the given follower, or for a consumer if that is NoBroker. It must be closed.
func (m *Manager) NewReader(follower meta.BrokerID) *Reader {
	return &Reader{manager: m, follower: follower, cursors: map[Target]*cursor{}, wake: make(chan struct{}, 1)}
}

// Size counts the reader's partitions.
func (r *Reader) Size() int { return len(r.cursors) }

// Seek adds a partition or moves within it.
func (r *Reader) Seek(target Target, position Position) {
	c := r.cursors[target]
	if c == nil {
		c = &cursor{reader: r, target: target, reported: bounds{meta.NoOffset, meta.NoOffset, meta.NoOffset}}
		r.cursors[target] = c
	}
	c.position = position
	r.enqueue(c)
}

// Forget removes a partition.
func (r *Reader) Forget(target Target) {
	if c := r.cursors[target]; c != nil {
		c.detach()
		c.forgotten = true
		delete(r.cursors, target)
	}
}

// Close removes every partition.
func (r *Reader) Close() {
	for target := range r.cursors {
		r.Forget(target)
	}
}

// Fetch waits until there is enough to send, or an error, or no more time.
func (r *Reader) Fetch(ctx context.Context, params FetchParams) []wire.FetchedPartition {
	now := time.Now()
	deadline := now.Add(params.WaitMax)
	var timer *time.Timer
	var found readPass
	for first := true; ; first = false {
		found = r.readAll(params, now, first, found.results)
		if found.urgent || found.bytes >= params.BytesMin || !now.Before(deadline) || len(r.cursors) == 0 || ctx.Err() != nil {
			return r.answer(params, now, found.results)
		}
		wait := deadline.Sub(now)
		if found.throttledFor > 0 {
			wait = min(wait, found.throttledFor)
		}
		if timer == nil {
			timer = time.NewTimer(wait)
			defer timer.Stop()
		} else {
			timer.Reset(wait)
		}
		select {
		case <-r.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
		now = time.Now()
	}
}

// readPass is one look at every partition that may have news.
type readPass struct {
	FetchParams
	now   time.Time
	first bool // only then do positions prove what a follower holds now

	results        []wire.FetchedPartition // one for each cursor of the queue
	bytes          int
	throttledBytes int
	urgent         bool
	throttledFor   time.Duration
}

// readAll overwrites the results of an earlier pass.
func (r *Reader) readAll(params FetchParams, now time.Time, first bool, results []wire.FetchedPartition) readPass {
	r.mu.Lock()
	for _, c := range r.dirty {
		c.dirty = false
		r.enqueue(c)
	}
	clear(r.dirty)
	r.dirty = r.dirty[:0]
	select {
	case <-r.wake:
	default:
	}
	r.mu.Unlock()

	r.queue = slices.DeleteFunc(r.queue, func(c *cursor) bool { return c.forgotten })
	s := readPass{FetchParams: params, now: now, first: first, results: slices.Grow(results[:0], len(r.queue))[:len(r.queue)]}
	for i, c := range r.queue {
		c.read(&s, &s.results[i])
	}
	return s
}

func (r *Reader) enqueue(c *cursor) {
	if !c.queued {
		c.queued = true
		r.queue = append(r.queue, c)
	}
}

// markDirty tells the reader that a cursor's partition has changed.
func (r *Reader) markDirty(c *cursor, wake bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.dirty {
		c.dirty = true
		r.dirty = append(r.dirty, c)
	}
	if wake {
		routine.Signal(r.wake)
	}
}

// answer reports the last pass, and sends those it serves to the back of the queue so that none starves.
func (r *Reader) answer(params FetchParams, now time.Time, results []wire.FetchedPartition) []wire.FetchedPartition {
	news, unserved := results[:0], r.queue[:0]
	for _, c := range r.queue {
		result := c.result
		current := bounds{result.StartOffset, result.LastStableOffset, result.HighWatermark}
		if params.Full || result.Records.Length > 0 || result.ErrorCode != 0 || result.Diverged != nil || result.ReadFrom != nil || current != c.reported {
			news = append(news, *result)
			c.reported = current
		}
		switch {
		case result.Records.Length > 0:
			r.served = append(r.served, c)
			if c.partition != nil { // A read that failed has let go of it.
				c.countServed()
			}
			if c.throttled {
				r.manager.leaderThrottle.Spend(now, result.Records.Length)
			}
		case c.caughtUp:
			c.queued = false
		default:
			unserved = append(unserved, c)
		}
		c.result = nil
	}
	r.queue = append(r.queue[:len(unserved)], r.served...)
	r.served = r.served[:0]
	return news
}
