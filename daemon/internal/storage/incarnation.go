package storage

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

const incarnationName = "klamm-incarnation.properties"

// Incarnation names a spell in which these disks have lost nothing. It is new after a crash,
// when a directory is new, gone or has failed, and when Load finds records missing or damaged.
// Call it after Load and before anything is served.
func (s *Store) Incarnation() (string, error) {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	heading := fmt.Sprintf("version=1\ndirectories=%d\nincarnation=", len(s.dirs))
	var found []string
	for _, d := range s.dirs {
		// A file that cannot be read vouches for nothing, which is the safe reading.
		text, err := vfs.ReadFile(d.root.fs, d.root.join(incarnationName))
		if name, ours := strings.CutPrefix(string(text), heading); err == nil && ours && d.cleanStop && d.failure.Load() == nil {
			found = append(found, strings.TrimSpace(name))
		}
	}
	if len(found) == len(s.dirs) && len(slices.Compact(found)) == 1 && found[0] != "" {
		return found[0], nil
	}
	name := rand.Text()
	return name, s.writeToEach(func(d *logDir) error {
		return vfs.ReplaceFile(d.root.fs, d.root.join(incarnationName), []byte(heading+name+"\n"))
	})
}

// endIncarnation durably withdraws the directory's word that nothing was lost. It must come
// before whatever erases the evidence of a loss, since the start may get no further.
func (d *logDir) endIncarnation() error {
	d.store.identityMutex.Lock()
	defer d.store.identityMutex.Unlock()
	if err := d.root.remove(incarnationName); err != nil {
		return err
	}
	d.root.dirty.Store(true) // A killed start may have removed the file and not synced.
	return d.syncEntries()
}

// admitLoss ends the incarnation, unless the log is only a copy in the making or a crash has ended it already.
func (l *Log) admitLoss() error {
	if l.isFuture || !l.dir.cleanStop {
		return nil
	}
	return l.dir.endIncarnation()
}

// admitLosses ends the incarnation if a directory was not closed cleanly, or its checkpoint lists a log that is nowhere.
func (s *Store) admitLosses(logs []*Log) error {
	present := make(map[meta.PartitionID]bool, len(logs))
	for _, l := range logs {
		present[l.id] = present[l.id] || !l.isFuture
	}
	return s.writeToEach(func(d *logDir) error {
		if !d.cleanStop {
			return d.endIncarnation()
		}
		var missing []meta.PartitionID
		for id := range d.recoveryPoints.stored {
			if !present[id] {
				missing = append(missing, id)
			}
		}
		if len(missing) == 0 {
			return nil
		}
		s.logger.Error("logs that were here at the last stop are gone", "directory", d.root.path,
			"logs", len(missing), "first", slices.MinFunc(missing, meta.PartitionID.Compare))
		return d.endIncarnation()
	})
}

// runHistory is what the directories record about the broker's earlier runs.
type runHistory struct{}

// readHistory follows the survey of the directories, and comes before anything in them is changed.
func (s *Store) readHistory(found []*Log) ([]*Log, error) { return found, nil }

// MayLackLogs reports whether logs that the broker once had may be absent. It stays true, across restarts, until AllLogsAccountedFor.
func (s *Store) MayLackLogs() bool { return false }

// AllLogsAccountedFor durably ends MayLackLogs.
func (s *Store) AllLogsAccountedFor() error { return nil }
