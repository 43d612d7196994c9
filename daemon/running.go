package daemon

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
)

// RunningBroker is a process, Klamm's or Kafka's, that holds the lock on a broker's log directory.
type RunningBroker struct {
	PID    int    `json:"pid"`
	ID     int32  `json:"broker"` // -1 if the directory names none yet
	LogDir string `json:"log_dir"`
}

// RunningBrokers finds the processes that use the log directories of a broker's properties. With nil, it finds every
// broker on this machine whose process this user may look into, which needs Linux. It never goes by a process's name.
func RunningBrokers(properties map[string]string) (found []RunningBroker, _ error) {
	add := func(broker RunningBroker) {
		if !slices.ContainsFunc(found, func(other RunningBroker) bool { return other.PID == broker.PID && other.ID == broker.ID }) {
			found = append(found, broker)
		}
	}
	if properties == nil {
		for _, lock := range vfs.LocksNamed("/proc", logformat.LockName) {
			// Other programs have locks of this name too, but no meta.properties beside them.
			dir := filepath.Dir(lock.Path)
			identity, err := logformat.ReadIdentity(vfs.OS, filepath.Join("/proc", strconv.Itoa(lock.PID), "root", dir))
			if err == nil && identity.Broker != meta.NoBroker {
				add(RunningBroker{lock.PID, int32(identity.Broker), dir})
			}
		}
		return found, nil
	}
	dirs, err := config.LogDirsOf(properties)
	for _, dir := range dirs {
		pid, lockErr := storage.LockHolder(dir)
		if err = errors.Join(err, lockErr); pid != 0 {
			identity, readErr := logformat.ReadIdentity(vfs.OS, dir)
			if readErr != nil {
				identity.Broker = meta.NoBroker // The lock is proof enough.
			}
			add(RunningBroker{pid, int32(identity.Broker), dir})
		}
	}
	return found, err
}
