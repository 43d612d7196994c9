package storage

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage/cleaner"
)

// compaction is one pass over a log. It maps the keys of the part that is new, as far as memory
// allows, and then copies the log up to there without the records that are no longer needed.
type compaction struct {
	*cleaner.Pass
	log          *Log
	settings     *config.Topic
	rewrittenEnd meta.Offset // the base of the first segment that the pass leaves alone
}

// newCompaction covers all of the segments but the last, which only says where they end.
func newCompaction(l *Log, segments []*segment, now time.Time, keyBytesMax int64) (*compaction, error) {
	settings, start, end := l.settings(), segments[0].Base, segments[len(segments)-1].Base
	options := cleaner.Options{
		Now: meta.Timestamp(now.UnixMilli()), TombstoneRetention: settings.TombstoneRetention, HeldFrom: l.heldFrom(now), HighWatermark: l.HighWatermark(),
		Start: start, From: min(max(l.cleaning.end.load(), start), end), End: end, KeyBytesMax: keyBytesMax, LoadFactor: l.store.settings.Broker().Cleaner.LoadFactor,
	}
	if err := l.dir.checkRoomToCompact(0); err != nil {
		return nil, err
	}
	producers := l.ActiveProducers()
	aborted, err := l.AbortedTransactions(start, end)
	if err != nil {
		return nil, err
	}
	return &compaction{Pass: cleaner.NewPass(options, producers, aborted), log: l, settings: settings}, nil
}

func (c *compaction) run(ctx context.Context, segments []*segment) error {
	if err := c.mapKeys(ctx, segments); err != nil && !errors.Is(err, cleaner.ErrMapFull) {
		return err
	}
	if err := c.log.changeRemovals(func(s *removalState) { s.cleanedBelow = max(c.End, c.log.cleaning.end.load()) }); err != nil {
		return err
	}
	c.rewrittenEnd = segments[slices.IndexFunc(segments, func(s *segment) bool { return s.Base >= c.End })].Base
	// Oldest first: wherever this stops, no record has outlived the tombstone or marker that cancels it.
	for segments[0].Base < c.End {
		count, rewrite := c.groupSize(segments), c.rewrite
		if c.log.dir.checkRoomToCompact(sizeOf(segments[:count])) != nil {
			count, rewrite = 1, c.rewriteIfItFits
		}
		if err := rewrite(ctx, segments[:count], segments[count].Base); err != nil {
			return err
		}
		segments = segments[count:]
	}
	return nil
}

func (c *compaction) mapKeys(ctx context.Context, segments []*segment) error {
	for i, s := range segments[:len(segments)-1] {
		if segments[i+1].Base <= c.From {
			continue
		}
		if err := c.read(ctx, s, c.From, func(batch record.Batch, _ bool) error { return c.Map(batch) }); err != nil {
			return err
		}
	}
	return nil
}

// read visits a segment's batches from the offset on, verified and at the cleaner's pace.
func (c *compaction) read(ctx context.Context, s *segment, from meta.Offset, visit func(batch record.Batch, last bool) error) error {
	first, err := s.seek(from, math.MaxInt64)
	if err != nil {
		return err
	}
	sizeBytes := s.sizeBytes.Load()
	var visitErr error
	position, err := logformat.Scan(s.data, first.position, sizeBytes, logformat.Verified, func(batch record.Batch, position int64) bool {
		if visitErr = c.log.store.cleanerThrottle.Pace(ctx, len(batch)); visitErr == nil {
			visitErr = visit(batch, position+int64(len(batch)) == sizeBytes)
		}
		return visitErr == nil
	})
	if visitErr != nil {
		return fmt.Errorf("%s at byte %d: %w", s.data.Path(), position, visitErr)
	}
	return err
}

