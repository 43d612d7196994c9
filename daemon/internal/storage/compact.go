package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// compaction is one pass over a log. It maps the keys of the part that is new, as far as memory
// allows, and then copies the log up to there without the records that are no longer needed.
type compaction struct {
	log      *Log
	settings *config.Topic
	now      meta.Timestamp
	heldFrom meta.Offset // followers have yet to fetch the tombstones and markers from here on

	keys         *keyMap
	end          meta.Offset // of what is mapped; batches from here on are copied as they are
	rewrittenEnd meta.Offset // the base of the first segment that the pass leaves alone
	aborted      map[meta.ProducerID][]meta.AbortedTransaction
	producers    map[meta.ProducerID]ActiveProducer
	committed    meta.Offset
	lastMapped   map[meta.ProducerID]meta.Offset // the base of each active producer's last batch among those mapped

	unmarked     map[meta.ProducerID]bool // has a batch in the copy that awaits its marker
	horizonMax   meta.Timestamp
	heldBelow    meta.Offset // follows the last tombstone that only a follower keeps
	removedBelow meta.Offset // follows the last tombstone or marker that the current draft lacks; 0 if there is none
}

// run compacts all of the segments but the last, which only says where they end.
func (c *compaction) run(ctx context.Context, segments []*segment, keyBytesMax int64) error {
	if err := c.log.dir.checkRoomToCompact(0); err != nil {
		return err
	}
	if err := c.learnTransactions(segments[0].base, segments[len(segments)-1].base); err != nil {
		return err
	}
	if err := c.mapKeys(ctx, segments, keyBytesMax); err != nil {
		return err
	}
	if err := c.log.changeRemovals(func(s *removalState) { s.cleanedBelow = max(c.end, c.log.cleaning.end.load()) }); err != nil {
		return err
	}
	c.rewrittenEnd = segments[slices.IndexFunc(segments, func(s *segment) bool { return s.base >= c.end })].base
	// Oldest first: wherever this stops, no record has outlived the tombstone or marker that cancels it.
	for segments[0].base < c.end {
		count, rewrite := c.groupSize(segments), c.rewrite
		if c.log.dir.checkRoomToCompact(sizeOf(segments[:count])) != nil {
			count, rewrite = 1, c.rewriteIfItFits
		}
		if err := rewrite(ctx, segments[:count], segments[count].base); err != nil {
			return err
		}
		segments = segments[count:]
	}
	return nil
}

func (c *compaction) learnTransactions(from, before meta.Offset) error {
	c.aborted, c.producers, c.unmarked = map[meta.ProducerID][]meta.AbortedTransaction{}, map[meta.ProducerID]ActiveProducer{}, map[meta.ProducerID]bool{}
	c.committed, c.lastMapped = c.log.HighWatermark(), map[meta.ProducerID]meta.Offset{}
	for _, p := range c.log.ActiveProducers() {
		c.producers[p.ID] = p
	}
	aborted, err := c.log.AbortedTransactions(from, before)
	for _, transaction := range aborted {
		c.aborted[transaction.Producer] = append(c.aborted[transaction.Producer], transaction)
	}
	return err
}

func (c *compaction) isAborted(batch record.Batch) bool {
	if !batch.Transactional() {
		return false
	}
	aborted := c.aborted[batch.ProducerID()]
	at := sort.Search(len(aborted), func(i int) bool { return aborted[i].Marker > batch.LastOffset() })
	return at < len(aborted) && aborted[at].First <= batch.LastOffset()
}

// errMapFull ends the mapping of keys.
var errMapFull = errors.New("no room for another key")

