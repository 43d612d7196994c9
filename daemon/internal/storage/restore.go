package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage/filecache"
)

// CanRestore reports whether a displaced log of the partition has the topic id.
// A zero id matches none: the name alone may be that of an earlier topic.
func (s *Store) CanRestore(id meta.PartitionID, topicID meta.TopicID) bool {
	return len(s.restorable(id, topicID)) > 0
}

func (s *Store) restorable(id meta.PartitionID, topicID meta.TopicID) []keptLog {
	return slices.DeleteFunc(s.asides.of(id), func(k keptLog) bool {
		return k.Cause != logformat.AsideDisplaced || topicID.IsZero() || k.TopicID != topicID || k.dir.err() == nil && k.dir.lacks(k.Path)
	})
}

// Restore brings back a displaced log that has the topic id: that with the latest leader epoch, and then the
// longest. It is recovered as after a crash. A log that the partition has here must never have had a record,
// and is deleted. If Restore fails, the displaced log stays where it is.
func (s *Store) Restore(id meta.PartitionID, topicID meta.TopicID) (*Log, error) {
	defer s.lockName(id)()
	l, err := s.restore(id, topicID)
	if err != nil {
		return nil, storageError(fmt.Errorf("restore the log of %s that was set aside: %w", id, err))
	}
	return l, nil
}

func (s *Store) restore(id meta.PartitionID, topicID meta.TopicID) (*Log, error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	current := s.Log(id)
	if current != nil && !current.isUnused() {
		return nil, errors.New("the partition's present log is in use")
	}
	best, err := bestOf(s.restorable(id, topicID))
	if err != nil {
		return nil, err
	}
	l, err := s.bringBack(best, current, 0)
	if err != nil {
		return nil, err
	}
	s.logger.Warn("restored a log that was set aside", "partition", id, "from", best.Path, "start", l.LogStartOffset(), "end", l.LogEndOffset())
	if err := l.dir.removeAsideFolder(filepath.Dir(best.Path)); err != nil {
		s.logger.Warn("could not remove the folder that a restored log has left; the next start will try again", "partition", id, "error", err)
	}
	return l, nil
}

// bringBack makes a kept log the partition's, in place of the current one, if it reaches the offset.
// It is recovered where it lies, so that a log that cannot be loaded displaces nothing.
func (s *Store) bringBack(kept keptLog, current *Log, endMin meta.Offset) (*Log, error) {
	l := kept.unloaded()
	err := l.loadAside(kept)
	if err == nil && l.LogEndOffset() < endMin {
		err = fmt.Errorf("it ends at offset %d, and should reach %d", l.LogEndOffset(), endMin)
	}
	if err == nil {
		err = s.vacate(l.id, current)
	}
	if err == nil {
		err = l.exclusively(func() error { return l.reenter(kept) })
	}
	if err != nil {
		return nil, errors.Join(err, l.exclusively(func() error {
			l.shut()
			l.eachFile((*filecache.File).Retire)
			return nil
		}))
	}
	return l, nil
}

func (k keptLog) unloaded() *Log {
	l := newLog(k.dir, k.Partition, k.Partition.String())
	l.folder = l.folder.At(k.Path)
	return l
}

// loadAside recovers the log in the folder to which it was set aside.
func (l *Log) loadAside(kept keptLog) error {
	if err := l.load(context.Background(), kept.Offsets); err != nil {
		return err
	}
	if err := cmp.Or(l.Failure(), l.AssignTopicID(kept.TopicID)); err != nil {
		return err
	}
	if l.LogEndOffset() < max(kept.Offsets.RecoveryPoint, kept.Offsets.HighWatermark) {
		if err := l.dir.writeNow(l.dir.endIncarnation); err != nil {
			return err
		}
	}
	if !compacts(l.settings()) || max(kept.Offsets.CleanedEnd, l.removals.current().cleanedBelow) > 0 {
		return nil
	}
	// Earlier releases did not record how far it was compacted, so any rolled segment may lack tombstones.
	return l.changeRemovalsAsWriter(func(state *removalState) { state.removedBelow = max(state.removedBelow, l.active().Base) })
}

// vacate durably frees the partition's name in every directory.
func (s *Store) vacate(id meta.PartitionID, current *Log) error {
	if current != nil {
		if err := current.dropFuture(); err != nil {
			return err
		}
		if err := current.delete(); err != nil {
			return err
		}
	}
	if err := s.setAsideOrphans(id); err != nil {
		return err
	}
	for _, d := range s.formerDirs(id) {
		if err := d.writeNow(d.checkpointAll); err != nil {
			return err
		}
	}
	return nil
}

// reenter puts a loaded log back in its directory. The caller holds all of its locks, which keeps writers out.
// The checkpoints list it before its folder moves: a crash in between would otherwise lose its start offset,
// and bring deleted records back. If the folder does not follow, the next start finds a log missing, which is safe.
func (l *Log) reenter(kept keptLog) error {
	d, s := l.dir, l.store
	s.mutex.Lock()
	d.hold(l)
	s.mutex.Unlock()
	err := d.writeNow(d.checkpointAll)
	if err == nil {
		err = l.folder.MoveTo(d.root.Join(l.id.String()))
	}
	if err != nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		d.letGo(l.id)
		return err
	}
	s.asides.remove(kept)
	d.root.MarkDirty()
	if err := d.syncEntries(); err != nil {
		l.Fail(err)
	}
	return nil
}

// bestOf ranks logs as an election does.
func bestOf(candidates []keptLog) (best keptLog, err error) {
	if len(candidates) == 0 {
		return best, errors.New("there is none with that topic id")
	}
	bestEpoch, bestEnd := meta.NoLeaderEpoch, meta.NoOffset
	for _, k := range candidates {
		if err := k.dir.err(); err != nil { // It may be the best.
			return best, err
		}
		if len(candidates) == 1 {
			return k, nil
		}
		end, err := logformat.ReadEnd(k.dir.root.FS, k.Path, logformat.Headers)
		if err != nil {
			return best, err
		}
		if cmp.Or(cmp.Compare(end.LastEpoch, bestEpoch), cmp.Compare(end.Offset, bestEnd)) >= 0 {
			best, bestEpoch, bestEnd = k, end.LastEpoch, end.Offset
		}
	}
	return best, nil
}
