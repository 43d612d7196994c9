package meta

import (
	"context"
	"sync"
	"sync/atomic"
)

// MetadataCache holds a broker's current Cluster. Reading it takes no lock.
type MetadataCache struct {
	current atomic.Pointer[snapshot]

	mu       sync.Mutex
	watchers map[*watcher]struct{}
}

type watcher struct {
	condition func(*Cluster) bool
	cancel    context.CancelFunc
}

type snapshot struct {
	cluster    *Cluster
	superseded chan struct{}
}

// NewMetadataCache starts with no brokers and no controller.
func NewMetadataCache() *MetadataCache {
	view := &MetadataCache{watchers: map[*watcher]struct{}{}}
	view.current.Store(&snapshot{&Cluster{Controller: NoBroker}, make(chan struct{})})
	return view
}

// Cluster returns the latest snapshot.
func (v *MetadataCache) Cluster() *Cluster { return v.current.Load().cluster }

// Publish replaces the snapshot.
func (v *MetadataCache) Publish(cluster *Cluster) {
	close(v.current.Swap(&snapshot{cluster, make(chan struct{})}).superseded)
	v.mu.Lock()
	defer v.mu.Unlock()
	for w := range v.watchers {
		if w.condition(cluster) {
			w.cancel()
		}
	}
}

// Until returns a context that also ends with the first snapshot that satisfies the condition, which must be quick.
func (v *MetadataCache) Until(ctx context.Context, condition func(*Cluster) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	w := &watcher{condition, cancel}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.watchers[w] = struct{}{}; condition(v.Cluster()) {
		cancel()
	}
	return ctx, func() {
		cancel()
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.watchers, w)
	}
}

// Await returns the first snapshot that satisfies the condition, or the latest one and false once ctx ends.
func (v *MetadataCache) Await(ctx context.Context, condition func(*Cluster) bool) (*Cluster, bool) {
	for {
		current := v.current.Load()
		if condition(current.cluster) {
			return current.cluster, true
		}
		select {
		case <-current.superseded:
		case <-ctx.Done():
			return current.cluster, false
		}
	}
}
