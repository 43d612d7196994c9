package storage

import (
	"path/filepath"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/vfs"
)

// LockHolder returns the id of the process that is using a log directory, be it Kafka's JVM or Klamm, or 0 if none is.
// It writes nothing and leaves the lock alone. A holder that cannot be seen from here is vfs.ErrHolderUnknown.
func LockHolder(logDir string) (pid int, err error) {
	return vfs.LockHolder(filepath.Join(logDir, logformat.LockName))
}
