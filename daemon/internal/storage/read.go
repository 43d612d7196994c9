package storage

import (
	"errors"
	"fmt"
	"math"
	"sort"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// Batches is what a read found.
type Batches struct {
	vfs.Range
	End meta.Offset // that follows the last
}

// Read returns whole batches of one segment: from the one that holds from, or the next after a gap,
// up to bytesMax, and only those wholly below before. With atLeastOneBatch the first may exceed bytesMax.
// If the log is truncated afterwards, the range fails to open rather than yield other records.
func (l *Log) Read(from, before meta.Offset, bytesMax int, atLeastOneBatch bool) (Batches, error) {
	limitBytes := int64(min(max(bytesMax, 0), math.MaxInt32))
	if span, ok, err := l.readTail(from, before, limitBytes, atLeastOneBatch); ok || err != nil {
		return span, err
	}
	l.truncateMutex.RLock()
	defer l.truncateMutex.RUnlock()
	if err := l.checkReadFrom(from); err != nil {
		return Batches{}, err
	}
	return l.search(from, min(before, l.LogEndOffset()), limitBytes, atLeastOneBatch)
}

// search is Read from the files. The caller holds truncateMutex.
func (l *Log) search(from, before meta.Offset, limitBytes int64, atLeastOneBatch bool) (Batches, error) {
	for _, s := range l.segmentsFrom(from) {
		first, err := s.seek(from, math.MaxInt64)
		switch {
		case err != nil:
			return Batches{}, l.readFailed(err)
		case first.sizeBytes == 0:
			continue
		case first.lastOffset >= before || first.sizeBytes > limitBytes && !atLeastOneBatch:
			return Batches{}, nil
		}
		last, err := s.seek(before, first.position+max(limitBytes, first.sizeBytes))
		// The batches before the damage are served. The read that starts at it gets the error.
		if err != nil && (!errors.Is(err, logformat.ErrDamaged) || last.position <= first.position) {
			return Batches{}, l.readFailed(err)
		}
		return Batches{vfs.Range{Source: s.data, Position: first.position, Length: int(last.position - first.position)}, last.offset}, nil
	}
	return Batches{}, nil
}

// readTail answers from memory, if it can.
func (l *Log) readTail(from, before meta.Offset, bytesMax int64, atLeastOneBatch bool) (Batches, bool, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if err := l.checkReadFrom(from); err != nil || from >= min(before, l.LogEndOffset()) {
		return Batches{}, true, err
	}
	position, end, ok := l.tail.span(from, before, bytesMax, atLeastOneBatch)
	if end.position <= position {
		return Batches{}, ok, nil
	}
	return Batches{vfs.Range{Source: l.active().data, Position: position, Length: int(end.position - position)}, end.offset}, true, nil
}

func (l *Log) checkReadFrom(offset meta.Offset) error {
	if start, end := l.LogStartOffset(), l.LogEndOffset(); offset < start || offset > end {
		return meta.Refuse(kerr.OffsetOutOfRange, "Offset %d is outside %s, which runs from %d to %d.", offset, l.id, start, end)
	}
	return l.readable()
}

// replay visits the header of every batch from the offset on. The log must be at rest.
// Damage is logged and passed over: it lies below the recovery point, where nothing is dropped.
func (l *Log) replay(from meta.Offset, visit func(*segment, record.Batch) error) error {
	if from >= l.LogEndOffset() {
		return nil
	}
	for _, s := range l.segmentsFrom(from) {
		first, err := s.seek(from, math.MaxInt64)
		var visitErr error
		if err == nil {
			_, err = logformat.Scan(s.data, first.position, s.sizeBytes.Load(), logformat.Headers, func(batch record.Batch, _ int64) bool {
				visitErr = visit(s, batch)
				return visitErr == nil
			})
		}
		if errors.Is(err, logformat.ErrDamaged) {
			l.reportDamage(err)
			err = nil
		}
		if err := errors.Join(err, visitErr); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) reportDamage(damage error) {
	l.store.logger.Error("part of a segment cannot be read; restore the partition from another replica", "partition", l.id, "error", damage)
}

// Found is a record that a search by time found.
type Found struct {
	Offset      meta.Offset
	Timestamp   meta.Timestamp
	LeaderEpoch meta.LeaderEpoch
}

// OffsetForTime finds the first record whose timestamp is t or later.
func (l *Log) OffsetForTime(t meta.Timestamp) (Found, bool, error) {
	l.truncateMutex.RLock()
	defer l.truncateMutex.RUnlock()
	return l.findTime(t)
}

// TimeOfNextRecord gives the timestamp of the first committed batch that reaches the offset and is no transaction marker.
func (l *Log) TimeOfNextRecord(from meta.Offset) (_ meta.Timestamp, found bool, _ error) {
	const markersMax = 16
	from = max(from, l.LogStartOffset())
	for range markersMax {
		batch, err := l.Read(from, l.HighWatermark(), 1, true)
		if err != nil || batch.Length == 0 {
			return meta.NoTimestamp, false, err
		}
		batch.Length = min(batch.Length, record.HeaderSize)
		header := make(record.Batch, record.HeaderSize)
		if err := batch.ReadInto(header[:batch.Length]); err != nil {
			return meta.NoTimestamp, false, err
		}
		if from = batch.End; !header.Control() {
			return header.MaxTimestamp(), true, nil
		}
	}
	return meta.NoTimestamp, true, nil
}

// OffsetOfMaxTime finds the first record that has the log's largest timestamp.
func (l *Log) OffsetOfMaxTime() (Found, bool, error) {
	l.truncateMutex.RLock()
	defer l.truncateMutex.RUnlock()
	start, largest := l.LogStartOffset(), meta.Timestamp(0)
	for _, s := range l.segmentsFrom(start) {
		if s.Base >= start {
			largest = max(largest, meta.Timestamp(s.MaxTimestamp.Load()))
			continue
		}
		// This segment's own maximum may be that of a record below the start of the log.
		err := s.eachRecordFrom(start, func() meta.Timestamp { return largest + 1 }, func(found Found) bool {
			largest = found.Timestamp
			return true
		})
		if err != nil {
			return Found{}, false, l.readFailed(err)
		}
	}
	return l.findTime(largest)
}

func (l *Log) findTime(t meta.Timestamp) (found Found, ok bool, err error) {
	if err := l.readable(); err != nil {
		return Found{}, false, err
	}
	start := l.LogStartOffset()
	for _, s := range l.segmentsFrom(start) {
		if s.MaxTimestamp.Load() < int64(t) {
			continue
		}
		_, entry, err := s.times.search(func(entry []byte) bool { return logformat.TimeEntry(entry).Timestamp() < t })
		if err != nil {
			return Found{}, false, l.readFailed(err)
		}
		from := start
		if entry != nil {
			from = max(from, logformat.TimeEntry(entry).Offset(s.Base))
		}
		err = s.eachRecordFrom(from, func() meta.Timestamp { return t }, func(first Found) bool {
			found, ok = first, true
			return false
		})
		if ok || err != nil {
			return found, ok, l.readFailed(err)
		}
	}
	return Found{}, false, nil
}

// eachRecordFrom visits the records that are no older than timeMin, until visit returns false.
// It decodes only the batches that hold such a record.
func (s *segment) eachRecordFrom(from meta.Offset, timeMin func() meta.Timestamp, visit func(Found) bool) error {
	first, err := s.seek(from, math.MaxInt64)
	if err != nil {
		return err
	}
	var batchErr error
	_, err = logformat.Scan(s.data, first.position, s.sizeBytes.Load(), logformat.Headers, func(header record.Batch, position int64) bool {
		if header.MaxTimestamp() < timeMin() {
			return true
		}
		batch := make(record.Batch, header.Size())
		if batchErr = s.data.ReadAt(batch, position); batchErr != nil {
			return false
		}
		for r, err := range batch.Records() {
			if err != nil {
				batchErr = fmt.Errorf("%s at byte %d: %w: %s", s.data.Path(), position, logformat.ErrDamaged, err.Error())
				return false
			}
			if r.Offset >= from && r.Timestamp >= timeMin() && !visit(Found{r.Offset, r.Timestamp, batch.LeaderEpoch()}) {
				return false
			}
		}
		return true
	})
	return errors.Join(err, batchErr)
}

const tailBoundaries = 64

// boundary is a place between batches. Those before position have offsets below offset.
type boundary struct {
	offset   meta.Offset
	position int64
}

// tail is a ring of the active segment's latest boundaries, so that reading near the end needs no I/O.
type tail struct {
	ring  []boundary // grows to tailBoundaries, since most logs of a large cluster are written to rarely
	added int
}

func (t *tail) add(next boundary) {
	if t.added < tailBoundaries {
		t.ring = append(t.ring, next)
	} else {
		t.ring[t.added%tailBoundaries] = next
	}
	t.added++
}

func (t *tail) len() int { return len(t.ring) }

// at counts from the oldest boundary.
func (t *tail) at(i int) boundary { return t.ring[(t.added-t.len()+i)%tailBoundaries] }

// span finds the bytes that Log.Read returns, if from is recent enough.
func (t *tail) span(from, before meta.Offset, bytesMax int64, atLeastOneBatch bool) (position int64, end boundary, ok bool) {
	if t == nil || from < t.at(0).offset {
		return 0, end, false
	}
	first := sort.Search(t.len(), func(i int) bool { return t.at(i).offset > from }) - 1
	position = t.at(first).position
	for i := first + 1; i < t.len() && t.at(i).offset <= before; i++ {
		if t.at(i).position-position > bytesMax && (end.position > position || !atLeastOneBatch) {
			break
		}
		end = t.at(i)
	}
	return position, end, true
}
