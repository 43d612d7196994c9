package storage

import (
	"slices"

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
			if err := f.moveAside("it is left from a move between log directories that cannot go on"); filecache.OutOfDescriptors(err) {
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
		return f.setAside("it is left from a move of an earlier topic with the same name")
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
		f := d.held[id]
		s.mutex.RUnlock()
		if f != nil && d.err() == nil {
			if err := f.setAside("it is left from a move out of a log directory that is offline"); err != nil {
				return err
			}
		}
	}
	return nil
}
