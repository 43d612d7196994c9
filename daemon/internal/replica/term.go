package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
)

// Term is the leadership of a partition in one epoch, for a coordinator that keeps
// its state in the log. Once the epoch is over, whatever can fail does. Terms are comparable.
type Term struct {
	Epoch meta.LeaderEpoch

	partition *Partition
	tenure    *tenure
}

// Term returns the current term, if this broker leads.
func (p *Partition) Term() (Term, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Term{Epoch: p.state.LeaderEpoch, partition: p, tenure: p.tenure}, p.checkLeads(meta.NoLeaderEpoch) == nil
}

// over needs Partition.mu.
func (t Term) over() bool {
	return t.partition.tenure != t.tenure || t.partition.checkLeads(t.Epoch) != nil
}

// Bounds returns the first offset of the log and the one after its last.
func (t Term) Bounds() (start, end meta.Offset) {
	return t.partition.log.StartOffset(), t.partition.log.EndOffset()
}

// Read returns at least one whole batch, committed or not, unless there is none in the range.
func (t Term) Read(from, before meta.Offset, bytesMax int) ([]byte, error) {
	span, err := t.partition.log.Read(from, before, bytesMax, true)
	if err != nil {
		return nil, err
	}
	data := make([]byte, span.Length)
	return data, span.ReadInto(data)
}

// Append stamps a batch of the broker's own making with its offset, and writes it if enough replicas are in sync.
// The guard may be nil.
func (t Term) Append(batch record.Batch, guard *Guard) error {
	p, now := t.partition, time.Now()
	if limit := p.settings().MessageBytesMax; len(batch) > limit {
		return meta.Refuse(kerr.MessageTooLarge, "A batch of %d bytes exceeds max.message.bytes (%d) of %s; raise it.", len(batch), limit, p.ID().Topic)
	}
	p.appending.Lock()
	defer p.appending.Unlock()
	if _, err := t.HighWatermark(); err != nil {
		return err
	}
	if _, _, err := p.beforeAppend(AcksAll, now); err != nil {
		return err
	}
	if guard != nil {
		if err := guard.check(p, t.tenure, batch.ProducerEpoch()); err != nil {
			return err
		}
	}
	if _, err := p.log.AppendAsLeader(batch, t.Epoch); err != nil {
		return err
	}
	p.afterAppend(now)
	return nil
}

// HighWatermark is the end of what is committed.
func (t Term) HighWatermark() (meta.Offset, error) {
	t.partition.mu.Lock()
	defer t.partition.mu.Unlock()
	if t.over() {
		return meta.NoOffset, kerr.NotLeaderForPartition
	}
	return t.partition.log.HighWatermark(), nil
}

// Watch signals wake, which has room for one signal, no later than when all before
// end is committed or the term is over. It replaces an earlier watch with the same channel.
func (t Term) Watch(end meta.Offset, wake chan<- struct{}) {
	t.partition.mu.Lock()
	defer t.partition.mu.Unlock()
	t.unwatch(wake)
	if t.over() || t.partition.log.HighWatermark() >= end {
		routine.Signal(wake)
		return
	}
	t.tenure.waiters = append(t.tenure.waiters, commitWaiter{end, wake})
}

// Unwatch undoes Watch.
func (t Term) Unwatch(wake chan<- struct{}) {
	t.partition.mu.Lock()
	defer t.partition.mu.Unlock()
	t.unwatch(wake)
}

func (t Term) unwatch(wake chan<- struct{}) {
	t.tenure.waiters = slices.DeleteFunc(t.tenure.waiters, func(w commitWaiter) bool { return w.wake == wake })
}
