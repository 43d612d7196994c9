package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage/filecache"
)

// keepCut durably sets aside the batches that a truncation is about to cut, and returns nil if there are none.
// The log's own files stay as they are, so that a failure or a crash here has cut nothing.
func (l *Log) keepCut(plan cutPlan, reason string) (*keptLog, error) {
	if !slices.ContainsFunc(plan.segments, func(s *segment) bool { return s.sizeBytes.Load() > plan.from(s) }) {
		return nil, nil //nolint:nilnil // Nothing to keep is no error.
	}
	for _, s := range plan.segments {
		if err := s.data.Sync(); filecache.OutOfDescriptors(err) {
			return nil, unchangedError{err}
		} else if err != nil {
			return nil, err
		}
	}
	kept, err := l.copyCut(plan, reason)
	if err != nil {
		return nil, unchangedError{fmt.Errorf("the records to be cut could not be set aside: %w", err)}
	}
	return &kept, nil
}

// keepAgain is keepCut if the cut falls in a file that an interrupted truncation has linked, and otherwise keeps nothing.
// That truncation lowered the high watermark first, so the batches no longer look committed, and cutting the file would erase both copies.
func (l *Log) keepAgain(plan cutPlan) (*keptLog, error) {
	first := plan.segments[0]
	for _, kept := range l.store.asides.of(l.id) {
		if kept.Cause != logformat.AsideTruncated || kept.dir != l.dir || l.isFuture {
			continue
		}
		// Two links always have the same size. Two files that have it by chance cost only a needless copy.
		info, err := l.folder.FS.Stat(filepath.Join(kept.Path, first.data.Name()))
		if err == nil && info.Size() == first.sizeBytes.Load() {
			return l.keepCut(plan, kept.Reason)
		}
	}
	return nil, nil //nolint:nilnil // Nothing to keep is no error.
}

// mayLackSuperseded reports whether compaction, here or on a leader that this log copied, may have removed a record below the
// offset in favour of one from there on. A leader without the later record still has the earlier, and would never send it again.
func (l *Log) mayLackSuperseded(offset meta.Offset) (bool, error) {
	// Compaction goes only by committed records.
	compacted := offset < l.cleaning.end.load() || l.settings().Compact && offset < l.HighWatermark()
	if !compacted {
		return false, nil
	}
	l.truncateMutex.RLock()
	defer l.truncateMutex.RUnlock()
	next, gap := l.LogStartOffset(), false
	for _, s := range l.segmentsFrom(next) {
		_, err := logformat.Scan(s.data, 0, s.sizeBytes.Load(), logformat.Headers, func(batch record.Batch, _ int64) bool {
			end := batch.LastOffset() + 1
			if next < offset && end > next {
				gap, next = batch.BaseOffset() > next || meta.Offset(batch.Count()) < end-batch.BaseOffset(), end
			}
			return !gap && next < offset
		})
		switch {
		case gap || errors.Is(err, logformat.ErrDamaged):
			return true, nil
		case err != nil || next >= offset:
			return false, l.readFailed(err)
		}
	}
	return next < offset, nil
}

// from is the position in one of the plan's segments at which the cut begins.
func (p cutPlan) from(s *segment) int64 {
	if s == p.segments[0] {
		return p.position
	}
	return 0
}

func (l *Log) copyCut(plan cutPlan, reason string) (_ keptLog, err error) {
	d, fsys := l.dir, l.folder.FS
	record := logformat.NewAsideRecord(logformat.AsideTruncated, reason, l.topicID, logformat.Checkpointed{Start: max(plan.end, l.LogStartOffset()), HighWatermark: l.HighWatermark()})
	parent, err := d.beginAside(record, logformat.UnfinishedSuffix)
	if err != nil {
		return keptLog{}, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.removeAsideFolder(parent))
		}
	}()
	target := l.folder.At(filepath.Join(parent, l.id.String()))
	if err := fsys.MkdirAll(target.Path()); err != nil {
		return keptLog{}, err
	}
	if !l.topicID.IsZero() {
		if err := target.Write(logformat.TopicIDName, logformat.EncodeTopicID(l.topicID), true); err != nil {
			return keptLog{}, err
		}
	}
	for _, s := range plan.segments {
		if err := l.copyCutOf(s, plan, target); err != nil {
			return keptLog{}, err
		}
	}
	finished := strings.TrimSuffix(parent, logformat.UnfinishedSuffix)
	kept := keptLog{Aside: record.Describe(l.id, filepath.Join(finished, l.id.String())), dir: d}
	kept.SizeBytes = logformat.SizeOfFiles(fsys, target.Path())
	if err := errors.Join(fsys.SyncDir(target.Path()), fsys.SyncDir(parent)); err != nil {
		return keptLog{}, err
	}
	if err := fsys.Rename(parent, finished); err != nil {
		return keptLog{}, err
	}
	parent = finished
	return kept, fsys.SyncDir(filepath.Dir(finished))
}

// copyCutOf links a whole segment where the file system can, and copies the rest.
func (l *Log) copyCutOf(s *segment, plan cutPlan, target *filecache.Folder) error {
	position, name := plan.from(s), s.data.Name()
	sizeBytes := s.sizeBytes.Load() - position
	if position > 0 {
		name = logformat.FileName(plan.end, logformat.LogSuffix)
	}
	if sizeBytes == 0 || position == 0 && target.FS.Link(s.data.Path(), target.Join(name)) == nil {
		return nil
	}
	if err := l.dir.checkRoom(sizeBytes); err != nil {
		return err
	}
	return copyRange(target.File(name), s.data, position, sizeBytes)
}

// concludeKeeping lists what was kept, or removes it if the truncation cut nothing after all. It returns the truncation's error.
func (l *Log) concludeKeeping(kept keptLog, cutErr error) error {
	if isUnchanged(cutErr) {
		return errors.Join(cutErr, l.dir.removeAsideFolder(filepath.Dir(kept.Path)))
	}
	l.store.asides.add(kept)
	l.store.logger.Warn("set aside the records that a truncation cut", "partition", l.id, "from", kept.Offsets.Start,
		"highWatermark", kept.Offsets.HighWatermark, "reason", kept.Reason, "keptAs", kept.Path)
	return cutErr
}
