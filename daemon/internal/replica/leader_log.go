package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
)

// LeaderLog is a partition's log for as long as this broker leads it in one epoch, for a coordinator that keeps its
// state there. Once the epoch is over its writes fail, so a deposed coordinator stores nothing. Values are comparable.
type LeaderLog struct {
	Epoch meta.LeaderEpoch

	partition   *Partition
	leaderState *leaderState
}

// Lead returns the log for the current leader epoch, if this broker leads.
func (p *Partition) Lead() (LeaderLog, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return LeaderLog{Epoch: p.state.LeaderEpoch, partition: p, leaderState: p.leader}, p.checkLeads(meta.NoLeaderEpoch) == nil
}

// over needs Partition.mu.
func (t LeaderLog) over() bool {
	return t.partition.leader != t.leaderState || t.partition.checkLeads(t.Epoch) != nil
}

// Bounds returns the first offset of the log and the one after its last.
func (t LeaderLog) Bounds() (start, end meta.Offset) {
	return t.partition.log.LogStartOffset(), t.partition.log.LogEndOffset()
}

// Read returns at least one whole batch, committed or not, unless there is none in the range.
func (t LeaderLog) Read(from, before meta.Offset, bytesMax int) ([]byte, error) {
	span, err := t.partition.log.Read(from, before, bytesMax, true)
	if err != nil {
		return nil, err
	}
	data := make([]byte, span.Length)
	return data, span.ReadInto(data)
}

// Append stamps a batch of the broker's own making with its offset, and writes it if enough replicas are in sync.
// The guard may be nil. Followers copy it at once only if Watch is called, and otherwise with their next fetch: so a record
// that nobody waits for, such as the one that completes a transaction, costs no round trip of its own.
func (t LeaderLog) Append(batch record.Batch, guard *VerificationGuard) error {
	p, now := t.partition, time.Now()
	if limit := p.settings().MessageBytesMax; len(batch) > limit {
		return meta.Refuse(kerr.MessageTooLarge, "A batch of %d bytes exceeds max.message.bytes (%d) of %s; raise it.", len(batch), limit, p.ID().Topic)
	}
	_, err := p.write(batch, AcksAll, guard, &t, wakeNone, now)
	return err
}

// HighWatermark is the end of what is committed.
func (t LeaderLog) HighWatermark() (meta.Offset, error) {
	t.partition.mu.Lock()
	defer t.partition.mu.Unlock()
	if t.over() {
		return meta.NoOffset, kerr.NotLeaderForPartition
	}
	return t.partition.log.HighWatermark(), nil
}

// Watch signals wake, which has room for one signal, no later than when all before
// end is committed or this broker no longer leads in this epoch. It replaces an earlier watch with the same channel.
func (t LeaderLog) Watch(end meta.Offset, wake chan<- struct{}) {
	t.partition.mu.Lock()
	defer t.partition.mu.Unlock()
	t.unwatch(wake)
	if t.over() || t.partition.log.HighWatermark() >= end {
		routine.Signal(wake)
		return
	}
	t.leaderState.waiters = append(t.leaderState.waiters, commitWaiter{end, wake})
	t.partition.markCursorsDirty(wakeFollowers)
}

// Unwatch undoes Watch.
func (t LeaderLog) Unwatch(wake chan<- struct{}) {
	t.partition.mu.Lock()
	defer t.partition.mu.Unlock()
	t.unwatch(wake)
}

func (t LeaderLog) unwatch(wake chan<- struct{}) {
	t.leaderState.waiters = slices.DeleteFunc(t.leaderState.waiters, func(w commitWaiter) bool { return w.wake == wake })
}