func (c *compaction) mapKeys(ctx context.Context, segments []*segment, keyBytesMax int64) error {
	c.end = segments[len(segments)-1].base
	from := min(max(c.log.cleaning.end.load(), segments[0].base), c.end)
	c.keys = newKeyMap(keyBytesMax, c.log.store.settings.Broker().Cleaner.LoadFactor, int64(c.end-from))
	for i, s := range segments[:len(segments)-1] {
		if segments[i+1].base <= from {
			continue
		}
		err := c.read(ctx, s, from, func(batch record.Batch, _ bool) error {
			if _, active := c.producers[batch.ProducerID()]; active && !batch.Control() {
				c.lastMapped[batch.ProducerID()] = batch.BaseOffset()
			}
			if batch.Control() || c.isAborted(batch) {
				return nil
			}
			var full error
			err := batch.EachEntry(func(e record.Entry) bool {
				if e.Key != nil && e.Offset >= from && !c.keys.put(e.Key, e.Offset) {
					c.end, full = e.Offset, errMapFull
				}
				return full == nil
			})
			return errors.Join(err, full)
		})
		if errors.Is(err, errMapFull) {
			return nil
		}
		if err != nil {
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
	position, err := s.data.scan(first.position, sizeBytes, verified, func(batch record.Batch, position int64) bool {
		if visitErr = c.log.store.cleanerThrottle.Pace(ctx, len(batch)); visitErr == nil {
			visitErr = visit(batch, position+int64(len(batch)) == sizeBytes)
		}
		return visitErr == nil
	})
	if visitErr != nil {
		return fmt.Errorf("%s at byte %d: %w", s.data.path(), position, visitErr)
	}
	return err
}

// groupSize counts the leading segments that are sure to fit into one.
func (c *compaction) groupSize(segments []*segment) int {
	var sizeBytes int64
	var offsetEntries, timeEntries int
	for i, s := range segments[:len(segments)-1] {
		sizeBytes, offsetEntries, timeEntries = sizeBytes+s.sizeBytes.Load(), offsetEntries+s.offsets.count(), timeEntries+s.times.count()
		fits := sizeBytes <= c.settings.SegmentBytes && segments[0].reaches(segments[i+1].base-1) &&
			max(offsetEntries*offsetEntryBytes, timeEntries*timeEntryBytes) <= c.settings.SegmentIndexBytes
		if i > 0 && (!fits || s.base >= c.end) {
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
	trial, draft := *c, newDraft(c.log, group[0].base)
	trial.unmarked, draft.trial = maps.Clone(c.unmarked), true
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
	draft := newDraft(c.log, group[0].base)
	c.removedBelow = 0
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
	return c.log.beginRemoval(c.removedBelow, time.UnixMilli(int64(c.now)))
}

func (c *compaction) copyInto(ctx context.Context, draft *draft, group []*segment, end meta.Offset) (changed bool, err error) {
	if err := draft.begin(); err != nil {
		return false, err
	}
	changed = len(group) > 1
	for i, s := range group {
		endsPass := i == len(group)-1 && end >= c.end
		stillAborted := map[meta.Offset]bool{}
		err := c.read(ctx, s, s.base, func(batch record.Batch, last bool) error {
			if batch.Control() && c.unmarked[batch.ProducerID()] {
				stillAborted[batch.BaseOffset()] = true
			}
			// The pass's last batch stays, if only as a header: nothing else may lead a reader across the gap.
			kept, err := c.sift(batch, endsPass && last)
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

// sift returns what stays of a batch, or nil. A pinned batch stays even if none of its records do.
func (c *compaction) sift(batch record.Batch, pinned bool) (kept record.Batch, err error) {
	pinned = pinned || c.holdsProducerState(batch)
	switch {
	case batch.Control():
		return c.siftMarker(batch, pinned)
	case batch.BaseOffset() >= c.end:
		kept = batch
	default:
		if kept, err = c.siftRecords(batch); err != nil {
			return nil, err
		}
		if kept.Count() == 0 && !pinned {
			return nil, nil
		}
	}
	if kept.Transactional() {
		c.unmarked[kept.ProducerID()] = true
	}
	return kept, nil
}

// holdsProducerState reports whether a replica would need the batch to learn a producer's sequence or epoch.
func (c *compaction) holdsProducerState(batch record.Batch) bool {
	producer, active := c.producers[batch.ProducerID()]
	switch {
	case !active:
		return false
	case max(producer.LastOffset, producer.LastMarker) >= c.committed: // Its latest may yet be truncated.
		return batch.BaseOffset() >= c.lastMapped[producer.ID]
	case batch.Control(): // Until it writes in a new epoch, only the marker says that the old one is fenced.
		return producer.LastOffset == meta.NoOffset && producer.Epoch == batch.ProducerEpoch()
	}
	return producer.LastOffset == batch.LastOffset()
}

// siftRecords gives tombstones a horizon in the pass that removes what they delete, and drops them in a pass after it.
func (c *compaction) siftRecords(batch record.Batch) (record.Batch, error) {
	horizon, decided := batch.DeleteHorizon()
	aborted, expired, hasTombstone := c.isAborted(batch), decided && horizon <= c.now, false
	keep := func(e record.Entry) bool {
		switch mapped := e.Offset < c.end; {
		case aborted || mapped && (e.Key == nil || c.keys.supersedes(e.Key, e.Offset)):
			return false
		case !mapped || !e.Tombstone || !expired:
			hasTombstone = hasTombstone || e.Tombstone
			return true
		case e.Offset >= c.heldFrom:
			c.heldBelow = e.Offset + 1
			return true
		}
		c.removedBelow = e.Offset + 1
		return false
	}
	return batch.Filter(keep, func() meta.Timestamp {
		if !hasTombstone || batch.LastOffset() >= c.end {
			return meta.NoTimestamp
		}
		if decided {
			c.horizonMax = max(c.horizonMax, horizon)
			return meta.NoTimestamp
		}
		c.horizonMax = max(c.horizonMax, c.newHorizon())
		return c.newHorizon()
	})
}

// siftMarker treats a marker like a tombstone, once nothing is left of its transaction.
func (c *compaction) siftMarker(batch record.Batch, pinned bool) (record.Batch, error) {
	if _, err := batch.Marker(); err != nil { // It was emptied, or is of a kind that ends no transaction.
		if batch.Count() == 0 && !pinned {
			return nil, nil
		}
		return batch, nil
	}
	needed := c.unmarked[batch.ProducerID()] || batch.BaseOffset() >= c.end
	delete(c.unmarked, batch.ProducerID())
	switch horizon, decided := batch.DeleteHorizon(); {
	case needed || decided && (pinned || horizon > c.now || batch.BaseOffset() >= c.heldFrom):
		return batch, nil
	case decided:
		c.removedBelow = batch.BaseOffset() + 1
		return nil, nil
	}
	return batch.Filter(func(record.Entry) bool { return true }, c.newHorizon)
}

func (c *compaction) newHorizon() meta.Timestamp {
	return c.now + meta.Timestamp(c.settings.TombstoneRetention.Milliseconds())
}
