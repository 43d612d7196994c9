package meta

import (
	"context"
	"sync/atomic"
)

// MetadataCache holds a broker's current Cluster. Reading it takes no lock.
type MetadataCache struct{ current atomic.Pointer[snapshot] }

type snapshot struct {
	cluster    *Cluster
	superseded chan struct{}
}

// NewMetadataCache starts with no brokers and no controller.
func NewMetadataCache() *MetadataCache {
	view := &MetadataCache{}
	view.current.Store(&snapshot{&Cluster{Controller: NoBroker}, make(chan struct{})})
	return view
}

// Cluster returns the latest snapshot.
func (v *MetadataCache) Cluster() *Cluster { return v.current.Load().cluster }

// Publish replaces the snapshot.
func (v *MetadataCache) Publish(cluster *Cluster) {
	close(v.current.Swap(&snapshot{cluster, make(chan struct{})}).superseded)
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
