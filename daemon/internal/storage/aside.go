package storage

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
)

// SetAside stops serving the partition's log, if there is one, and keeps its folder where neither
// Klamm nor Kafka will load or delete it. The log may have failed, and its disk may be full.
// A displaced log that never had a record is deleted instead.
func (s *Store) SetAside(id meta.PartitionID, cause logformat.AsideCause, reason string) error {
	defer s.lockName(id)()
	l := s.Log(id)
	if l == nil {
		return nil
	}
	if err := l.dropFuture(); err != nil {
		return err
	}
	if cause == logformat.AsideDisplaced && l.isUnused() {
		return l.delete()
	}
	if cause == logformat.AsideDamaged {
		// Whatever takes its place will have less than this broker has acknowledged.
		if err := l.dir.writeNow(l.dir.endIncarnation); err != nil {
			return err
		}
	}
	return l.setAsideAs(cause, reason)
}

// isUnused is false for a log that retention has emptied, since its offsets must not be given out again.
// Of a failed log nothing is known.
func (l *Log) isUnused() bool { return l.LogEndOffset() == 0 && l.Failure() == nil }

func (l *Log) setAsideAs(cause logformat.AsideCause, reason string) error {
	// Without the flush, a restore has more to recover. That must not keep a full disk from being cleared.
	if err := l.flush(everything); err != nil && l.Failure() == nil && !outOfRoom(err) {
		return err
	}
	err := l.leave(func() error {
		for _, s := range l.segments {
			if err := s.data.Sync(); err != nil && l.Failure() == nil {
				return err
			}
		}
		if err := l.folder.Sync(); err != nil && l.Failure() == nil {
			return err
		}
		return l.moveAsideAs(cause, reason, l.checkpointed())
	})
	if err != nil {
		return err
	}
	l.eachFile((*filecache.File).Retire)
	return l.dir.writeNow(l.dir.syncEntries)
}

// checkpointed is what the checkpoints would say of the log now.
func (l *Log) checkpointed() logformat.Checkpointed {
	return logformat.Checkpointed{RecoveryPoint: l.recoveryPoint.load(), HighWatermark: l.HighWatermark(), Start: l.LogStartOffset(), CleanedEnd: max(cleanedBelow(l), 0)}
}

// moveAsideAs writes the record before it moves the folder, so that no crash separates the two.
func (l *Log) moveAsideAs(cause logformat.AsideCause, reason string, offsets logformat.Checkpointed) error {
	d, fsys := l.dir, l.folder.FS
	if _, err := fsys.Stat(l.folder.Path()); err != nil {
		return err
	}
	topicID := cmp.Or(l.topicID, logformat.TopicIDIn(fsys, l.folder.Path()))
	record := logformat.NewAsideRecord(cause, reason, topicID, offsets)
	parent, err := d.beginAside(record, "")
	if outOfRoom(err) && l.emptyIndexes() == nil {
		parent, err = d.beginAside(record, "")
	}
	if outOfRoom(err) { // The folder's name has the cause, and partition.metadata the topic id.
		record = logformat.NewAsideRecord(cause, "", topicID, logformat.Checkpointed{})
		parent, err = d.makeAsideFolder(cause, "")
	}
	if err != nil {
		return err
	}
	kept := record.Describe(l.id, filepath.Join(parent, filepath.Base(l.folder.Path())))
	kept.SizeBytes = logformat.SizeOfFiles(fsys, l.folder.Path())
	if err := l.folder.MoveTo(kept.Path); err != nil {
		return errors.Join(err, fsys.RemoveAll(parent))
	}
	d.root.MarkDirty()
	l.store.asides.add(keptLog{kept, d})
	if err := fsys.SyncDir(parent); err != nil {
		// The folder has moved, so the log cannot go on as it was.
		l.Fail(err)
		return err
	}
	l.store.logger.Warn("set aside a log", "partition", l.id, "cause", cause, "reason", reason, "keptAs", kept.Path)
	return nil
}

