package replica

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
)

// ToHighWatermark asks DeleteRecords for all that is committed.
const ToHighWatermark meta.Offset = -1

// livenessInterval is how soon a wait for followers notices that one of them has died.
const livenessInterval = 250 * time.Millisecond

// StartOffset is the first offset that this replica serves.
func (p *Partition) StartOffset() meta.Offset { return p.log.LogStartOffset() }

// SyncStartOffsets makes the partitions' start offsets durable. It returns an error, or nil, for each.
func (m *Manager) SyncStartOffsets(partitions []*Partition) []error {
	logs := meta.Map(partitions, func(p *Partition) *storage.Log { return p.log })
	return m.Store.SyncStartOffsets(logs)
}

// DeleteRecords has the leader's log start at the offset, unless it starts later. The followers learn
// of it as they fetch. It returns the offset, with ToHighWatermark resolved.
func (p *Partition) DeleteRecords(before meta.Offset) (meta.Offset, error) {
	p.appending.Lock()
	defer p.appending.Unlock()
	p.mu.Lock()
	err := p.checkLeads(meta.NoLeaderEpoch)
	p.mu.Unlock()
	if before == ToHighWatermark {
		before = p.log.HighWatermark()
	}
	switch {
	case err != nil:
	case !p.settings().Delete:
		err = meta.Refuse(kerr.PolicyViolation, "The cleanup.policy of %s does not include delete.", p.ID().Topic)
	case before < 0:
		err = meta.Refuse(kerr.OffsetOutOfRange, "%s cannot start at the negative offset %d.", p.ID(), before)
	default:
		err = p.log.AdvanceStartOffset(before)
	}
	if err != nil {
		return meta.NoOffset, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.markCursorsDirty(wakeAll)
	return before, nil
}

// AwaitStart waits until no live replica starts before the offset, and returns the earliest start among them.
func (p *Partition) AwaitStart(ctx context.Context, offset meta.Offset, deadline time.Time) (meta.Offset, error) {
	wake := make(chan struct{}, 1)
	for {
		lowest, waiting, err := p.lowWatermark(offset, wake)
		if waiting == nil {
			return lowest, err
		}
		select {
		case <-wake:
		case <-time.After(min(time.Until(deadline), livenessInterval)):
		case <-ctx.Done():
		}
		PendingWrite{partition: p, leaderState: waiting}.abandon(wake)
		if ctx.Err() != nil || !time.Now().Before(deadline) {
			return lowest, kerr.RequestTimedOut
		}
	}
}

// lowWatermark is the earliest start among the live replicas. If that is below wanted,
// it arranges for a signal on wake, and returns the leaderState that will send it.
func (p *Partition) lowWatermark(wanted meta.Offset, wake chan<- struct{}) (meta.Offset, *leaderState, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeads(meta.NoLeaderEpoch); err != nil {
		return meta.NoOffset, nil, err
	}
	lowest := p.log.LogStartOffset()
	for _, f := range p.leader.followers {
		if _, alive := p.manager.View.Cluster().Broker(f.id); alive {
			lowest = min(lowest, f.start)
		}
	}
	if lowest >= wanted {
		return lowest, nil, nil
	}
	p.leader.waiters = append(p.leader.waiters, commitWaiter{math.MaxInt64, wake})
	return lowest, p.leader, nil
}

// learnStart notes where a follower's log starts. The caller holds mu.
func (p *Partition) learnStart(f *follower, start meta.Offset) {
	if start != f.start {
		f.start = start
		p.leader.releaseAll()
	}
}
