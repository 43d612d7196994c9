package storage

import (
	"io/fs"
	"math"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// Compaction, Kafka's or Klamm's, writes a segment as .cleaned, renames it to .swap once it is complete, renames
// the segments that it replaces to .deleted, and then drops the .swap.
const (
	cleanedSuffix = ".cleaned"
	swapSuffix    = ".swap"
	deletedSuffix = ".deleted"
)

// listSegments finds the segments and snapshots in the folder, after settling what was left half done.
func (l *Log) listSegments() ([]*segment, error) {
	entries, err := l.listFiles()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, entry.leftover) {
		if err := l.settleLeftovers(entries); err != nil {
			return nil, err
		}
		if entries, err = l.listFiles(); err != nil {
			return nil, err
		}
	}
	var segments []*segment
	byBase := map[meta.Offset]*segment{}
	for _, e := range entries {
		if e.suffix != logSuffix {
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
		case e.suffix == snapshotSuffix:
			l.snapshots = append(l.snapshots, e.offset)
		case e.isIndex() && s == nil:
			err = l.folder.remove(e.Name())
		case e.suffix == abortedIndexSuffix:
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
	return e.suffix == offsetIndexSuffix || e.suffix == timeIndexSuffix || e.suffix == abortedIndexSuffix
}

func (e entry) leftover() bool {
	return e.is(cleanedSuffix) || e.is(swapSuffix) || e.is(deletedSuffix) || e.is(".tmp")
}

// listFiles is in order of offset.
func (l *Log) listFiles() ([]entry, error) {
	all, err := l.folder.fs.ReadDir(l.folder.join(""))
	var entries []entry
	for _, file := range all {
		if offset, suffix, ok := parseFileName(file.Name()); ok && !file.IsDir() {
			entries = append(entries, entry{file, offset, suffix})
		}
	}
	return entries, err
}

// settleLeftovers completes a compaction that had been committed and undoes one that had not.
// Each step is durable before the next, so that a crash leads to the same decision.
func (l *Log) settleLeftovers(entries []entry) error {
	// While any .cleaned file is left, the .swap files from its offset on are not a complete set.
	uncommittedFrom := meta.Offset(math.MaxInt64)
	for _, e := range entries {
		if e.is(cleanedSuffix) {
			uncommittedFrom = min(uncommittedFrom, e.offset)
		}
	}
	if err := l.removeEach(entries, func(e entry) bool { return e.is(swapSuffix) && e.offset >= uncommittedFrom }); err != nil {
		return err
	}
	if err := l.removeEach(entries, func(e entry) bool { return e.leftover() && !e.is(swapSuffix) }); err != nil {
		return err
	}
	for _, e := range entries {
		if e.suffix == logSuffix+swapSuffix && e.offset < uncommittedFrom {
			if err := l.completeSwap(e, entries); err != nil {
				return err
			}
		}
	}
	// Kafka renames the data first, so the indexes of a finished swap can be left behind.
	for _, e := range entries {
		if e.is(swapSuffix) && e.suffix != logSuffix+swapSuffix && e.offset < uncommittedFrom {
			if err := l.folder.rename(e.Name(), strings.TrimSuffix(e.Name(), swapSuffix)); err != nil {
				return err
			}
		}
	}
	return l.folder.sync()
}

// completeSwap puts a compacted segment in the place of those that it covers.
func (l *Log) completeSwap(swap entry, entries []entry) error {
	info, err := swap.Info()
	if err != nil {
		return err
	}
	data, end := l.folder.file(swap.Name()), swap.offset+1
	_, err = data.scan(0, info.Size(), verified, func(batch record.Batch, _ int64) bool {
		end = batch.LastOffset() + 1
		return true
	})
	data.retire()
	if err != nil {
		return err
	}
	err = l.removeEach(entries, func(e entry) bool {
		return (e.suffix == logSuffix || e.isIndex()) && swap.offset <= e.offset && e.offset < end
	})
	if err != nil {
		return err
	}
	l.store.logger.Info("completing an interrupted compaction", "file", data.path())
	return l.folder.rename(swap.Name(), fileName(swap.offset, logSuffix))
}

func (l *Log) removeEach(entries []entry, doomed func(entry) bool) error {
	for _, e := range entries {
		if doomed(e) {
			if err := l.folder.remove(e.Name()); err != nil {
				return err
			}
		}
	}
	return l.folder.sync()
}
