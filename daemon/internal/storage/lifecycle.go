package storage

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/maphash"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

const fileNameBytesMax = 255

var nameSeed = maphash.MakeSeed()

func (s *Store) lockName(id meta.PartitionID) (unlock func()) {
	mutex := &s.nameMutexes[maphash.Comparable(nameSeed, id)%uint64(len(s.nameMutexes))]
	mutex.Lock()
	return mutex.Unlock
}

// Create returns the partition's log, making an empty one in the directory with the fewest if there is none.
// It waits for no sync, and calls for different partitions overlap. The topic id may be zero.
func (s *Store) Create(id meta.PartitionID, topicID meta.TopicID) (*Log, error) {
	if err := meta.CheckTopicName(id.Topic); err != nil {
		return nil, err
	}
	if id.Index < 0 || len(id.String()) > fileNameBytesMax {
		return nil, meta.Refuse(kerr.InvalidTopicException, "%s cannot be the name of a partition's folder.", id)
	}
	defer s.lockName(id)()
	if l := s.Log(id); l != nil {
		if err := l.AssignTopicID(topicID); err != nil {
			return nil, err
		}
		return l, nil
	}
	d, former, err := s.reserve(id)
	if err != nil {
		return nil, err
	}
	l := newLog(d, id)
	err = l.create(topicID, former)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	d.creating--
	if err != nil {
		return nil, err
	}
	d.held[id] = l
	s.flushSoon(l)
	return l, nil
}

// reserve chooses the directory for a new log, and lists those that a log of that name has just left.
func (s *Store) reserve(id meta.PartitionID) (chosen *logDir, former []*logDir, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.loaded || s.closed {
		return nil, nil, storageError(errors.New("the log directories are not open"))
	}
	healthy := slices.DeleteFunc(slices.Clone(s.dirs), func(d *logDir) bool { return d.err() != nil })
	if len(healthy) == 0 {
		return nil, nil, s.dirs[0].err()
	}
	chosen = slices.MinFunc(healthy, func(a, b *logDir) int { return cmp.Compare(len(a.held)+a.creating, len(b.held)+b.creating) })
	chosen.creating++
	return chosen, slices.DeleteFunc(slices.Clone(s.dirs), func(d *logDir) bool { return !d.departed[id] }), nil
}

func (l *Log) create(topicID meta.TopicID, former []*logDir) error {
	// After a crash, neither the old log's folder nor its checkpoints may be taken for this one's.
	for _, d := range former {
		if err := d.checkpointAll(); err != nil {
			return d.writeFailed(err)
		}
	}
	if _, err := l.folder.fs.Stat(l.folder.path); err == nil {
		return storageError(fmt.Errorf("%s appeared while the broker was running; move it away, or restart the broker to load it", l.folder.path))
	}
	if err := l.folder.fs.MkdirAll(l.folder.path); err != nil {
		return l.dir.writeFailed(err)
	}
	l.dir.root.dirty.Store(true)
	l.setSegments([]*segment{newSegment(l.folder, 0)}, 0)
	var err error
	if !topicID.IsZero() {
		err = l.writeTopicID(topicID)
	}
	if err == nil {
		err = l.active().data.create()
	}
	if err != nil {
		return l.dir.writeFailed(errors.Join(err, l.folder.fs.RemoveAll(l.folder.path)))
	}
	return nil
}

// Delete removes the partition's log, if there is one. Its files stay for file.delete.delay.ms
// under a name that marks them, so that responses on their way out can finish.
func (s *Store) Delete(id meta.PartitionID) error {
	defer s.lockName(id)()
	l := s.Log(id)
	if l == nil {
		return nil
	}
	var unique [16]byte
	rand.Read(unique[:])
	suffix := fmt.Sprintf("-%d.%x%s", id.Index, unique, deleteSuffix)
	path := l.dir.root.join(id.Topic[:min(len(id.Topic), fileNameBytesMax-len(suffix))] + suffix)
	if err := l.leave(func() error { return l.folder.moveTo(path) }); err != nil {
		return err
	}
	l.eachFile((*file).release)
	s.discard(discarded{dir: l.dir, path: path, log: l, due: time.Now().Add(l.settings().FileDeleteDelay)})
	return nil
}

// SetAside stops serving the partition's log, if there is one, and keeps its folder where neither
// Klamm nor Kafka will load or delete it.
func (s *Store) SetAside(id meta.PartitionID, reason string) error {
	defer s.lockName(id)()
	l := s.Log(id)
	if l == nil {
		return nil
	}
	if err := l.flush(everything); err != nil {
		return err
	}
	fsys, parent := l.folder.fs, filepath.Join(l.dir.root.join(asideFolderName), stamp())
	path := filepath.Join(parent, id.String())
	err := l.leave(func() error {
		if err := vfs.MkdirAllSynced(fsys, parent); err != nil {
			return err
		}
		if err := vfs.ReplaceFile(fsys, filepath.Join(parent, "reason.txt"), []byte(reason+"\n")); err != nil {
			return err
		}
		if err := l.folder.moveTo(path); err != nil {
			return err
		}
		if err := fsys.SyncDir(parent); err != nil {
			return l.dir.fail(err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	l.eachFile((*file).retire)
	s.logger.Warn("set aside a log; delete it if it is not needed", "partition", id, "reason", reason, "keptAs", path)
	return nil
}

// leave takes the log out of the store, if move succeeds in taking its folder away.
func (l *Log) leave(move func() error) error {
	return l.exclusively(func() error {
		if err := l.writable(); err != nil {
			return err
		}
		if err := move(); err != nil {
			return l.dir.writeFailed(err)
		}
		l.shut()
		d := l.dir
		d.root.dirty.Store(true)
		d.store.mutex.Lock()
		defer d.store.mutex.Unlock()
		delete(d.held, l.id)
		d.departed[l.id] = true
		d.store.wake()
		return nil
	})
}
