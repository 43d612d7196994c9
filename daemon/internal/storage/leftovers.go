package storage

import (
	"io/fs"
	"math"
	"slices"
	"strings"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// listSegments finds the segments and snapshots in the folder, after resolving what was left half done.
func (l *Log) listSegments() ([]*segment, error) {
	entries, err := l.listFiles()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, entry.leftover) {
		if err := l.resolveLeftovers(entries); err != nil {
			return nil, err
		}
		if entries, err = l.listFiles(); err != nil {
			return nil, err
		}
	}
	var segments []*segment
	byBase := map[meta.Offset]*segment{}
	for _, e := range entries {
		if e.suffix != logformat.LogSuffix {
			continue
		}
		info, err := e.Info()
		if err != nil {
			return nil, err
		}
		s := newSegment(l.folder, e.offset)
		s.sizeBytes.Store(info.Size())
		segments, byBase[e.offset] = append(segments, s), s
	}
	for _, e := range entries {
		switch s := byBase[e.offset]; {
		case e.suffix == logformat.SnapshotSuffix:
			l.snapshots = append(l.snapshots, e.offset)
		case e.isIndex() && s == nil:
			err = l.folder.Remove(e.Name())
		case e.suffix == logformat.AbortedIndexSuffix:
			_, _, err = s.aborted.open()
		}
		if err != nil {
			return segments, err
		}
	}
	return segments, nil
}

// entry is a file that is named after an offset.
type entry struct {
	fs.DirEntry
	offset meta.Offset
	suffix string
}

func (e entry) is(suffix string) bool { return strings.HasSuffix(e.suffix, suffix) }

func (e entry) isIndex() bool {
	return e.suffix == logformat.OffsetIndexSuffix || e.suffix == logformat.TimeIndexSuffix || e.suffix == logformat.AbortedIndexSuffix
}

func (e entry) leftover() bool { return logformat.IsLeftover(e.suffix) }

// listFiles is in order of offset.
func (l *Log) listFiles() ([]entry, error) {
	all, err := l.folder.FS.ReadDir(l.folder.Path())
	var entries []entry
	for _, file := range all {
		if offset, suffix, ok := logformat.ParseFileName(file.Name()); ok && !file.IsDir() {
			entries = append(entries, entry{file, offset, suffix})
		}
	}
	return entries, err
}

// resolveLeftovers completes a compaction that had been committed and undoes one that had not.
// Each step is durable before the next, so that a crash leads to the same decision.
func (l *Log) resolveLeftovers(entries []entry) error {
	// While any .cleaned file is left, the .swap files from its offset on are not a complete set.
	uncommittedFrom := meta.Offset(math.MaxInt64)
	for _, e := range entries {
		if e.is(logformat.CleanedSuffix) {
			uncommittedFrom = min(uncommittedFrom, e.offset)
		}
	}
	if err := l.removeEach(entries, func(e entry) bool { return e.is(logformat.SwapSuffix) && e.offset >= uncommittedFrom }); err != nil {
		return err
	}
	if err := l.removeEach(entries, func(e entry) bool { return e.leftover() && !e.is(logformat.SwapSuffix) }); err != nil {
		return err
	}
	for _, e := range entries {
		if e.suffix == logformat.LogSuffix+logformat.SwapSuffix && e.offset < uncommittedFrom {
			if err := l.completeSwap(e, entries); err != nil {
				return err
			}
		}
	}
	// Kafka renames the data first, so the indexes of a finished swap can be left behind.
	for _, e := range entries {
		if e.is(logformat.SwapSuffix) && e.suffix != logformat.LogSuffix+logformat.SwapSuffix && e.offset < uncommittedFrom {
			if err := l.folder.Rename(e.Name(), strings.TrimSuffix(e.Name(), logformat.SwapSuffix)); err != nil {
				return err
			}
		}
	}
	return l.folder.Sync()
}

// completeSwap puts a compacted segment in the place of those that it covers.
func (l *Log) completeSwap(swap entry, entries []entry) error {
	info, err := swap.Info()
	if err != nil {
		return err
	}
	data, end := l.folder.File(swap.Name()), swap.offset+1
	_, err = logformat.Scan(data, 0, info.Size(), logformat.Verified, func(batch record.Batch, _ int64) bool {
		end = batch.LastOffset() + 1
		return true
	})
	data.Retire()
	if err != nil {
		return err
	}
	err = l.removeEach(entries, func(e entry) bool {
		return (e.suffix == logformat.LogSuffix || e.isIndex()) && swap.offset <= e.offset && e.offset < end
	})
	if err != nil {
		return err
	}
	l.store.logger.Info("completing an interrupted compaction", "file", data.Path())
	return l.folder.Rename(swap.Name(), logformat.FileName(swap.offset, logformat.LogSuffix))
}

func (l *Log) removeEach(entries []entry, doomed func(entry) bool) error {
	for _, e := range entries {
		if doomed(e) {
			if err := l.folder.Remove(e.Name()); err != nil {
				return err
			}
		}
	}
	return l.folder.Sync()
}