// emptyIndexes makes room on a full disk from what a restore can rebuild. The files stay, since recovery
// takes them as proof that the segments before them were complete. The log cannot be served afterwards.
func (l *Log) emptyIndexes() error {
	entries, err := l.listFiles()
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return e.suffix != logformat.OffsetIndexSuffix && e.suffix != logformat.TimeIndexSuffix
	})
	if err != nil || len(entries) == 0 {
		return err
	}
	l.Fail(errors.New("its indexes were given up for the room to set it aside"))
	for _, e := range entries {
		if err := l.folder.Write(e.Name(), nil, true); err != nil {
			return err
		}
	}
	return nil
}

// beginAside durably makes a folder that holds only the record. If it fails, it leaves nothing.
func (d *logDir) beginAside(record logformat.AsideRecord, suffix string) (parent string, err error) {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return "", err
	}
	if parent, err = d.makeAsideFolder(record.Cause, suffix); err != nil {
		return "", err
	}
	if err := vfs.ReplaceFile(d.root.FS, filepath.Join(parent, logformat.AsideRecordName), append(data, '\n')); err != nil {
		return "", errors.Join(err, d.root.FS.RemoveAll(parent))
	}
	return parent, nil
}

// makeAsideFolder durably makes a folder named TIME-CAUSE and the suffix.
func (d *logDir) makeAsideFolder(cause logformat.AsideCause, suffix string) (string, error) {
	index := &d.store.asides
	index.folderMutex.Lock()
	defer index.folderMutex.Unlock()
	exists := func(path string) bool {
		_, err := d.root.FS.Stat(path)
		return err == nil
	}
	fsys, top := d.root.FS, d.root.Join(logformat.AsideFolderName)
	path := filepath.Join(top, fmt.Sprintf("%s-%s", logformat.Stamp(), cause))
	for repeat := 2; exists(path) || exists(path+logformat.UnfinishedSuffix); repeat++ { // The clock may be coarse.
		path = filepath.Join(top, fmt.Sprintf("%s.%d-%s", logformat.Stamp(), repeat, cause))
	}
	path += suffix
	if err := fsys.MkdirAll(path); err != nil {
		return "", err
	}
	// Both, since an earlier attempt may have made the top folder and got no further.
	if err := cmp.Or(fsys.SyncDir(top), fsys.SyncDir(d.root.Path())); err != nil {
		return "", errors.Join(err, fsys.RemoveAll(path))
	}
	return path, nil
}

// DeleteAside removes what was set aside and frees its room at once. It may be gone already.
func (s *Store) DeleteAside(aside logformat.Aside) error {
	defer s.lockName(aside.Partition)()
	known := s.asides.of(aside.Partition)
	at := slices.IndexFunc(known, func(k keptLog) bool { return k.Path == aside.Path })
	if at < 0 {
		return nil
	}
	kept := known[at]
	if err := cmp.Or(s.checkOpen(), kept.dir.err()); err != nil {
		return err
	}
	// The name goes first, or a crash could leave part of a log that passes for the whole.
	fsys, parent := kept.dir.root.FS, filepath.Dir(kept.Path)
	doomed := parent + logformat.UnfinishedSuffix
	err := fsys.Rename(parent, doomed)
	if outOfRoom(err) {
		doomed = parent
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return storageError(fmt.Errorf("delete %s: %w", kept.Path, err))
	}
	s.asides.remove(kept)
	if err = fsys.SyncDir(filepath.Dir(parent)); err == nil {
		err = kept.dir.removeAsideFolder(doomed)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return storageError(fmt.Errorf("delete %s, which the next start will try again: %w", doomed, err))
	}
	s.logger.Info("deleted a log that was set aside", "partition", kept.Partition, "folder", kept.Path, "bytes", kept.SizeBytes)
	return nil
}

// removeAsideFolder also removes the top folder once it is empty, since Kafka takes that for a log.
func (d *logDir) removeAsideFolder(path string) error {
	if err := d.root.FS.RemoveAll(path); err != nil {
		return err
	}
	d.store.asides.folderMutex.Lock()
	defer d.store.asides.folderMutex.Unlock()
	if err := d.root.Remove(logformat.AsideFolderName); err != nil && !errors.Is(err, syscall.ENOTEMPTY) && !errors.Is(err, syscall.EEXIST) {
		return err
	}
	return nil
}
