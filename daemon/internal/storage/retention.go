package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
)

const (
	// firstRetentionDelayMax frees a disk soon after a restart, yet leaves the controller time to name the logs.
	firstRetentionDelayMax = 30 * time.Second
	// fullRetentionInterval has a lowered retention take effect soon while a directory is full.
	fullRetentionInterval = 2 * time.Second
)

func (s *Store) runRetention(ctx context.Context) {
	interval := max(s.settings.Broker().RetentionCheckInterval, shortestInterval)
	due := time.Now().Add(min(interval, firstRetentionDelayMax))
	for routine.Pause(ctx, min(time.Until(due), fullRetentionInterval)) {
		if !time.Now().Before(due) || slices.ContainsFunc(s.onlineDirs(), func(d *logDir) bool { return d.full.Load() }) {
			s.enforceRetention(ctx, time.Now())
			due = time.Now().Add(interval)
		}
	}
}

// enforceRetention deletes what has expired. A log with nothing to delete costs no I/O.
func (s *Store) enforceRetention(ctx context.Context, now time.Time) {
	report := func(l *Log, err error) {
		if l.unlessReported(err) != nil {
			s.logger.Warn("could not apply retention; it will be tried again", "partition", l.id, "error", err)
		}
	}
	if faulty := s.keptLogs(func(l *Log) bool { return l.settings().RetentionFaulty }); len(faulty) > 0 {
		s.logger.Warn("retention and compaction are suspended for logs whose settings in ZooKeeper are faulty; correct those",
			"logs", len(faulty), "first", slices.MinFunc(faulty, compareLogs).id)
	}
	due := s.keptLogs(func(l *Log) bool {
		due, err := l.prepareRetention(now)
		report(l, err)
		return due
	})
	s.flushRolled(ctx, due)
	for _, l := range due {
		if ctx.Err() != nil {
			return
		}
		report(l, l.cleanup.whenFree(ctx, func(context.Context) error { return l.unlessClosed(l.deleteExpired(now)) }))
	}
}

// prepareRetention reports whether anything has expired. If everything has, it rolls the active segment.
func (l *Log) prepareRetention(now time.Time) (bool, error) {
	var (
		segments []*segment
		end      meta.Offset
		count    int
	)
	err := holding(l.truncateMutex.RLocker(), func() (err error) {
		segments, end = l.segmentsFrom(0), l.LogEndOffset()
		count, err = l.countExpired(segments, end, now)
		return err
	})
	if err == nil && count == len(segments) {
		err = l.rollIf(func(active *segment) bool { return active == segments[count-1] && l.LogEndOffset() == end })
	}
	return err == nil && count > 0, l.unlessClosed(err)
}

// countExpired counts the leading segments that may go, of a run that ends at the offset.
func (l *Log) countExpired(segments []*segment, end meta.Offset, now time.Time) (int, error) {
	settings, start, committed := l.settings(), l.LogStartOffset(), l.HighWatermark()
	remainingBytes := l.SizeBytes()
	for i, s := range segments {
		next, sizeBytes := end, s.sizeBytes.Load()
		if i+1 < len(segments) {
			next = segments[i+1].Base
		}
		if next > committed || next == s.Base {
			return i, nil
		}
		remainingBytes -= sizeBytes
		if next <= start {
			continue
		}
		if expired, err := s.expired(settings, remainingBytes, now); !expired {
			return i, err
		}
	}
	return len(segments), nil
}

// expired judges the oldest segment, without which remainingBytes would be left.
func (s *segment) expired(settings *config.Topic, remainingBytes int64, now time.Time) (bool, error) {
	switch {
	case !settings.Delete || settings.RetentionFaulty:
		return false, nil
	case settings.RetentionBytes >= 0 && remainingBytes >= settings.RetentionBytes:
		return true, nil
	case settings.Retention == config.Forever:
		return false, nil
	case s.sizeBytes.Load() == 0: // Compaction has emptied it.
		return true, nil
	}
	newest, err := s.newestTime()
	return err == nil && elapsed(newest, settings.Retention, now), err
}

// deleteExpired goes from the oldest segment, so that a crash leaves a log with no hole.
func (l *Log) deleteExpired(now time.Time) error {
	l.flushMutex.Lock()
	defer l.flushMutex.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	segments := l.durableSegments()
	count, err := l.countExpiredRolled(segments, now)
	if err == nil && count == 0 && l.dir.full.Load() {
		// Securing a segment takes room, which only this deletion can make. Should the broker crash
		// before the next checkpoint, it forgets the producers that have no batch left in the log.
		segments = l.segmentsFrom(0)
		count, err = l.countExpiredRolled(segments, now)
	}
	if err != nil || count == 0 {
		return err
	}
	doomed, start, sizeBytes := segments[:count], segments[count].Base, l.SizeBytes()
	if err := l.AdvanceStartOffset(start); err != nil {
		return err
	}
	if err := l.deleteOldest(doomed, start); err != nil {
		return l.writeFailed(err)
	}
	l.store.logger.Info("deleted expired segments", "partition", l.id, "segments", count, "bytes", sizeBytes-l.SizeBytes(), "start", l.LogStartOffset())
	return nil
}

// countExpiredRolled is countExpired for segments of which the last only says where the others end.
func (l *Log) countExpiredRolled(segments []*segment, now time.Time) (int, error) {
	last := len(segments) - 1
	return l.countExpired(segments[:last], segments[last].Base, now)
}

// deleteOldest leaves the segments as they were if it meets a shortage. The next round takes them up again.
func (l *Log) deleteOldest(doomed []*segment, end meta.Offset) error {
	if err := l.dropSnapshotsBelow(end); err != nil {
		return err
	}
	if err := l.markAllDeleted(doomed); err != nil {
		if !passes(err) {
			return err
		}
		for _, s := range slices.Backward(doomed) {
			name := logformat.FileName(s.Base, logformat.LogSuffix)
			if s.data.Name() == name {
				continue
			}
			if undoErr := s.data.RenameIfPresent(name); undoErr != nil {
				return l.fail(errors.Join(err, undoErr))
			}
		}
		return err
	}
	l.replaceSegments(doomed)
	return l.dispose(doomed)
}

// markAllDeleted is durable: only once the files are gone for good may the checkpoint stop hiding their records.
func (l *Log) markAllDeleted(segments []*segment) error {
	for _, s := range segments {
		if err := l.markDeleted(s); err != nil {
			return err
		}
	}
	return l.folder.Sync()
}

// SyncStartOffsets makes the logs' start offsets durable, with one checkpoint for each directory.
// It returns an error, or nil, for each log.
func (s *Store) SyncStartOffsets(logs []*Log) []error {
	errs := make([]error, len(logs))
	for i, l := range logs {
		// A log that came back shorter than its start would hand out offsets a second time.
		if l.recoveryPoint.load() < l.LogStartOffset() {
			errs[i] = l.flush(everything)
		}
	}
	written := map[*logDir]error{}
	for i, l := range logs {
		d := l.home()
		if _, done := written[d]; !done {
			written[d] = d.writeNow(func() error { return d.checkpointOne(&d.starts) })
		}
		if errs[i] == nil {
			errs[i] = written[d]
		}
	}
	return errs
}
