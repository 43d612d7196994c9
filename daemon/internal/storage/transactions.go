package storage

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// LastStableOffset is the first offset that is not committed, or whose transaction's outcome is not.
func (l *Log) LastStableOffset() meta.Offset {
	return max(l.unstable.stableEnd(l.HighWatermark()), l.LogStartOffset())
}

// ActiveProducers lists, by id, the producers that have not expired. It waits for an append in progress.
func (l *Log) ActiveProducers() []producerstate.ActiveProducer {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	active := make([]producerstate.ActiveProducer, 0, len(l.producers))
	for _, id := range slices.Sorted(maps.Keys(l.producers)) {
		active = append(active, l.producers.Describe(id))
	}
	return active
}

// Producer describes one producer. One that is unknown has NoProducerEpoch.
func (l *Log) Producer(id meta.ProducerID) producerstate.ActiveProducer {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	return l.producers.Describe(id)
}

// AbortedTransactions lists, in the order of their markers, those that overlap the offsets from from up to before.
func (l *Log) AbortedTransactions(from, before meta.Offset) ([]meta.AbortedTransaction, error) {
	l.truncateMutex.RLock()
	defer l.truncateMutex.RUnlock()
	return abortedIn(l.segmentsFrom(from), from, before)
}

// ReadCommitted is Read, along with the aborted transactions that a reader must skip in the result.
func (l *Log) ReadCommitted(from, before meta.Offset, bytesMax int, atLeastOneBatch bool) (Batches, []meta.AbortedTransaction, error) {
	for {
		records, err := l.Read(from, before, bytesMax, atLeastOneBatch)
		if err != nil || records.Length == 0 {
			return records, nil, err
		}
		aborted, current, err := l.abortedAmong(records.Range, from, before)
		if err != nil {
			return Batches{}, nil, err
		}
		if current {
			return records, aborted, nil
		}
	}
}

// abortedAmong reports that records are not current if their segment has been replaced since they
// were read: compaction drops a transaction from the index along with its records.
func (l *Log) abortedAmong(records vfs.Range, from, before meta.Offset) (_ []meta.AbortedTransaction, current bool, err error) {
	l.truncateMutex.RLock()
	defer l.truncateMutex.RUnlock()
	segments := l.segmentsFrom(from)
	at := slices.IndexFunc(segments, func(s *segment) bool { return records.Source == s.data })
	if at < 0 {
		return nil, false, nil
	}
	if segments = segments[at:]; !slices.ContainsFunc(segments, func(s *segment) bool { return !s.aborted.empty() }) {
		return nil, true, nil
	}
	// A reader that is far behind is told only of what it is about to see.
	if len(segments) > 1 {
		before = min(before, segments[1].Base)
	}
	if end := records.Position + int64(records.Length); end < segments[0].sizeBytes.Load() {
		// Damage here is for the read that starts at it to report. The wider bound is as correct.
		if next, err := segments[0].seek(before, end); err == nil && next.sizeBytes > 0 {
			before = min(before, next.lastOffset)
		}
	}
	aborted, err := abortedIn(segments, from, before)
	return aborted, true, l.readFailed(err)
}

// abortedAt is the offset of the marker in an entry of the .txnindex.
func abortedAt(entry logformat.AbortedEntry) meta.Offset { return entry.Transaction().Marker }

func abortedIn(segments []*segment, from, before meta.Offset) (aborted []meta.AbortedTransaction, err error) {
	complete := false
	for _, s := range segments {
		if s.aborted.empty() {
			continue
		}
		skipped, _, err := s.aborted.search(func(entry []byte) bool { return abortedAt(entry) < from })
		if err == nil {
			err = s.aborted.visitFrom(skipped, func(entry []byte) bool {
				if transaction := logformat.AbortedEntry(entry).Transaction(); transaction.First < before {
					aborted = append(aborted, transaction)
				}
				complete = logformat.AbortedEntry(entry).LastStableOffset() >= before
				return !complete
			})
		}
		if err != nil {
			return nil, storageError(err)
		}
		if complete {
			break
		}
	}
	return aborted, nil
}

