package storage

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage/filecache"
)

const fileNameBytesMax = 255

var nameSeed = maphash.MakeSeed()

func (s *Store) lockName(id meta.PartitionID) (unlock func()) {
	mutex := &s.nameMutexes[maphash.Comparable(nameSeed, id)%uint64(len(s.nameMutexes))]
	mutex.Lock()
	return mutex.Unlock
}

func checkName(id meta.PartitionID) error {
	if err := meta.CheckTopicName(id.Topic); err != nil {
		return err
	}
	if id.Index < 0 || len(id.String()) > fileNameBytesMax {
		return meta.Refuse(kerr.InvalidTopicException, "%s cannot be the name of a partition's folder.", id)
	}
	return nil
}

// Create returns the partition's log. If there is none it makes an empty one, in the directory that Move
// asked for or else in that with the most room. It waits for no sync, and calls for different partitions overlap.
// The topic id may be zero.
func (s *Store) Create(id meta.PartitionID, topicID meta.TopicID) (*Log, error) {
	if err := checkName(id); err != nil {
		return nil, err
	}
	defer s.lockName(id)()
	if l := s.Log(id); l != nil {
		if err := l.AssignTopicID(topicID); err != nil {
			return nil, err
		}
		return l, nil
	}
	if err := s.setAsideOrphans(id); err != nil {
		return nil, err
	}
	d, err := s.reserve(id)
	if err != nil {
		return nil, err
	}
	defer func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		d.creating--
	}()
	l := newLog(d, id, id.String())
	if err := s.establish(l, topicID); err != nil {
		return nil, err
	}
	return l, nil
}

// establish gives a new log its folder, and its place in the store.
func (s *Store) establish(l *Log, topicID meta.TopicID) error {
	if err := l.create(topicID, s.formerDirs(l.id)); err != nil {
		if filecache.OutOfDescriptors(err) {
			l.dir.creationRefused.Store(true)
		}
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	l.dir.hold(l)
	s.flushWhenQuiet(l)
	return nil
}

// formerDirs lists the directories whose checkpoints or entries may still have a log of that name.
func (s *Store) formerDirs(id meta.PartitionID) []*logDir {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return slices.DeleteFunc(s.onlineDirs(), func(d *logDir) bool { return !d.departed[id] })
}

// checkOpen fails before Load and after Close, when the directories may be another process's.
func (s *Store) checkOpen() error {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if !s.loaded || s.closed {
		return storageError(errors.New("the log directories are not open"))
	}
	return nil
}

// create needs to know the directories that a log of that name has just left.
func (l *Log) create(topicID meta.TopicID, former []*logDir) error {
	// After a crash, neither the old log's folder nor its checkpoints may be taken for this one's.
	for _, d := range former {
		if err := d.checkpointOrPostpone(); err != nil {
			return d.writeFailed(err)
		}
	}
	if _, err := l.folder.FS.Stat(l.folder.Path()); err == nil {
		return storageError(fmt.Errorf("%s appeared while the broker was running; move it away, or restart the broker to load it", l.folder.Path()))
	}
	if err := l.folder.FS.MkdirAll(l.folder.Path()); err != nil {
		return l.dir.writeFailed(err)
	}
	l.dir.root.MarkDirty()
	l.setSegments([]*segment{newSegment(l.folder, 0)}, 0)
	var err error
	if !topicID.IsZero() {
		err = l.writeTopicID(topicID)
	}
	if err == nil {
		err = l.active().data.Create()
	}
	if err != nil {
		return l.dir.writeFailed(errors.Join(err, l.folder.FS.RemoveAll(l.folder.Path())))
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
	if err := l.dropFuture(); err != nil {
		return err
	}
	return l.delete()
}

// deletedName shortens the topic's name if it must, since nothing reads it again.
func deletedName(id meta.PartitionID) string {
	rest := logformat.MarkedName(id, logformat.DeleteSuffix)[len(id.Topic):]
	return id.Topic[:min(len(id.Topic), fileNameBytesMax-len(rest))] + rest
}

func (l *Log) delete() error {
	path := l.dir.root.Join(deletedName(l.id))
	if err := l.leave(func() error { return l.folder.MoveTo(path) }); err != nil {
		return err
	}
	l.eachFile((*filecache.File).Release)
	l.store.discard(discarded{dir: l.dir, path: path, log: l, due: time.Now().Add(l.settings().FileDeleteDelay)})
	return nil
}

// leave takes the log out of the store, if move succeeds in taking its folder away.
// The log may have failed, and someone else may have removed the folder.
func (l *Log) leave(move func() error) error {
	return l.exclusively(func() error {
		if l.closed.Load() {
			return l.readable()
		}
		if err := l.dir.err(); err != nil {
			return err
		}
		if err := move(); err != nil && !l.dir.lacks(l.folder.Path()) {
			return l.dir.writeFailed(err)
		}
		l.shut()
		d := l.dir
		d.root.MarkDirty()
		d.store.mutex.Lock()
		defer d.store.mutex.Unlock()
		d.letGo(l.id)
		d.store.wake()
		return nil
	})
}

// lacks reports whether the path was removed from a directory that is itself still there.
func (d *logDir) lacks(path string) bool {
	_, err := d.root.FS.Stat(path)
	return errors.Is(err, fs.ErrNotExist) && d.probe() == nil
}

// LogsOf lists the logs of one topic in order, without futures. It is asked after each change in a large job, when
// sorting a whole directory again would cost far more than looking at every log.
func (s *Store) LogsOf(topic string) (logs []*Log) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	for _, d := range s.dirs {
		for l := range d.held.OfTopic(topic) {
			if !l.isFuture {
				logs = append(logs, l)
			}
		}
	}
	slices.SortFunc(logs, compareLogs)
	return logs
}

// AllDirsOnline reports whether no log directory has failed.
func (s *Store) AllDirsOnline() bool { return len(s.onlineDirs()) == len(s.dirs) }
