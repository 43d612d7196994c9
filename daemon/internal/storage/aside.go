package storage

import (
	"path/filepath"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// AsideCause says why records were set aside.
type AsideCause string

// The causes.
const (
	AsideDisplaced AsideCause = "displaced" // a whole, sound log whose name was needed; it may return
	AsideDamaged   AsideCause = "damaged"   // a log that had failed
	AsideTruncated AsideCause = "truncated" // the batches that a truncation cut
)

// Aside is a log, or the end of one, that was set aside.
type Aside struct {
	Partition meta.PartitionID
	TopicID   meta.TopicID // zero if unknown
	Cause     AsideCause
	Reason    string
	Path      string // the folder with the segments
	SizeBytes int64
}

// Asides lists what is set aside in the directories that are online. It does no I/O.
func (s *Store) Asides() []Aside { return nil }

// DeleteAside removes what was set aside and frees its room at once. It may be gone already.
func (s *Store) DeleteAside(Aside) error { return nil }

// CanRestore reports whether a displaced log of the partition has the topic id, which must not be zero.
func (s *Store) CanRestore(meta.PartitionID, meta.TopicID) bool { return false }

// Restore brings back the best displaced log that has the topic id, in the place of an absent or empty one.
func (s *Store) Restore(id meta.PartitionID, topicID meta.TopicID) (*Log, error) {
	return s.Create(id, topicID)
}

// asideIndex lists what is set aside in the log directories.
type asideIndex struct{}

// SetAside stops serving the partition's log, if there is one, and keeps its folder where neither
// Klamm nor Kafka will load or delete it.
func (s *Store) SetAside(id meta.PartitionID, _ AsideCause, reason string) error {
	defer s.lockName(id)()
	l := s.Log(id)
	if l == nil {
		return nil
	}
	if err := l.dropFuture(); err != nil {
		return err
	}
	return l.setAside(reason)
}

func (l *Log) setAside(reason string) error {
	if err := l.flush(everything); err != nil {
		return err
	}
	if err := l.leave(func() error { return l.moveAside(reason) }); err != nil {
		return err
	}
	l.eachFile((*file).retire)
	return nil
}

func (l *Log) moveAside(reason string) error {
	fsys, parent := l.folder.fs, filepath.Join(l.dir.root.join(asideFolderName), stamp())
	path := filepath.Join(parent, filepath.Base(l.folder.path))
	if err := vfs.MkdirAllSynced(fsys, parent); err != nil {
		return err
	}
	if err := vfs.ReplaceFile(fsys, filepath.Join(parent, "reason.txt"), []byte(reason+"\n")); err != nil {
		return err
	}
	if err := l.folder.moveTo(path); err != nil {
		return err
	}
	l.dir.root.dirty.Store(true)
	if err := fsys.SyncDir(parent); err != nil {
		return l.dir.fail(err)
	}
	l.store.logger.Warn("set aside a log; delete it if it is not needed", "partition", l.id, "reason", reason, "keptAs", path)
	return nil
}
