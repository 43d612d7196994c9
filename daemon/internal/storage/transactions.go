package storage

import (
	"maps"
	"slices"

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
	l.cutMutex.RLock()
	defer l.cutMutex.RUnlock()
	return abortedIn(l.segmentsFrom(from), from, before)
}

// ReadCommitted is Read, along with the aborted transactions that a reader must skip in the result.
func (l *Log) ReadCommitted(from, before meta.Offset, bytesMax int, atLeastOneBatch bool) (vfs.Range, []meta.AbortedTransaction, error) {
	for {
		records, err := l.Read(from, before, bytesMax, atLeastOneBatch)
		if err != nil || records.Length == 0 {
			return records, nil, err
		}
		aborted, current, err := l.abortedAmong(records, from, before)
		if err != nil {
			return vfs.Range{}, nil, err
		}
		if current {
			return records, aborted, nil
		}
	}
}

// abortedAmong reports that records are not current if their segment has been replaced since they
// were read: compaction drops a transaction from the index along with its records.
func (l *Log) abortedAmong(records vfs.Range, from, before meta.Offset) (_ []meta.AbortedTransaction, current bool, err error) {
	l.cutMutex.RLock()
	defer l.cutMutex.RUnlock()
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
