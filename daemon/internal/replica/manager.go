// Package replica gives logs their roles, as Kafka's ReplicaManager and Partition do. A leader takes writes, tracks its
// followers, proposes ISR changes (isr.go) and moves the high watermark (leader.go). A follower copies and truncates
// (follow.go).
//
// Invariants:
//   - The high watermark passes only what every replica that could be elected holds. That includes both sides of an ISR
//     change that the controller has yet to answer (KIP-497).
//   - It stands still while the ISR is below min ISR, so the eligible leader replicas hold all that is committed
//     (KIP-966).
//   - Nothing is appended under a leader epoch that has ended here.
//   - A follower truncates only to where the leader epochs show that the logs diverge (KIP-101, KIP-595).
//
// A partition has no goroutine. Lock order: Manager.applying or Manager.checkingISRs, then Partition.appending, then
// Partition.mu. Every other lock is taken last, or alone.
package replica

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage"
)

// throttleBurst is how much of a replication throttle's allowance (KIP-73) may be spent at once.
const throttleBurst = 250 * time.Millisecond

// Options is what a Manager is made of.
type Options struct {
	Self       meta.BrokerID
	Store      *storage.Store
	Settings   *config.Live
	View       *meta.MetadataCache
	Controller Controller
	Load       *load.Meter // may be nil
	Log        *slog.Logger
}

// Manager holds the partitions that the controller has given this broker.
type Manager struct {
	Options

	// FollowerThrottle paces the copying that this broker asks of others.
	FollowerThrottle *routine.TokenBucket
	leaderThrottle   *routine.TokenBucket
	alterPartitions  *alterPartitionManager
	brokerEpoch      atomic.Int64
	alive            func(meta.BrokerID) bool // by View; one value that all logs share
	lackedLogs       atomic.Bool              // outlasts Store.MayLackLogs

	changesBusy, changesDone atomic.Int64 // so that one that hangs is noticed
	applying                 sync.Mutex   // one of the controller's requests at a time
	mu                       sync.RWMutex
	partitions               meta.PartitionMap[*Partition]
	// assigned is the partitions that the controller has named and not taken away since, each with
	// the fault that its last role met, if any. One may have no log, and so no place in partitions.
	assigned meta.PartitionMap[*FaultError]
	recopies map[meta.PartitionID]int // how often a failed log has been replaced
	absent   map[string]bool          // topics whose logs may be on a disk that was not mounted at the start

	checkingISRs sync.Mutex // one CheckISRs at a time, so that each sees all that is due
	toCheckMu    sync.Mutex
	toCheck      []*Partition // those for the next CheckISRs
}

// NewManager starts with no partitions: a log on disk is not served until the controller names it.
func NewManager(options Options) *Manager {
	m := &Manager{
		Options:          options,
		FollowerThrottle: routine.NewTokenBucket(func() float64 { return float64(options.Settings.Broker().FollowerThrottledRate) }, throttleBurst),
		leaderThrottle:   routine.NewTokenBucket(func() float64 { return float64(options.Settings.Broker().LeaderThrottledRate) }, throttleBurst),
		recopies:         map[meta.PartitionID]int{},
		absent:           map[string]bool{},
	}
	m.alive = func(id meta.BrokerID) bool {
		_, alive := m.View.Cluster().Broker(id)
		return alive
	}
	m.alterPartitions = newAlterPartitionManager(m)
	m.SetBrokerEpoch(meta.NoBrokerEpoch)
	return m
}

// BrokerEpoch is the epoch of this broker's latest registration.
func (m *Manager) BrokerEpoch() meta.BrokerEpoch { return meta.BrokerEpoch(m.brokerEpoch.Load()) }

// SetBrokerEpoch records a new registration.
func (m *Manager) SetBrokerEpoch(epoch meta.BrokerEpoch) { m.brokerEpoch.Store(int64(epoch)) }

// Partition finds a hosted partition, or gives the code that sends a client to look elsewhere.
func (m *Manager) Partition(id meta.PartitionID) (*Partition, error) {
	if partition := m.hosted(id); partition != nil {
		return partition, nil
	}
	if _, exists := m.View.Cluster().Partition(id); exists {
		return nil, kerr.NotLeaderForPartition
	}
	return nil, kerr.UnknownTopicOrPartition
}

func (m *Manager) hosted(id meta.PartitionID) *Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.partitions.Get(id)
}

func (m *Manager) all() []*Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.partitions.Sorted()
}

// Run keeps the ISRs of led partitions true until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	duties, ctx := routine.NewGroupContext(ctx, routine.Unlimited)
	duties.Go(func() error {
		m.alterPartitions.run(ctx)
		return nil
	})
	duties.Go(func() error {
		for routine.Pause(ctx, min(max(m.Settings.Broker().ReplicaLagTimeMax/4, time.Millisecond), time.Second)) {
			m.CheckISRs()
		}
		return nil
	})
	_ = duties.Wait() // Neither can fail.
}
