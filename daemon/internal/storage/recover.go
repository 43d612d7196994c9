package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage/filecache"
)

const (
	// tornBytesMax is the longest tail that may be taken for a single unfinished write.
	tornBytesMax   = 16 << 20
	copyChunkBytes = 1 << 20
)

// recoverFrom checks every batch from the given segment on, and ends the log at the first flaw.
// It leaves the last segment's indexes in memory.
func (l *Log) recoverFrom(ctx context.Context, first int, recoveryPoint meta.Offset) error {
	for i := first; ; i++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		s, later := l.segments[i], l.segments[i+1:]
		if _, err := s.openIndexes(); err != nil {
			return err
		}
		validBytes, end, flaw := s.reindex(l.settings())
		if flaw != nil && !errors.Is(flaw, logformat.ErrDamaged) {
			return flaw
		}
		if flaw == nil && len(later) > 0 {
			var err error
			if flaw, err = l.checkJoin(end, later[0], recoveryPoint); err != nil {
				return err
			}
		}
		if flaw != nil {
			if err := l.endAt(s, validBytes, later, flaw, end >= recoveryPoint); err != nil {
				return err
			}
		}
		if err := s.keepAbortedBelow(end); err != nil {
			return err
		}
		if validBytes > 0 {
			s.data.MarkDirty()
		}
		if s.aborted.exists {
			s.aborted.MarkDirty()
		}
		if flaw != nil || len(later) == 0 {
			l.setSegments(slices.Clone(l.segments[:i+1]), end)
			return nil
		}
		s.indexMaxTimestamp()
		if err := l.storeRecovered(s); err != nil {
			return err
		}
	}
}

// storeRecovered writes the rebuilt indexes if the segment is entitled to files. What was cut from
// the .txnindex must be gone for good before other batches take those offsets.
func (l *Log) storeRecovered(s *segment) error {
	defer s.release()
	if s.aborted.overlong {
		if err := errors.Join(s.aborted.store(), s.aborted.Sync()); err != nil {
			return err
		}
	}
	if !s.offsets.exists {
		return nil
	}
	err := l.dir.unlessOutOfRoom(s.storeIndexes()) // They stay in memory until a flush finds room.
	for _, x := range s.indexes() {
		x.shrink()
	}
	return err
}

// reindex verifies the segment and builds its offset and time indexes in memory.
// It returns how far the segment is valid, with ErrDamaged if that is not to its end.
func (s *segment) reindex(settings *config.Topic) (validBytes int64, end meta.Offset, err error) {
	s.offsets.keep(0)
	s.times.keep(0)
	s.Resume(nil, nil)
	end = s.Base
	var disorder error
	validBytes, err = logformat.Scan(s.data, 0, s.sizeBytes.Load(), logformat.Verified, func(batch record.Batch, position int64) bool {
		if batch.BaseOffset() < end || batch.LastOffset() < batch.BaseOffset() {
			disorder = fmt.Errorf("%s at byte %d: %w: offset %d follows %d", s.data.Path(), position, logformat.ErrDamaged, batch.BaseOffset(), end-1)
			return false
		}
		s.note(batch, position, settings)
		end = batch.LastOffset() + 1
		return true
	})
	return validBytes, end, errors.Join(err, disorder)
}

// keepAbortedBelow also drops the zeros that a crash can leave at the end of the file.
func (s *segment) keepAbortedBelow(end meta.Offset) error {
	return s.aborted.keepWhile(func(entry []byte) bool { return !logformat.AllZero(entry) && abortedAt(entry) < end })
}

// checkJoin returns the flaw, if there is one, in next's following a segment that ends at end.
// A gap is compaction's work if anything shows that the earlier segment was ever complete.
func (l *Log) checkJoin(end meta.Offset, next *segment, recoveryPoint meta.Offset) (flaw, err error) {
	if end > next.Base {
		return fmt.Errorf("%s begins before offset %d, where the segment before it ends", next.data.Path(), end), nil
	}
	if end == next.Base || next.Base <= recoveryPoint || slices.Contains(l.snapshots, next.Base) {
		return nil, nil //nolint:nilnil // No flaw.
	}
	if _, _, err := next.offsets.open(); err != nil || next.offsets.exists {
		return nil, err
	}
	return fmt.Errorf("offsets %d to %d did not reach the disk before the crash", end, next.Base-1), nil
}

// endAt makes validBytes of s the end of the log. Only a torn tail is dropped; the rest is kept under other names.
func (l *Log) endAt(s *segment, validBytes int64, later []*segment, flaw error, unsynced bool) error {
	if err := l.admitLoss(); err != nil {
		return err
	}
	logger := l.store.logger.With("partition", l.id, "reason", flaw)
	for _, doomed := range slices.Backward(later) {
		if _, err := doomed.openIndexes(); err != nil { // It finds the files that go with the segment.
			return err
		}
		if err := l.setAsideSegment(doomed, flaw); err != nil {
			return err
		}
	}
	tailBytes := s.sizeBytes.Load() - validBytes
	worthless, err := s.tailIsWorthless(validBytes, unsynced && errors.Is(flaw, logformat.ErrTorn))
	switch {
	case err != nil:
		return err
	case !worthless:
		kept := l.folder.File(logformat.AsideName(s.data.Name()))
		if err := copyRange(kept, s.data, validBytes, tailBytes); err != nil {
			return err
		}
		logger.Error("set aside the damaged end of a segment", "bytes", tailBytes, "keptAs", kept.Path())
	case tailBytes > 0:
		logger.Warn("cut off an unfinished write", "bytes", tailBytes)
	}
	if err := l.folder.Sync(); err != nil {
		return err
	}
	if err := s.data.Truncate(validBytes); err != nil {
		return err
	}
	s.sizeBytes.Store(validBytes)
	return s.data.Sync()
}

func (l *Log) setAsideSegment(s *segment, flaw error) error {
	s.release()
	if s.aborted.exists {
		if _, err := setAsideFile(l.folder, s.aborted.Name()); err != nil {
			return err
		}
	}
	if s.sizeBytes.Load() > 0 {
		kept, err := setAsideFile(l.folder, s.data.Name())
		if err != nil {
			return err
		}
		l.store.logger.Error("set aside a segment that follows lost records", "partition", l.id, "reason", flaw, "keptAs", kept)
	}
	return s.remove()
}

// setAsideFile renames a file out of the way and returns its new path.
func setAsideFile(folder *filecache.Folder, name string) (string, error) {
	kept := logformat.AsideName(name)
	return folder.Join(kept), folder.Rename(name, kept)
}

// tailIsWorthless reports whether the bytes from the position on are zeros, or a torn batch and no more.
func (s *segment) tailIsWorthless(position int64, torn bool) (bool, error) {
	file, err := s.data.Borrow()
	if err != nil {
		return false, err
	}
	defer s.data.Return()
	walk := logformat.Walk{File: file, SizeBytes: s.sizeBytes.Load(), Base: s.Base}
	kind, err := walk.DamageAt(position, torn && walk.SizeBytes-position <= tornBytesMax)
	return kind != logformat.Corrupt, err
}

func copyRange(to, from *filecache.File, position, length int64) error {
	defer to.Retire()
	if err := to.Create(); err != nil {
		return err
	}
	buffer := make([]byte, min(length, copyChunkBytes))
	for at := int64(0); at < length; at += copyChunkBytes {
		chunk := buffer[:min(length-at, copyChunkBytes)]
		if err := from.ReadAt(chunk, position+at); err != nil {
			return err
		}
		if err := to.WriteAt(chunk, at); err != nil {
			return err
		}
	}
	return to.Sync()
}
