package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
)

const (
	// compactionRetryDelay keeps a log that cannot be compacted from taking the others' turns.
	compactionRetryDelay = 10 * time.Minute
	// shortageRetryDelay is for a lack of room or of descriptors, which passes.
	shortageRetryDelay = 5 * time.Second
)

// cleaning is how far a log's compaction has got.
type cleaning struct {
	end           atomicOffset // no key occurs twice below it
	horizon       atomic.Int64 // by when the tombstones that were kept may all go; 0 if there are none
	heldBelow     atomicOffset // follows the last expired tombstone that was kept for a follower; 0 if there is none
	postponedTill atomic.Int64
	short         atomic.Bool           // the last pass lacked room or descriptors, and that has been logged
	failure       atomic.Pointer[error] // of the last pass
}

// retreatTo follows a truncation.
func (c *cleaning) retreatTo(end meta.Offset) { c.end.lower(end) }

// cleanedBelow is the log's entry in cleaner-offset-checkpoint.
func cleanedBelow(l *Log) meta.Offset { return cmp.Or(l.cleaning.end.load(), meta.NoOffset) }

// loadCleaning takes up from the log's entry in cleaner-offset-checkpoint.
func (l *Log) loadCleaning(cleanedEnd meta.Offset) error {
	if cleanedEnd <= l.LogEndOffset() {
		l.cleaning.end.store(cleanedEnd)
	}
	return l.loadRemovals(cleanedEnd)
}

func compacts(settings *config.Topic) bool { return settings.Compact && !settings.RetentionFaulty }

func (s *Store) runCleaner(ctx context.Context) {
	for ctx.Err() == nil {
		if s.compactDue(ctx, time.Now()) {
			continue
		}
		// In slices, so that a shorter backoff takes effect at once.
		for began := time.Now(); ; {
			left := max(s.settings.Broker().Cleaner.Backoff, shortestInterval) - time.Since(began)
			if left <= 0 || !routine.Pause(ctx, min(left, periodicInterval)) {
				break
			}
		}
	}
}

// compactDue compacts each log that is due once, the dirtiest first, and reports whether any got further.
func (s *Store) compactDue(ctx context.Context, now time.Time) bool {
	settings := s.settings.Broker().Cleaner
	if !settings.Enabled || settings.Threads == 0 {
		return false
	}
	urgency := map[*Log]float64{}
	due := s.keptLogs(func(l *Log) bool {
		if !compacts(l.settings()) || l.future.Load() != nil || now.UnixMilli() < l.cleaning.postponedTill.Load() {
			return false
		}
		ratio, due, err := l.prepareCompaction(now)
		if err != nil || !due { // For one that is due, the pass decides whether an earlier failure stands.
			l.postponeCompaction(err)
		}
		urgency[l] = ratio
		return due
	})
	slices.SortFunc(due, func(a, b *Log) int { return cmp.Compare(urgency[b], urgency[a]) })
	s.flushRolled(ctx, due)

	var taken atomic.Int64
	var progressed atomic.Bool
	threads := routine.NewGroup(routine.Unlimited)
	for range min(settings.Threads, len(due)) {
		threads.Go(func() error {
			for next := int(taken.Add(1)); next <= len(due) && ctx.Err() == nil; next = int(taken.Add(1)) {
				l := due[next-1]
				before := l.cleaning.end.load()
				l.postponeCompaction(l.cleanup.whenFree(ctx, func(ctx context.Context) error {
					return l.compact(ctx, now, settings.DedupeBufferBytes/int64(settings.Threads))
				}))
				if l.cleaning.end.load() > before {
					progressed.Store(true)
				}
			}
			return nil
		})
	}
	_ = threads.Wait() // Each log has reported its own error.
	if len(due) > 0 {
		for _, d := range s.dirs {
			d.attempt(func() error { return d.checkpointOne(&d.cleanedEnds) })
		}
	}
	return progressed.Load()
}

func (l *Log) postponeCompaction(err error) {
	if l.unlessClosed(err) == nil || l.offline() != nil {
		l.cleaning.failure.Store(nil)
		return
	}
	l.cleaning.failure.Store(&err)
	if errors.Is(err, errNoRoom) || passes(err) {
		l.cleaning.postponedTill.Store(time.Now().Add(shortageRetryDelay).UnixMilli())
		if !l.cleaning.short.Swap(true) {
			l.store.logger.Warn("cannot compact a log just now; it will be tried again until it can", "partition", l.id, "error", err)
		}
		return
	}
	l.cleaning.postponedTill.Store(time.Now().Add(compactionRetryDelay).UnixMilli())
	l.store.logger.Error("cannot compact a log; it keeps all its records for now", "partition", l.id, "error", err, "retryIn", compactionRetryDelay)
}

