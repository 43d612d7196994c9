package coordinator

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/replica"
)

const topicWaitMax = 5 * time.Second

// Options is what a Runtime is made of.
type Options struct {
	Topic           string
	Codec           record.Codec
	LoadBufferBytes int
	CommitTimeout   time.Duration // how long Do waits for its turn and for replication
	View            *meta.MetadataCache
	Log             *slog.Logger
}

// Runtime keeps a machine for each partition of one topic that this broker leads.
type Runtime[M Machine] struct {
	options    Options
	newMachine func(Host) M
	running    sync.WaitGroup

	mu     sync.RWMutex
	shards map[int32]*shard[M]
}

// New returns a Runtime that must be closed.
func New[M Machine](options Options, newMachine func(Host) M) *Runtime[M] {
	return &Runtime[M]{options: options, newMachine: newMachine, shards: map[int32]*shard[M]{}}
}

// Update starts and stops machines after the controller has changed partitions' roles. It does not block.
func (r *Runtime[M]) Update(outcomes []replica.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, outcome := range outcomes {
		if outcome.Partition == nil || outcome.Partition.ID().Topic != r.options.Topic {
			continue
		}
		index := outcome.Partition.ID().Index
		leaderLog, leads := outcome.Partition.Lead()
		if current := r.shards[index]; current != nil {
			if leads && current.leaderLog == leaderLog {
				continue
			}
			current.stop()
			delete(r.shards, index)
		}
		if leads {
			ctx, stop := context.WithCancel(context.Background())
			s := newShard(r, index, leaderLog, stop)
			r.shards[index] = s
			r.running.Go(func() { s.run(ctx) })
		}
	}
}

// Close stops every machine, once there can be no further Update.
func (r *Runtime[M]) Close() {
	for _, s := range r.led() {
		s.stop()
	}
	r.running.Wait()
}

// PartitionOf finds the partition that holds a key. While the topic is unknown it
// returns -1, for which every request fails with NOT_COORDINATOR.
func (r *Runtime[M]) PartitionOf(key string) int32 {
	if partition, found := Locate(r.options.View.Cluster(), r.options.Topic, key); found {
		return partition.Index
	}
	return -1
}

// AwaitPartitionOf is PartitionOf for a client's request. The broker that sent the client here may have heard
// of a new topic first, while this one is still creating its logs; some clients take NOT_COORDINATOR for final.
func (r *Runtime[M]) AwaitPartitionOf(ctx context.Context, key string) int32 {
	if partition := r.PartitionOf(key); partition >= 0 {
		return partition
	}
	ctx, cancel := context.WithTimeout(ctx, topicWaitMax)
	defer cancel()
	r.options.View.Await(ctx, func(cluster *meta.Cluster) bool { return cluster.Topic(r.options.Topic) != nil })
	return r.PartitionOf(key)
}

func (r *Runtime[M]) shard(partition int32) (*shard[M], error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := r.shards[partition]; s != nil {
		return s, nil
	}
	return nil, kerr.NotCoordinator
}

func (r *Runtime[M]) led() []*shard[M] {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.shards), func(a, b *shard[M]) int { return int(a.index - b.index) })
}
