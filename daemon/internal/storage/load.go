package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage/filecache"
)

// loadOrFail fails the log that cannot be loaded, or its directory if that is broken.
// It returns only what stops the start, where failing one log after another would help nobody.
func (l *Log) loadOrFail(ctx context.Context) error {
	saved, err := l.dir.saved(l.id), l.Failure()
	if err == nil {
		err = routine.Contain(func() error { return l.load(ctx, saved) })
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("load %s: %w", l.id, err)
	if ctx.Err() != nil || filecache.OutOfDescriptors(err) {
		return l.dir.writeFailed(err)
	}
	if _ = l.dir.writeFailed(err); l.dir.err() != nil { // The directory keeps what concerns it.
		return nil
	}
	l.Fail(err)
	// The checkpoints must go on saying what they said, for the start that can load it.
	end := max(saved.RecoveryPoint, saved.HighWatermark, saved.Start, saved.CleanedEnd)
	if len(l.segments) == 0 {
		l.segments = []*segment{newSegment(l.folder, 0)}
	}
	l.setSegments(l.segments, end)
	l.recoveryPoint.store(saved.RecoveryPoint)
	l.start.store(saved.Start)
	l.highWatermark.store(saved.HighWatermark)
	l.cleaning.end.store(saved.CleanedEnd)
	if err := l.dir.writeNow(l.admitLoss); l.dir.err() == nil {
		return err
	}
	return nil
}

// load opens the log in its folder. After a clean stop it reads only the ends of each segment.
func (l *Log) load(ctx context.Context, saved logformat.Checkpointed) error {
	if err := l.loadTopicID(); err != nil {
		return err
	}
	segments, err := l.listSegments()
	defer func() {
		for _, s := range segments {
			s.release()
		}
	}()
	if err != nil {
		return err
	}
	if len(segments) == 0 {
		segments = []*segment{newSegment(l.folder, saved.Start)}
		if err := segments[0].data.Create(); err != nil {
			return err
		}
	}
	l.segments = segments
	if err := l.checkMissingFiles(segments); err != nil {
		return err
	}
	trusted, err := l.loadSegments(ctx, saved)
	if err != nil {
		return err
	}
	end := l.LogEndOffset()
	if end < saved.RecoveryPoint {
		l.store.logger.Error("a log ends before its recovery point, so records that were on disk are gone",
			"partition", l.id, "end", end, "recoveryPoint", saved.RecoveryPoint)
		if err := l.admitLoss(); err != nil {
			return err
		}
	}
	l.recoveryPoint.store(trusted)
	l.start.store(min(max(saved.Start, l.segments[0].Base), end))
	l.SetHighWatermark(saved.HighWatermark)
	if err := l.loadCleaning(saved.CleanedEnd); err != nil {
		return err
	}
	if err := l.loadEpochs(trusted); err != nil {
		return err
	}
	if err := l.loadProducers(saved.CleanStop && trusted == end, trusted); err != nil {
		return err
	}
	if err := l.folder.Sync(); err != nil {
		return err
	}
	if !saved.CleanStop {
		// What a killed process wrote can be read, yet still be lost in a power cut.
		l.folder.MarkDirty()
		l.topicIDDirty = !l.topicID.IsZero() && trusted == 0
		l.store.flushSoon(l)
	}
	return nil
}

func (s *segment) release() {
	for _, f := range s.files() {
		f.Release()
	}
}

// loadSegments finds the end of the log, and returns the offset below which its files are to be trusted.
func (l *Log) loadSegments(ctx context.Context, saved logformat.Checkpointed) (trusted meta.Offset, err error) {
	last := len(l.segments) - 1
	suspect := last
	if !saved.CleanStop {
		suspect = len(l.segments) - len(l.segmentsFrom(saved.RecoveryPoint))
	}
	for i, s := range l.segments[:suspect] {
		// After a crash, the newest of these may have been rolled with its last time entry unwritten.
		if err := l.loadRolled(s, !saved.CleanStop && i == suspect-1); err != nil {
			return 0, err
		}
		s.release()
	}
	if saved.CleanStop {
		end, sound, err := l.active().loadActive()
		if err != nil || sound {
			l.setSegments(l.segments, end)
			return end, err
		}
	}
	if err := l.recoverFrom(ctx, suspect, saved.RecoveryPoint); err != nil {
		return 0, err
	}
	if saved.CleanStop {
		// The clean-stop marker is still there, so a crash now must find whole indexes.
		return l.LogEndOffset(), l.dir.unlessOutOfRoom(l.active().replaceIndexes())
	}
	return min(saved.RecoveryPoint, l.LogEndOffset()), l.storeRecovered(l.active())
}

// openIndexes reports whether the offset and time indexes look right, going by their last entries.
func (s *segment) openIndexes() (sound bool, err error) {
	s.FirstTimestamp = meta.NoTimestamp
	sizeBytes := s.sizeBytes.Load()
	_, err = logformat.Scan(s.data, 0, sizeBytes, logformat.Headers, func(batch record.Batch, _ int64) bool {
		s.FirstTimestamp = batch.MaxTimestamp()
		return false
	})
	if err != nil && !errors.Is(err, logformat.ErrDamaged) {
		return false, err
	}
	offsetEntry, offsetsSound, err := s.offsets.open()
	if err != nil {
		return false, err
	}
	timeEntry, timesSound, err := s.times.open()
	if err != nil {
		return false, err
	}
	s.Resume(offsetEntry, timeEntry)
	return offsetsSound && timesSound && s.IndexedPosition < max(sizeBytes, 1) && s.IndexedTimestamp >= s.FirstTimestamp, nil
}

// loadActive opens the last segment after a clean stop. It is sound if its tail and its indexes are.
func (s *segment) loadActive() (end meta.Offset, sound bool, err error) {
	if sound, err = s.openIndexes(); err != nil || !sound {
		return 0, false, err
	}
	if end, err = s.resume(logformat.Verified); errors.Is(err, logformat.ErrDamaged) {
		return 0, false, nil
	}
	lastAborted, abortedErr := s.aborted.last()
	sound = s.OffsetOfMax <= max(end-1, s.Base) && (lastAborted == nil || abortedAt(lastAborted) < end)
	return end, sound, errors.Join(err, abortedErr)
}

// loadRolled opens a segment that is known to be durable. It never drops any of its data.
func (l *Log) loadRolled(s *segment, checkTail bool) error {
	sound, err := s.openIndexes()
	if err != nil {
		return err
	}
	s.durable = !checkTail
	if sound && checkTail {
		if _, err = s.resume(logformat.Headers); err != nil && !errors.Is(err, logformat.ErrDamaged) {
			return err
		}
		s.indexMaxTimestamp()
		sound = err == nil
	}
	if sound {
		return nil
	}
	l.store.logger.Info("rebuilding a segment's indexes", "file", s.data.Path())
	if _, _, err = s.reindex(l.settings()); errors.Is(err, logformat.ErrDamaged) {
		l.reportDamage(err)
		err = l.admitLoss()
	}
	if err != nil {
		return err
	}
	return l.dir.unlessOutOfRoom(s.replaceIndexes())
}

// replaceIndexes leaves in memory the indexes that it cannot write, where they serve as well.
func (s *segment) replaceIndexes() error {
	s.indexMaxTimestamp()
	for _, write := range []func() error{s.times.replace, s.offsets.replace, s.storeIndexes} {
		if err := write(); err != nil {
			return err
		}
	}
	return s.sync()
}

func (l *Log) loadTopicID() error {
	data, err := l.folder.Read(logformat.TopicIDName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if logformat.AllZero(data) { // A crash came before its first sync.
		return l.folder.Remove(logformat.TopicIDName)
	}
	if l.topicID, err = logformat.DecodeTopicID(data); err != nil {
		return l.dir.setAsideGarbage(l.folder, logformat.TopicIDName, err)
	}
	return nil
}

// loadEpochs takes the epochs below trusted from their file, if it is sound, and the rest from the batches.
func (l *Log) loadEpochs(trusted meta.Offset) error {
	data, err := l.folder.Read(logformat.EpochsName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lost := len(data) == 0 // Kafka 2.8 leaves the file empty until the first epoch.
	if l.epochs, err = logformat.DecodeEpochs(data); err != nil {
		if err := l.dir.setAsideGarbage(l.folder, logformat.EpochsName, err); err != nil {
			return err
		}
		lost = true
	}
	from := trusted
	if lost {
		from = 0
	}
	stored := slices.Clone(l.epochs.Entries)
	l.epochs.DropFrom(from)
	err = l.replay(from, func(_ *segment, batch record.Batch) error {
		l.epochs.Note(batch.LeaderEpoch(), batch.BaseOffset())
		return nil
	})
	if err != nil {
		return err
	}
	l.epochs.DropBefore(l.LogStartOffset())
	l.epochs.Changed = !slices.Equal(stored, l.epochs.Entries)
	if lost && l.epochs.Changed && trusted > 0 {
		err := l.folder.Replace(logformat.EpochsName, l.epochs.Encode())
		l.epochs.Changed = err != nil
		return l.dir.unlessOutOfRoom(err)
	}
	return nil
}

func (l *Log) loadProducers(cleanStop bool, trusted meta.Offset) error {
	if cleanStop && len(l.snapshots) == 0 {
		return nil
	}
	if err := l.dropSnapshotsAbove(l.LogEndOffset()); err != nil {
		return err
	}
	if err := l.restoreProducers(trusted); err != nil {
		return fmt.Errorf("restore the producers' state: %w", err)
	}
	return nil
}
