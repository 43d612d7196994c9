package storage

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"klamm/daemon/internal/vfs"
)

const incarnationName = "klamm-incarnation.properties"

// Incarnation names a spell in which these disks have lost nothing. It is new after a crash,
// and when a directory is new, gone or has failed. Call it after Load and before anything is served.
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
