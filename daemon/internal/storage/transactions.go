package storage

import (
	"cmp"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// LastStableOffset is the first offset that is not committed, or whose transaction's outcome is not.
func (l *Log) LastStableOffset() meta.Offset {
	return max(l.unstable.stableEnd(l.HighWatermark()), l.StartOffset())
}

// ActiveProducer is what a log remembers of a producer.
type ActiveProducer struct {
	ID               meta.ProducerID
	Epoch            meta.ProducerEpoch
	LastSequence     int32       // -1 if it has written only markers in this epoch
	LastOffset       meta.Offset // of its last record in this epoch, or NoOffset
	LastTimestamp    meta.Timestamp
	CoordinatorEpoch int32       // of its last marker, or -1
	TransactionStart meta.Offset // NoOffset unless a transaction is open
	LastMarker       meta.Offset // NoOffset if none has been seen since the log was loaded or cut
}

func (p *producer) describe(id meta.ProducerID) ActiveProducer {
	newest := p.newest()
	return ActiveProducer{id, p.epoch, newest.lastSequence, newest.lastOffset, p.lastTimestamp, p.coordinatorEpoch, p.transactionStart, p.lastMarker}
}

// ActiveProducers lists, by id, the producers that have not expired. It waits for an append in progress.
func (l *Log) ActiveProducers() []ActiveProducer {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	active := make([]ActiveProducer, 0, len(l.producers))
	for id, p := range l.producers {
		active = append(active, p.describe(id))
	}
	slices.SortFunc(active, func(a, b ActiveProducer) int { return cmp.Compare(a.ID, b.ID) })
	return active
}

// Producer describes one producer. One that is unknown has NoProducerEpoch.
func (l *Log) Producer(id meta.ProducerID) ActiveProducer {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	if p := l.producers[id]; p != nil {
		return p.describe(id)
	}
	return newProducer().describe(id)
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
		before = min(before, segments[1].base)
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

func abortedIn(segments []*segment, from, before meta.Offset) (aborted []meta.AbortedTransaction, err error) {
	complete := false
	for _, s := range segments {
		if s.aborted.empty() {
			continue
		}
		skipped, _, err := s.aborted.search(func(entry []byte) bool { return abortedAt(entry) < from })
		if err == nil {
			err = s.aborted.visitFrom(skipped, func(entry []byte) bool {
				if first := meta.Offset(int64At(entry, 10)); first < before {
					aborted = append(aborted, meta.AbortedTransaction{Producer: meta.ProducerID(int64At(entry, 2)), First: first, Marker: abortedAt(entry)})
				}
				// An entry ends with the offset below which no transaction was still open.
				complete = meta.Offset(int64At(entry, 26)) >= before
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

func (x *index) empty() bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return x.count() == 0
}

// visitFrom visits the entries after the skipped ones, until visit returns false.
func (x *index) visitFrom(skipped int, visit func(entry []byte) bool) error {
	x.mutex.Lock()
	stored := x.stored
	buffered := slices.Clone(x.buffered[max(skipped-stored, 0)*x.entryBytes:])
	x.mutex.Unlock()
	visitAll := func(page []byte) bool {
		for entry := range slices.Chunk(page, x.entryBytes) {
			if !visit(entry) {
				return false
			}
		}
		return true
	}
	for next, perPage := skipped, indexBufferBytes/x.entryBytes; next < stored; next += perPage {
		page := make([]byte, min(perPage, stored-next)*x.entryBytes)
		if err := x.readAt(page, int64(next*x.entryBytes)); err != nil || !visitAll(page) {
			return err
		}
	}
	visitAll(buffered)
	return nil
}

// restoreUnstable follows restoreProducers. A snapshot does not say where an ended transaction
// began, so those with markers from the high watermark on are found by replay from an earlier one.
func (l *Log) restoreUnstable(trusted meta.Offset) error {
	state, from, highWatermark := l.producers, l.EndOffset(), l.HighWatermark()
	if highWatermark < from && state.anyMarked() {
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
