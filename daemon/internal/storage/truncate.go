package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage/filecache"
)

// TruncateTo durably drops every batch that reaches the offset, along with its epochs, its producers'
// state and its aborted transactions. The log may then end before the offset.
func (l *Log) TruncateTo(offset meta.Offset) error { return l.truncateWith(offset, l.keepAgain) }

// TruncateKeeping is TruncateTo, but first sets aside the batches that it cuts. If it cannot, it cuts nothing.
// It needs room only for the part of a segment in which the cut falls. A compacted log may be set aside in full.
func (l *Log) TruncateKeeping(offset meta.Offset, reason string) error {
	afresh, err := l.mayLackSuperseded(offset)
	if err != nil {
		return err
	}
	keep := func(plan cutPlan) (*keptLog, error) { return l.keepCut(plan, reason) }
	if !afresh {
		return l.truncateWith(offset, keep)
	}
	reason += ", and compaction may have removed earlier records in favour of those"
	if err := l.truncateWith(0, keep); err != nil {
		return err
	}
	return l.StartAfresh()
}

// cutPlan is what a truncation removes: the first segment's bytes from the position on, and the other segments.
type cutPlan struct {
	segments []*segment
	position int64
	end      meta.Offset // of the log afterwards
}

// unchangedError is the error of a cut that has left the log as it was.
type unchangedError struct{ error }

func (e unchangedError) Unwrap() error { return e.error }

func isUnchanged(err error) bool {
	_, unchanged := errors.AsType[unchangedError](err)
	return unchanged
}

// truncateWith calls keep before it changes anything.
func (l *Log) truncateWith(offset meta.Offset, keep func(cutPlan) (*keptLog, error)) error {
	if offset >= l.LogEndOffset() && l.dropEmptyEpoch(offset) {
		return cmp.Or(l.readable(), l.home().err())
	}
	return l.cut(offset, func() (err error) {
		plan, whole := cutPlan{segments: l.segmentsFrom(offset), end: offset}, offset < l.segments[0].Base
		if !whole {
			if plan.position, plan.end, err = plan.segments[0].findCut(offset); err != nil {
				return unchangedError{err}
			}
		}
		kept, err := keep(plan)
		if err != nil {
			return err
		}
		if whole {
			err = l.reset(offset)
		} else {
			err = l.truncate(plan, kept != nil)
		}
		if kept != nil {
			err = l.concludeKeeping(*kept, err)
		}
		return err
	})
}

// dropEmptyEpoch is all there is to a truncation that cuts no batch. It reports whether this is one.
func (l *Log) dropEmptyEpoch(offset meta.Offset) bool {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if offset < l.LogEndOffset() {
		return false
	}
	l.epochs.DropFrom(l.LogEndOffset())
	return true
}

// ResetTo durably empties the log and has it start at the offset.
func (l *Log) ResetTo(offset meta.Offset) error {
	return l.cut(offset, func() error { return l.reset(offset) })
}

// cut runs a change that fails the log if it stops halfway. A restart recovers from that.
func (l *Log) cut(offset meta.Offset, change func() error) error {
	if offset < 0 {
		return meta.Refuse(kerr.OffsetOutOfRange, "%s cannot be cut at the negative offset %d.", l.id, offset)
	}
	return l.exclusively(func() error {
		if err := l.writable(); err != nil {
			return err
		}
		err := change()
		if err == nil {
			l.store.flushSoon(l)
			return nil
		}
		// A log whose batches cannot be read would meet the same error at every attempt.
		if !isUnchanged(err) || errors.Is(err, logformat.ErrDamaged) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
			return l.fail(err)
		}
		return l.dir.writeFailed(fmt.Errorf("%s was not cut at offset %d: %w", l.id, offset, err))
	})
}

// truncate must know whether the batches were kept: a segment that was kept whole shares its file with the copy.
func (l *Log) truncate(plan cutPlan, kept bool) error {
	last, doomed, at, end := plan.segments[0], plan.segments[1:], plan.position, plan.end
	if err := l.retreatTo(end, end); err != nil {
		return err
	}
	if err := l.removeSegments(doomed); err != nil {
		return err
	}
	l.mutex.Lock()
	outdated := last.data
	last.data = l.folder.File(outdated.Name())
	l.mutex.Unlock()
	outdated.Retire()
	if kept && at == 0 {
		if err := cmp.Or(l.folder.Replace(last.data.Name(), nil), l.folder.Sync()); err != nil {
			return err
		}
	}
	if err := last.truncate(at, end); err != nil {
		return err
	}
	l.setSegments(slices.Clone(l.segments[:len(l.segments)-len(doomed)]), end)
	return l.restoreProducers(end)
}

