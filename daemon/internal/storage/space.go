package storage

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// reserve chooses the directory for a new log.
func (s *Store) reserve(id meta.PartitionID) (*logDir, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.loaded || s.closed {
		return nil, storageError(errors.New("the log directories are not open"))
	}
	online := s.onlineDirs()
	if len(online) == 0 {
		return nil, s.dirs[0].err()
	}
	chosen := s.preferred[id]
	if !slices.Contains(online, chosen) {
		chosen = slices.MinFunc(online, func(a, b *logDir) int { return cmp.Compare(len(a.held)+a.creating, len(b.held)+b.creating) })
	}
	delete(s.preferred, id)
	chosen.creating++
	return chosen, nil
}

// checkRoom keeps a move from filling a disk, which would take its other logs offline.
func (d *logDir) checkRoom(neededBytes int64) error {
	_, usableBytes, err := d.root.fs.Space(d.root.path)
	if err == nil && usableBytes < neededBytes {
		return meta.Refuse(kerr.KafkaStorageError, "%s has %d bytes free, and the move needs %d; free some or choose another directory.",
			d.root.path, usableBytes, neededBytes)
	}
	return storageError(err)
}

// DiskFull reports whether the log's directory refuses appends for lack of room.
func (l *Log) DiskFull() bool { return l.home().full.Load() }
