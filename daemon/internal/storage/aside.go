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

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// AsideCause says why records were set aside.
type AsideCause string

// The causes.
const (
	AsideDisplaced  AsideCause = "displaced"  // a whole, sound log whose name was needed; it may return
	AsideDamaged    AsideCause = "damaged"    // a log that had failed
	AsideTruncated  AsideCause = "truncated"  // the batches that a truncation cut
	AsideIncomplete AsideCause = "incomplete" // the copy of a move between directories that could not go on
)

// SetAside stops serving the partition's log, if there is one, and keeps its folder where neither
// Klamm nor Kafka will load or delete it. The log may have failed, and its disk may be full.
// A displaced log that never had a record is deleted instead.
func (s *Store) SetAside(id meta.PartitionID, cause AsideCause, reason string) error {
	defer s.lockName(id)()
	l := s.Log(id)
	if l == nil {
		return nil
	}
	if err := l.dropFuture(); err != nil {
		return err
	}
	if cause == AsideDisplaced && l.isUnused() {
		return l.delete()
	}
	if cause == AsideDamaged {
		// Whatever takes its place will have less than this broker has acknowledged.
		if err := l.dir.writeNow(l.dir.endIncarnation); err != nil {
			return err
		}
	}
	return l.setAsideAs(cause, reason)
}

// isUnused is false for a log that retention has emptied, since its offsets must not be given out again.
// Of a failed log nothing is known.
func (l *Log) isUnused() bool { return l.EndOffset() == 0 && l.Failure() == nil }

// setAside is for a future that was loaded, and moveAside for one that was not.
func (l *Log) setAside(reason string) error { return l.setAsideAs(AsideIncomplete, reason) }

func (l *Log) moveAside(reason string) error { return l.moveAsideAs(AsideIncomplete, reason, saved{}) }

func (l *Log) setAsideAs(cause AsideCause, reason string) error {
	// Without the flush, a restore has more to recover. That must not keep a full disk from being cleared.
	if err := l.flush(everything); err != nil && l.Failure() == nil && !outOfRoom(err) {
		return err
	}
	err := l.leave(func() error {
		for _, s := range l.segments {
			if err := s.data.sync(); err != nil && l.Failure() == nil {
				return err
			}
		}
		if err := l.folder.sync(); err != nil && l.Failure() == nil {
			return err
		}
		return l.moveAsideAs(cause, reason, l.checkpointed())
	})
	if err != nil {
		return err
	}
	l.eachFile((*file).retire)
	return l.dir.writeNow(l.dir.syncEntries)
}

// checkpointed is what the checkpoints would say of the log now.
func (l *Log) checkpointed() saved {
	return saved{recoveryPoint: l.recoveryPoint.load(), highWatermark: l.HighWatermark(), start: l.StartOffset(), cleanedEnd: max(cleanedBelow(l), 0)}
}

// moveAsideAs writes the record before it moves the folder, so that no crash separates the two.
func (l *Log) moveAsideAs(cause AsideCause, reason string, offsets saved) error {
	d, fsys := l.dir, l.folder.fs
	if _, err := fsys.Stat(l.folder.path); err != nil {
		return err
	}
	record := newAsideRecord(cause, reason, cmp.Or(l.topicID, topicIDIn(fsys, l.folder.path)), offsets)
	parent, err := d.beginAside(record, "")
	if outOfRoom(err) && l.emptyIndexes() == nil {
		parent, err = d.beginAside(record, "")
	}
	if outOfRoom(err) { // The folder's name has the cause, and partition.metadata the topic id.
		record = newAsideRecord(cause, "", record.topicID(), saved{})
		parent, err = d.makeAsideFolder(cause, "")
	}
	if err != nil {
		return err
	}
	kept := record.describe(l.id, filepath.Join(parent, filepath.Base(l.folder.path)))
	kept.SizeBytes = sizeOfFiles(fsys, l.folder.path)
	if err := l.folder.moveTo(kept.Path); err != nil {
		return errors.Join(err, fsys.RemoveAll(parent))
	}
	d.root.dirty.Store(true)
	l.store.asides.add(keptLog{kept, d, record.saved()})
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
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.suffix != offsetIndexSuffix && e.suffix != timeIndexSuffix })
	if err != nil || len(entries) == 0 {
		return err
	}
	l.Fail(errors.New("its indexes were given up for the room to set it aside"))
	for _, e := range entries {
		if err := l.folder.write(e.Name(), nil, true); err != nil {
			return err
		}
	}
	return nil
}

// beginAside durably makes a folder that holds only the record. If it fails, it leaves nothing.
func (d *logDir) beginAside(record asideRecord, suffix string) (parent string, err error) {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return "", err
	}
	if parent, err = d.makeAsideFolder(record.Cause, suffix); err != nil {
		return "", err
	}
	if err := vfs.ReplaceFile(d.root.fs, filepath.Join(parent, asideRecordName), append(data, '\n')); err != nil {
		return "", errors.Join(err, d.root.fs.RemoveAll(parent))
	}
	return parent, nil
}

// makeAsideFolder durably makes a folder named TIME-CAUSE and the suffix.
func (d *logDir) makeAsideFolder(cause AsideCause, suffix string) (string, error) {
	index := &d.store.asides
	index.folderMutex.Lock()
	defer index.folderMutex.Unlock()
	exists := func(path string) bool {
		_, err := d.root.fs.Stat(path)
		return err == nil
	}
	fsys, top := d.root.fs, d.root.join(asideFolderName)
	path := filepath.Join(top, fmt.Sprintf("%s-%s", stamp(), cause))
	for repeat := 2; exists(path) || exists(path+unfinishedSuffix); repeat++ { // The clock may be coarse.
		path = filepath.Join(top, fmt.Sprintf("%s.%d-%s", stamp(), repeat, cause))
	}
	path += suffix
	if err := fsys.MkdirAll(path); err != nil {
		return "", err
	}
	// Both, since an earlier attempt may have made the top folder and got no further.
	if err := cmp.Or(fsys.SyncDir(top), fsys.SyncDir(d.root.path)); err != nil {
		return "", errors.Join(err, fsys.RemoveAll(path))
	}
	return path, nil
}

// DeleteAside removes what was set aside and frees its room at once. It may be gone already.
func (s *Store) DeleteAside(aside Aside) error {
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
	fsys, parent := kept.dir.root.fs, filepath.Dir(kept.Path)
	doomed := parent + unfinishedSuffix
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
	if err := d.root.fs.RemoveAll(path); err != nil {
		return err
	}
	d.store.asides.folderMutex.Lock()
	defer d.store.asides.folderMutex.Unlock()
	if err := d.root.remove(asideFolderName); err != nil && !errors.Is(err, syscall.ENOTEMPTY) && !errors.Is(err, syscall.EEXIST) {
		return err
	}
	return nil
}