// findCut returns the position of the first batch that reaches the offset, and the end of the batch before.
func (s *segment) findCut(offset meta.Offset) (position int64, end meta.Offset, err error) {
	first, err := s.seek(offset, math.MaxInt64)
	if err != nil || first.position == 0 {
		return 0, s.Base, err
	}
	previous, err := s.seek(offset, first.position-1)
	return first.position, previous.lastOffset + 1, err
}

// truncate is durable, or else a crash could put old batches after the new ones that replace them.
func (s *segment) truncate(position int64, end meta.Offset) error {
	s.durable = false
	for x, qualifies := range map[*index]func([]byte) bool{
		&s.offsets: func(entry []byte) bool {
			return logformat.OffsetEntry(entry).Offset(s.Base) < end && logformat.OffsetEntry(entry).Position() < position
		},
		&s.times:   func(entry []byte) bool { return logformat.TimeEntry(entry).Offset(s.Base) < end },
		&s.aborted: func(entry []byte) bool { return abortedAt(entry) < end },
	} {
		if err := x.keepWhile(qualifies); err != nil {
			return err
		}
	}
	if err := s.data.Truncate(position); err != nil {
		return err
	}
	s.sizeBytes.Store(position)
	if s.offsets.exists {
		if err := s.storeIndexes(); err != nil {
			return err
		}
	}
	if err := s.sync(); err != nil {
		return err
	}
	return s.resumeAfterCut()
}

func (s *segment) resumeAfterCut() error {
	offsetEntry, err := s.offsets.last()
	if err != nil {
		return err
	}
	timeEntry, err := s.times.last()
	if err != nil {
		return err
	}
	s.Resume(offsetEntry, timeEntry)
	_, err = logformat.Scan(s.data, s.IndexedPosition, s.sizeBytes.Load(), logformat.Headers, func(batch record.Batch, position int64) bool {
		s.NoteTimestamp(batch, position)
		return true
	})
	return err
}

func (l *Log) reset(offset meta.Offset) error {
	// Nothing that the folder says about epochs or producers holds any more.
	if err := l.retreatTo(min(offset, l.LogStartOffset()), 0); err != nil {
		return err
	}
	if err := l.dropSnapshotsAbove(meta.NoOffset); err != nil {
		return err
	}
	if err := l.removeSegments(l.segments); err != nil {
		return err
	}
	only := newSegment(l.folder, offset)
	if err := only.data.Create(); err != nil {
		return err
	}
	l.producers = producerstate.Producers{}
	l.unstable.become(&unstable{})
	l.setSegments([]*segment{only}, offset)
	l.start.store(offset)
	l.highWatermark.store(offset)
	return l.folder.Sync()
}

// retreatTo withdraws every claim about the offsets from end on, and about durability from trusted on,
// before the files change. A checkpoint left too high would pass off the records that take their place as flushed and committed.
func (l *Log) retreatTo(end, trusted meta.Offset) error {
	before, epochsBefore, endBefore := l.checkpointed(), l.epochs, l.LogEndOffset()
	l.mutex.Lock()
	l.tail = nil
	l.epochs.DropFrom(trusted)
	l.recoveryPoint.lower(trusted)
	l.cleaning.retreatTo(trusted)
	l.start.lower(end)
	l.end.lower(end)
	l.highWatermark.lower(end)
	l.mutex.Unlock()
	if l.dir.overstates(l) {
		if err := l.dir.checkpointOrPostpone(); filecache.OutOfDescriptors(err) {
			// No file of the log has changed, so all that was claimed is still true.
			l.mutex.Lock()
			defer l.mutex.Unlock()
			l.epochs = epochsBefore
			l.end.store(endBefore)
			l.start.store(before.Start)
			l.highWatermark.store(before.HighWatermark)
			l.recoveryPoint.store(before.RecoveryPoint)
			return unchangedError{err}
		} else if err != nil {
			return err
		}
	}
	return l.dropSnapshotsAbove(trusted)
}

// removeSegments goes from the newest, so that a crash leaves a log with no hole.
func (l *Log) removeSegments(segments []*segment) error {
	for _, s := range slices.Backward(segments) {
		if err := s.remove(); err != nil {
			return err
		}
	}
	return l.folder.Sync()
}

// AdvanceStartOffset hides the records below the offset, which must not be above the high watermark.
// The new start is durable after the next checkpoint. A crash may bring the old one back, so the epochs
// below it are kept until the next start.
func (l *Log) AdvanceStartOffset(offset meta.Offset) error {
	if offset <= l.LogStartOffset() {
		return nil
	}
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	if committed := l.HighWatermark(); offset > committed {
		return meta.Refuse(kerr.OffsetOutOfRange, "%s cannot start at %d, above its high watermark %d.", l.id, offset, committed)
	}
	l.start.store(max(offset, l.LogStartOffset()))
	return nil
}
