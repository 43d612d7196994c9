package replica

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/storage"
)

// Acks is how far a write must get before it is acknowledged.
type Acks int16

// Kafka's values of acks.
const (
	AcksNone   Acks = 0
	AcksLeader Acks = 1
	AcksAll    Acks = -1
)

// PendingWrite is a batch in the leader's log, whose replication can be waited for.
type PendingWrite struct {
	storage.Appended
	StartOffset meta.Offset

	partition   *Partition
	leaderState *leaderState
}

type commitWaiter struct {
	end  meta.Offset
	wake chan<- struct{}
}

// Append validates a client's batch, which it may modify, and writes it to the leader's log.
func (p *Partition) Append(data []byte, acks Acks) (PendingWrite, error) {
	return p.AppendGuarded(data, acks, nil)
}

func (p *Partition) admit(data []byte, now time.Time) (record.Batch, error) {
	topic := p.settings()
	return record.Admit(data, record.Policy{
		SizeBytesMax:       topic.MessageBytesMax,
		RequireKeys:        topic.Compact,
		Codec:              record.Codec(topic.Codec),
		KeepCodec:          topic.KeepCodec,
		Level:              topic.CodecLevel(),
		LogAppendTime:      topic.LogAppendTime,
		Now:                meta.Timestamp(now.UnixMilli()),
		TimestampBeforeMax: topic.TimestampBeforeMax,
		TimestampAfterMax:  topic.TimestampAfterMax,
	})
}

// write appends a sound batch as leader. The guard may be nil, and so may within, which confines the write to one leader epoch.
func (p *Partition) write(batch record.Batch, acks Acks, guard *VerificationGuard, within *LeaderLog, woken audience, now time.Time) (PendingWrite, error) {
	p.appending.Lock()
	defer p.appending.Unlock()
	leaderState, epoch, err := p.beforeAppend(acks, within, now)
	if err == nil && guard != nil {
		err = guard.check(p, leaderState, batch.ProducerEpoch())
	}
	if err != nil {
		return PendingWrite{}, err
	}
	appended, err := p.log.AppendAsLeader(batch, epoch)
	if err != nil {
		return PendingWrite{}, err
	}
	p.afterAppend(now, woken)
	if counters := p.counters(); !appended.Duplicate {
		counters.Add(load.Requests, 1)
		counters.Add(load.BytesIn, len(batch))
		counters.Add(load.RecordsIn, int(appended.EndOffset-appended.BaseOffset))
	}
	return PendingWrite{Appended: appended, StartOffset: p.log.LogStartOffset(), partition: p, leaderState: leaderState}, nil
}

func (p *Partition) beforeAppend(acks Acks, within *LeaderLog, now time.Time) (*leaderState, meta.LeaderEpoch, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checkLeads(meta.NoLeaderEpoch) != nil || within != nil && within.over() {
		return nil, 0, kerr.NotLeaderForPartition
	}
	if acks == AcksAll {
		if err := p.checkMinISR(kerr.NotEnoughReplicas); err != nil {
			return nil, 0, err
		}
	}
	// Idle partitions are left out of a follower's fetches, so its lag counts from here.
	for _, f := range p.leader.followers {
		if f.end == p.log.LogEndOffset() && p.inMaximalISR(f.id) {
			f.caughtUpAt = now
		}
	}
	return p.leader, p.state.LeaderEpoch, nil
}

func (p *Partition) afterAppend(now time.Time, woken audience) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.markCursorsDirty(woken)
	p.advanceHighWatermark(now)
}

func (p *Partition) checkMinISR(code *kerr.Error) error {
	if required := p.settings().MinISR; rules.UnderMinISR(required, p.state.ISR) {
		return meta.Refuse(code, "%s has %d of its %d replicas in sync, and min.insync.replicas is %d; bring replicas back, add some, or lower the setting.",
			p.ID(), len(p.state.ISR), len(p.assignment.Replicas), required)
	}
	return nil
}

// Committed reports whether the outcome of an acks=all write is known yet, and what it is.
func (r PendingWrite) Committed() (known bool, err error) { return r.poll(nil) }

// AwaitCommit returns nil once every in-sync replica, and enough of them, hold the batch.
func (r PendingWrite) AwaitCommit(ctx context.Context, deadline time.Time) error {
	if known, err := r.Committed(); known {
		return err
	}
	wake, timeout := make(chan struct{}, 1), time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	for {
		if known, err := r.poll(wake); known {
			return err
		}
		select {
		case <-wake:
			continue
		case <-timeout.C:
		case <-ctx.Done():
		}
		r.abandon(wake)
		return kerr.RequestTimedOut
	}
}

// poll arranges for one signal on wake, if there is one, when the outcome is not yet known.
func (r PendingWrite) poll(wake chan<- struct{}) (known bool, err error) {
	p := r.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader != r.leaderState {
		return true, kerr.NotLeaderForPartition
	}
	if err := p.checkMinISR(kerr.NotEnoughReplicasAfterAppend); err != nil || p.log.HighWatermark() >= r.EndOffset {
		return true, err
	}
	if wake != nil {
		r.leaderState.waiters = append(r.leaderState.waiters, commitWaiter{r.EndOffset, wake})
	}
	return false, nil
}

func (r PendingWrite) abandon(wake chan<- struct{}) {
	r.partition.mu.Lock()
	defer r.partition.mu.Unlock()
	r.leaderState.waiters = slices.DeleteFunc(r.leaderState.waiters, func(w commitWaiter) bool { return w.wake == wake })
}

// release wakes those who wait for offsets up to the high watermark.
func (t *leaderState) release(highWatermark meta.Offset) {
	t.waiters = slices.DeleteFunc(t.waiters, func(w commitWaiter) bool {
		if w.end <= highWatermark {
			routine.Signal(w.wake)
		}
		return w.end <= highWatermark
	})
}

func (t *leaderState) releaseAll() {
	for _, w := range t.waiters {
		routine.Signal(w.wake)
	}
	t.waiters = nil
}
