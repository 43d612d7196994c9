package storage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/vfs"
)

const incarnationName = logformat.IncarnationName

// Incarnation is an id that changes whenever the broker may have lost data: after a crash, when a directory is new,
// gone, out of date or has failed, and when records are found missing or damaged. Call it after Load and before
// anything is served.
func (s *Store) Incarnation() (string, error) {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	if s.runs.incarnation != "" {
		return s.runs.incarnation, nil
	}
	heading := fmt.Sprintf("version=1\ndirectories=%d\nincarnation=", len(s.dirs))
	var found []string
	for _, d := range s.dirs {
		// A file that cannot be read counts as a possible loss, which is the safe reading.
		text, err := vfs.ReadFile(d.root.FS, d.root.Join(incarnationName))
		if name, ours := strings.CutPrefix(string(text), heading); err == nil && ours && d.cleanStop && d.failure.Load() == nil {
			found = append(found, strings.TrimSpace(name))
		}
	}
	if len(found) == len(s.dirs) && len(slices.Compact(found)) == 1 && found[0] != "" {
		s.runs.incarnation = found[0]
		return found[0], nil
	}
	name := rand.Text()
	if err := s.writeToEach(func(d *logDir) error { return d.replaceOrRemove(incarnationName, []byte(heading+name+"\n")) }); err != nil {
		return "", err
	}
	s.runs.incarnation = name
	return name, nil
}

// endIncarnation deletes the incarnation file and syncs that, so that the controller treats this broker as having
// possibly lost data. It must come before whatever erases the evidence of a loss, since the broker may crash in
// between.
func (d *logDir) endIncarnation() error {
	d.store.identityMutex.Lock()
	defer d.store.identityMutex.Unlock()
	d.store.runs.incarnation = ""
	d.cancelPostponed(incarnationName)
	if err := d.root.Remove(incarnationName); err != nil {
		return err
	}
	d.root.MarkDirty() // A killed start may have removed the file and not synced.
	return d.syncEntries()
}

// admitLoss ends the incarnation, unless the log is only a copy in the making or a crash has ended it already.
func (l *Log) admitLoss() error {
	if l.isFuture || !l.dir.cleanStop {
		return nil
	}
	return l.dir.endIncarnation()
}

// admitCrashes ends the incarnation if a directory was not closed cleanly.
func (s *Store) admitCrashes() error {
	return s.writeToEach(func(d *logDir) error {
		if d.cleanStop {
			return nil
		}
		return d.endIncarnation()
	})
}

// replaceOrRemove durably replaces a file whose absence is the safe reading, so that a broker starts on a full disk.
func (d *logDir) replaceOrRemove(name string, data []byte) error {
	d.cancelPostponed(name)
	if err := vfs.ReplaceFile(d.root.FS, d.root.Join(name), data); !outOfRoom(err) {
		return err
	}
	// The old file's room may be enough for the new.
	if err := d.root.Remove(name); err != nil {
		return err
	}
	return errors.Join(d.replaceOrPostpone(name, data), d.syncEntries())
}