// restoreUnstable follows restoreProducers. A snapshot does not say where an ended transaction
// began, so those with markers from the high watermark on are found by replay from an earlier one.
func (l *Log) restoreUnstable(trusted meta.Offset) error {
	state, from, highWatermark := l.producers, l.LogEndOffset(), l.HighWatermark()
	if highWatermark < from && state.AnyMarked() {
		var err error
		if state, from, err = l.readSnapshot(min(trusted, highWatermark)); err != nil {
			return err
		}
	}
	restored := unstableOf(state)
	err := l.replay(from, func(_ *segment, batch record.Batch) error {
		restored.note(batch, highWatermark)
		return nil
	})
	// The replay may have begun without a snapshot, or across deleted segments. What is open is known for sure.
	exact := unstableOf(l.producers)
	for _, ended := range restored.ended {
		exact.holdAt(ended.first)
	}
	exact.ended = restored.ended
	l.unstable.become(exact)
	return err
}

// unstable is the transactions that hold back a log's last stable offset:
// those that are open, and those whose marker is not below the high watermark.
type unstable struct {
	any atomic.Bool // spares a log without transactions the lock

	mutex sync.Mutex // a leaf
	open  map[meta.ProducerID]openTransaction
	ended []endedTransaction // in the order of their markers
	first meta.Offset        // of them all, if there are any
}

type openTransaction struct {
	first meta.Offset
	since time.Time // by this broker's clock, and no earlier than the log was loaded
}

type endedTransaction struct{ first, marker meta.Offset }

// note takes in a batch of the log, before any reader can see it.
func (u *unstable) note(batch record.Batch, highWatermark meta.Offset) {
	if !batch.Transactional() {
		return
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	id := batch.ProducerID()
	begun, open := u.open[id]
	switch {
	case !open && !batch.Control():
		u.begin(id, batch.BaseOffset())
	case open && batch.Control():
		if _, err := batch.Marker(); err == nil {
			delete(u.open, id)
			u.ended = append(u.ended, endedTransaction{begun.first, batch.BaseOffset()})
			u.forgetCommitted(highWatermark) // nobody may ever ask a follower
		}
	}
}

func (u *unstable) begin(id meta.ProducerID, first meta.Offset) {
	if u.open == nil {
		u.open = map[meta.ProducerID]openTransaction{}
	}
	u.open[id] = openTransaction{first, time.Now()}
	u.holdAt(first)
}

func (u *unstable) holdAt(first meta.Offset) {
	if !u.any.Swap(true) || first < u.first {
		u.first = first
	}
}

// forgetCommitted forgets the transactions whose markers are committed.
func (u *unstable) forgetCommitted(highWatermark meta.Offset) {
	count := 0
	for count < len(u.ended) && u.ended[count].marker < highWatermark {
		count++
	}
	if count == 0 {
		return
	}
	u.ended = slices.Delete(u.ended, 0, count)
	if len(u.open)+len(u.ended) == 0 {
		u.open, u.ended = nil, nil
		u.any.Store(false)
		return
	}
	u.first = math.MaxInt64
	for _, begun := range u.open {
		u.first = min(u.first, begun.first)
	}
	for _, ended := range u.ended {
		u.first = min(u.first, ended.first)
	}
}

// stableEnd is the offset below which every transaction is decided.
func (u *unstable) stableEnd(highWatermark meta.Offset) meta.Offset {
	if !u.any.Load() {
		return highWatermark
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.forgetCommitted(highWatermark); !u.any.Load() {
		return highWatermark
	}
	return min(u.first, highWatermark)
}

// oldestOpen returns the open transaction that began first in the log.
func (u *unstable) oldestOpen() (producer meta.ProducerID, oldest openTransaction, found bool) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	for id, begun := range u.open {
		if !found || begun.first < oldest.first {
			producer, oldest, found = id, begun, true
		}
	}
	return producer, oldest, found
}

// unstableOf starts from the transactions that are open in a snapshot.
func unstableOf(state producerstate.Producers) *unstable {
	u := &unstable{}
	for id, p := range state {
		if p.TransactionStart != meta.NoOffset {
			u.begin(id, p.TransactionStart)
		}
	}
	return u
}

// become takes over the contents of other, which nobody else uses, in one step.
func (u *unstable) become(other *unstable) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.open, u.ended, u.first = other.open, other.ended, other.first
	u.any.Store(other.any.Load())
}