// groupSize counts the leading segments that are sure to fit into one.
func (c *compaction) groupSize(segments []*segment) int {
	var sizeBytes int64
	var offsetEntries, timeEntries int
	for i, s := range segments[:len(segments)-1] {
		sizeBytes, offsetEntries, timeEntries = sizeBytes+s.sizeBytes.Load(), offsetEntries+s.offsets.count(), timeEntries+s.times.count()
		fits := sizeBytes <= c.settings.SegmentBytes && segments[0].Reaches(segments[i+1].Base-1) &&
			max(offsetEntries*logformat.OffsetEntryBytes, timeEntries*logformat.TimeEntryBytes) <= c.settings.SegmentIndexBytes
		if i > 0 && (!fits || s.Base >= c.End) {
			return i
		}
	}
	return len(segments) - 1
}

func sizeOf(segments []*segment) (sizeBytes int64) {
	for _, s := range segments {
		sizeBytes += s.sizeBytes.Load()
	}
	return sizeBytes
}

// rewriteIfItFits is rewrite on a disk with no room for a whole copy. It finds out first how much would stay, which is often little.
func (c *compaction) rewriteIfItFits(ctx context.Context, group []*segment, end meta.Offset) error {
	trial, draft := *c, newDraft(c.log, group[0].Base)
	trial.Pass, draft.trial = c.Clone(), true
	changed, err := trial.copyInto(ctx, draft, group, end)
	if err != nil || !changed {
		*c = trial
		return err
	}
	if err := c.log.dir.checkRoomToCompact(draft.sizeBytes.Load()); err != nil {
		return err
	}
	return c.rewrite(ctx, group, end)
}

// rewrite puts one compacted segment in the place of a group that ends at the offset.
func (c *compaction) rewrite(ctx context.Context, group []*segment, end meta.Offset) error {
	draft := newDraft(c.log, group[0].Base)
	c.RemovedBelow = 0
	changed, err := c.copyInto(ctx, draft, group, end)
	if err == nil && changed {
		defer c.log.endRemoval()
		if err = c.prepareSwap(draft); err == nil {
			return c.log.swapIn(draft.segment, group)
		}
	}
	if removeErr := draft.remove(); removeErr != nil {
		return c.log.fail(removeErr)
	}
	return err
}

// prepareSwap makes durable all that must be so before the draft takes its place. If it fails, the log is as good as before.
func (c *compaction) prepareSwap(draft *draft) error {
	if err := draft.finish(); err != nil {
		return err
	}
	if err := holding(&c.log.flushMutex, func() error { return c.log.dropSnapshotsBelow(c.rewrittenEnd) }); err != nil {
		return err
	}
	return c.log.beginRemoval(c.RemovedBelow, time.UnixMilli(int64(c.Now)))
}

func (c *compaction) copyInto(ctx context.Context, draft *draft, group []*segment, end meta.Offset) (changed bool, err error) {
	if err := draft.begin(); err != nil {
		return false, err
	}
	changed = len(group) > 1
	for i, s := range group {
		endsPass := i == len(group)-1 && end >= c.End
		stillAborted := map[meta.Offset]bool{}
		err := c.read(ctx, s, s.Base, func(batch record.Batch, last bool) error {
			if batch.Control() && c.AwaitsMarker(batch.ProducerID()) {
				stillAborted[batch.BaseOffset()] = true
			}
			// The pass's last batch stays, if only as a header: nothing else may lead a reader across the gap.
			kept, err := c.Sift(batch, endsPass && last)
			changed = changed || len(kept) != len(batch) || kept.CRC() != batch.CRC()
			if err != nil || kept == nil {
				return err
			}
			return errors.Join(draft.add(kept), c.log.store.cleanerThrottle.Pace(ctx, len(kept)))
		})
		if err != nil {
			return false, err
		}
		err = s.aborted.visitFrom(0, func(entry []byte) bool {
			if stillAborted[abortedAt(entry)] {
				draft.aborted.add(slices.Clone(entry))
			}
			return true
		})
		if err != nil {
			return false, err
		}
	}
	return changed, nil
}
