package storage

import (
	"errors"
	"io/fs"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/storage/filecache"
)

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
