package storage

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage/filecache"
)

// sortOut decides, before they are loaded, which of the folders found is each partition's log and which
// its future. It sets aside the copies that are neither, since a disk may have been replaced under them.
func (s *Store) sortOut(found []*Log) (logs []*Log, err error) {
	currents, futures := map[meta.PartitionID]*Log{}, map[meta.PartitionID]bool{}
	var copies []*Log
	for _, l := range found {
		if l.isFuture {
			copies = append(copies, l)
			continue
		}
		currents[l.id], logs = l, append(logs, l)
	}
	// One that already has the partition's name was complete, so it comes first.
	renamed := func(f *Log) bool { return f.folder.Path() == f.dir.root.Join(f.id.String()) }
	unfinished := slices.DeleteFunc(slices.Clone(copies), renamed)
	copies = append(slices.DeleteFunc(copies, func(f *Log) bool { return !renamed(f) }), unfinished...)

	allRead := !slices.ContainsFunc(s.dirs, func(d *logDir) bool { return d.unread })
	for _, f := range copies {
		current, d := currents[f.id], f.dir
		var err error
		switch {
		case current == nil && allRead && renamed(f):
			s.logger.Info("completing an interrupted move between directories", "partition", f.id, "to", d.root.Path())
			f.isFuture, currents[f.id], err = false, f, unmarkArriving(f.folder)
		case current == nil && allRead, futures[f.id], current != nil && current.dir == d:
			if err := f.moveAsideAs(logformat.AsideIncomplete, "it is left from a move between log directories that cannot go on", logformat.Checkpointed{}); filecache.OutOfDescriptors(err) {
				return nil, d.writeFailed(err)
			} else if err != nil {
				d.failUnread(err)
			}
			continue
		case current != nil && renamed(f):
			err = d.renameFolder(f.folder, logformat.MarkedName(f.id, logformat.FutureSuffix))
		}
		if filecache.OutOfDescriptors(err) {
			return nil, d.writeFailed(err)
		} else if err != nil {
			d.failUnread(err)
		}
		futures[f.id], logs = f.isFuture, append(logs, f)
	}
	return logs, nil
}

// resumeMove takes up a future that was loaded. If its log is offline, it waits for the next start.
func (s *Store) resumeMove(f *Log) error {
	l := s.Log(f.id)
	if l == nil || l.dir.err() != nil || f.dir.err() != nil {
		return nil
	}
	if f.TopicID().Conflicts(l.TopicID()) {
		return f.setAsideAs(logformat.AsideIncomplete, "it is left from a move of an earlier topic with the same name")
	}
	// While the future's disk was offline, the log may have been compacted or copied afresh, and lost tombstones that the future needs.
	if f.LogEndOffset() < max(l.cleaning.end.load(), l.removals.current().removedBelow) {
		if err := f.ResetTo(l.LogStartOffset()); err != nil {
			return err
		}
	}
	l.beginMove(f)
	return nil
}

// setAsideOrphans clears away the futures of a partition that is created anew, its log being offline.
func (s *Store) setAsideOrphans(id meta.PartitionID) error {
	for _, d := range s.dirs {
		s.mutex.RLock()
		f := d.held.Get(id)
		s.mutex.RUnlock()
		if f != nil && d.err() == nil {
			if err := f.setAsideAs(logformat.AsideIncomplete, "it is left from a move out of a log directory that is offline"); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeOver completes the future and continues the log in its files. The caller holds all of the log's locks.
func (l *Log) takeOver(f *Log) error {
	if err := errors.Join(l.writable(), l.complete(f)); err != nil {
		return err
	}
	return f.exclusively(func() error { return l.guarded(func() error { return l.switchTo(f) }) })
}

func (l *Log) switchTo(f *Log) error {
	from, to := l.dir, f.dir
	if err := to.renameFolder(f.folder, l.id.String()); err != nil {
		return f.fail(err)
	}
	if err := from.renameFolder(l.folder, deletedName(l.id)); err != nil {
		return l.fail(err)
	}
	l.store.discard(discarded{dir: from, path: l.folder.Path(), log: &Log{segments: l.segments}, due: time.Now().Add(l.settings().FileDeleteDelay)})
	l.adopt(f)
	if err := unmarkArriving(l.folder); err != nil {
		return l.fail(err)
	}
	return nil
}

// complete makes the future a durable equal of the log.
func (l *Log) complete(f *Log) error {
	for {
		data, err := l.nextFor(f, moveChunkBytes)
		if err := errors.Join(err, f.follow(l, data)); err != nil {
			return err
		}
		if len(data) == 0 {
			break
		}
	}
	if err := f.AssignTopicID(l.topicID); err != nil {
		return err
	}
	end := l.LogEndOffset()
	err := f.exclusively(func() error {
		return f.dir.writeNow(func() error {
			if f.LogEndOffset() < end { // The log ends in a gap.
				if err := f.rollAt(end); err != nil {
					return err
				}
			}
			f.start.store(l.LogStartOffset())
			f.SetHighWatermark(l.HighWatermark())
			// The log also knows the producers whose batches retention had deleted before the move.
			if err := f.dropSnapshotsAbove(end - 1); err != nil {
				return err
			}
			f.rolledSnapshot = &snapshot{offset: end, data: l.producers.Encode()}
			if err := l.removals.current().storeIn(f.folder); err != nil {
				return err
			}
			return f.folder.Write(logformat.ArrivingName, []byte("version=1\n"), true)
		})
	})
	if err != nil {
		return err
	}
	if err := f.flush(everything); err != nil {
		return err
	}
	return f.dir.writeNow(f.dir.checkpointAll)
}

// adopt changes only what describes the files. Offsets, epochs and producers carry on.
func (l *Log) adopt(f *Log) {
	from := l.dir
	f.shut()
	l.mutex.Lock()
	l.dir, l.folder, l.epochs.Changed = f.dir, f.folder, true
	l.mutex.Unlock()
	l.snapshots, l.rolledSnapshot, l.topicIDDirty, l.appended = f.snapshots, nil, false, true
	l.setSegments(f.segments, l.LogEndOffset())
	l.recoveryPoint.store(f.recoveryPoint.load())
	l.cleaning.end.store(0) // A future that was resumed may hold records that the log had compacted away.
	l.endMove(f)
	l.store.mutex.Lock()
	defer l.store.mutex.Unlock()
	from.letGo(l.id)
	l.dir.hold(l)
}

// renameFolder is durable.
func (d *logDir) renameFolder(folder *filecache.Folder, name string) error {
	if err := folder.MoveTo(d.root.Join(name)); err != nil {
		return err
	}
	d.root.MarkDirty()
	return d.syncEntries()
}

func isArriving(f *filecache.Folder) (bool, error) {
	_, err := f.FS.Stat(f.Join(logformat.ArrivingName))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func unmarkArriving(f *filecache.Folder) error {
	return errors.Join(f.Remove(logformat.ArrivingName), f.Sync())
}