// prepareCompaction reports whether the log is due, and what share of it is new.
// It rolls the active segment if that holds a record older than max.compaction.lag.ms.
func (l *Log) prepareCompaction(now time.Time) (dirtyRatio float64, due bool, err error) {
	settings := l.settings()
	overdue := func(s *segment) bool {
		first := s.FirstTimestamp
		if first < 0 {
			first = meta.Timestamp(s.opened.UnixMilli())
		}
		return settings.CompactionLagMax != config.Forever && s.sizeBytes.Load() > 0 && elapsed(first, settings.CompactionLagMax, now)
	}
	if err := l.rollIf(overdue); err != nil {
		return 0, false, err
	}
	l.truncateMutex.RLock()
	defer l.truncateMutex.RUnlock()
	segments, err := l.cleanable(l.segmentsFrom(0), now)
	if err != nil || len(segments) == 1 {
		return 0, false, err
	}
	var totalBytes, dirtyBytes int64
	for i, s := range segments[:len(segments)-1] {
		totalBytes += s.sizeBytes.Load()
		if segments[i+1].Base > l.cleaning.end.load() {
			dirtyBytes += s.sizeBytes.Load()
			due = due || overdue(s)
		}
	}
	dirtyRatio = float64(dirtyBytes) / float64(max(totalBytes, 1))
	horizon, heldBelow := l.cleaning.horizon.Load(), l.cleaning.heldBelow.load()
	tombstonesDue := horizon > 0 && horizon <= now.UnixMilli() || heldBelow > 0 && heldBelow <= l.heldFrom(now)
	due = due || dirtyBytes > 0 && l.DiskFull()
	return dirtyRatio, due || dirtyRatio > settings.DirtyRatioMin || tombstonesDue, nil
}

// cleanable cuts a list of segments after the first that compaction must leave alone: the last, or one that
// reaches the last stable offset, or a new one with a record younger than min.compaction.lag.ms.
func (l *Log) cleanable(segments []*segment, now time.Time) ([]*segment, error) {
	stable, lagMin := l.LastStableOffset(), l.settings().CompactionLagMin
	for i, s := range segments[:len(segments)-1] {
		next := segments[i+1].Base
		if next > stable {
			return segments[:i+1], nil
		}
		if lagMin > 0 && next > l.cleaning.end.load() {
			if newest, err := s.newestTime(); err != nil || !elapsed(newest, lagMin, now) {
				return segments[:i+1], err
			}
		}
	}
	return segments, nil
}

// compact makes one pass over the log. The caller holds the right to cleanup.
func (l *Log) compact(ctx context.Context, now time.Time, keyBytesMax int64) error {
	if err := l.writable(); err != nil || !compacts(l.settings()) || l.future.Load() != nil {
		return err
	}
	segments, err := l.cleanable(l.durableSegments(), now)
	if err != nil || len(segments) == 1 {
		return err
	}
	began, sizeBytes := time.Now(), l.SizeBytes()
	c, err := newCompaction(l, segments, now, keyBytesMax)
	if err == nil {
		err = c.run(ctx, segments)
	}
	switch {
	case err == nil:
	case errors.Is(err, errHeld): // The log is still due, and the next pass keeps what the follower needs.
		return nil
	case errors.Is(err, context.Canceled), errors.Is(err, logformat.ErrDamaged), errors.Is(err, record.ErrCorrupt),
		errors.Is(err, errOverflow), errors.Is(err, errNoRoom), outOfRoom(err): // The copy that did not fit is gone, and the log is whole.
		return err
	default:
		return l.writeFailed(err)
	}
	l.cleaning.end.store(max(c.End, l.cleaning.end.load()))
	l.cleaning.horizon.Store(int64(c.HorizonMax))
	l.cleaning.heldBelow.store(c.HeldBelow)
	l.cleaning.short.Store(false)
	l.store.logger.Info("compacted a log", "partition", l.id, "below", c.End, "bytesBefore", sizeBytes, "bytesAfter", l.SizeBytes(),
		"took", time.Since(began).Round(time.Millisecond))
	return nil
}
