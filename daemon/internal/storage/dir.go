package storage

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// The entries of a log directory, besides partitions and checkpoints.
const (
	lockName      = ".lock"
	cleanStopName = ".kafka_cleanshutdown"

	deleteSuffix = "-delete"
	futureSuffix = "-future"
	straySuffix  = "-stray"

	// asideFolderName holds the logs that were set aside. Kafka starts only if every folder is named like
	// a partition, so this one is, though no topic can have that name. Kafka never looks into its subfolders.
	asideFolderName = "klamm+aside-0"
)

// logDir is one of log.dirs.
type logDir struct {
	store     *Store
	root      *folder
	lock      io.Closer
	identity  Identity
	cleanStop bool
	failure   atomic.Pointer[error]

	syncMutex sync.Mutex

	checkpointMutex                                     sync.Mutex
	recoveryPoints, highWatermarks, starts, cleanedEnds checkpoint

	// Guarded by the store's mutex.
	held     map[meta.PartitionID]*Log
	creating int
	departed map[meta.PartitionID]bool // gone, though a checkpoint or a crash could still bring up the name
}

func openDir(store *Store, fsys vfs.FS, path string) (*logDir, error) {
	d := &logDir{
		store: store, root: &folder{fs: fsys, cache: store.files, path: path},
		held: map[meta.PartitionID]*Log{}, departed: map[meta.PartitionID]bool{},

		recoveryPoints: checkpoint{name: "recovery-point-offset-checkpoint", offsetOf: func(l *Log) meta.Offset { return l.recoveryPoint.load() }},
		highWatermarks: checkpoint{name: "replication-offset-checkpoint", offsetOf: (*Log).HighWatermark},
		starts:         checkpoint{name: "log-start-offset-checkpoint", offsetOf: hiddenBelow},
		cleanedEnds:    checkpoint{name: "cleaner-offset-checkpoint", offsetOf: cleanedBelow},
	}
	err := vfs.MkdirAllSynced(fsys, path)
	if err == nil {
		d.lock, err = fsys.Lock(d.root.join(lockName))
	}
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("log directory %s is in use: another broker holds its %s; stop that broker or change log.dirs", path, lockName)
	}
	if err != nil {
		return nil, fmt.Errorf("log directory %s cannot be used; check log.dirs and its permissions: %w", path, err)
	}
	if d.identity, err = d.readIdentity(); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

func (d *logDir) checkpoints() []*checkpoint {
	return []*checkpoint{&d.recoveryPoints, &d.highWatermarks, &d.starts, &d.cleanedEnds}
}

func (d *logDir) logs() []*Log {
	d.store.mutex.RLock()
	defer d.store.mutex.RUnlock()
	return slices.AppendSeq(make([]*Log, 0, len(d.held)), maps.Values(d.held))
}

// survey reads the checkpoints and lists the partitions.
func (d *logDir) survey() ([]meta.PartitionID, error) {
	entries, err := d.root.fs.ReadDir(d.root.path)
	if err != nil {
		return nil, err
	}
	var partitions []meta.PartitionID
	for _, entry := range entries {
		name, path := entry.Name(), d.root.join(entry.Name())
		id, ok := meta.ParsePartitionID(name)
		switch {
		case name == cleanStopName:
			d.cleanStop = true
		case entry.Type().IsRegular() || name == "lost+found" || name == asideFolderName:
		case ok && id.String() == name && meta.CheckTopicName(id.Topic) == nil:
			partitions = append(partitions, id)
		case isMarked(name, deleteSuffix):
			d.store.discard(discarded{dir: d, path: path})
		case isMarked(name, futureSuffix) || isMarked(name, straySuffix):
			d.store.logger.Warn("leaving alone a copy of a partition that Kafka made; delete it if it is not needed", "folder", path)
		default:
			d.store.logger.Warn("ignoring a folder that is not a partition; Kafka would refuse to start with it", "folder", path)
		}
	}
	for _, c := range d.checkpoints() {
		if err := d.readCheckpoint(c); err != nil {
			return nil, err
		}
	}
	if !d.cleanStop && len(partitions) > 0 {
		d.store.logger.Info("recovering a log directory that was not closed cleanly", "directory", d.root.path, "logs", len(partitions))
		d.root.dirty.Store(true)
	}
	return partitions, nil
}

// isMarked reports whether the name has Kafka's form topic-N.UNIQUE-suffix.
func isMarked(name, suffix string) bool {
	dot := strings.LastIndexByte(name, '.')
	_, ok := meta.ParsePartitionID(name[:max(dot, 0)])
	return ok && strings.HasSuffix(name, suffix)
}

func (d *logDir) saved(id meta.PartitionID) saved {
	return saved{
		cleanStop: d.cleanStop, recoveryPoint: d.recoveryPoints.stored[id],
		highWatermark: d.highWatermarks.stored[id], start: d.starts.stored[id], cleanedEnd: d.cleanedEnds.stored[id],
	}
}

// beginWriting withdraws, before the first append, whatever the disk claims that may not stay true.
func (d *logDir) beginWriting() error {
	if err := d.root.remove(cleanStopName); err != nil {
		return err
	}
	return d.checkpointAll()
}

// markCleanStop follows the closing of every log.
func (d *logDir) markCleanStop() error {
	if err := d.checkpointAll(); err != nil {
		return err
	}
	if err := d.root.write(cleanStopName, nil, true); err != nil {
		return err
	}
	return d.syncEntries()
}

// syncEntries makes the creation and removal of folders durable. One sync serves all who were waiting for it.
func (d *logDir) syncEntries() error {
	d.syncMutex.Lock()
	defer d.syncMutex.Unlock()
	return d.root.sync()
}

// setAsideGarbage keeps an unreadable file that can be done without.
func (d *logDir) setAsideGarbage(folder *folder, name string, damage error) error {
	kept, err := folder.setAside(name)
	if err == nil {
		d.store.logger.Warn("set aside an unreadable file, which will be rebuilt", "file", folder.join(name), "reason", damage, "keptAs", kept)
	}
	return err
}

// err is why the directory takes no more writes, or nil.
func (d *logDir) err() error {
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// fail stops all writing to the directory. After a failed write or sync, only recovery can say what is on disk.
func (d *logDir) fail(cause error) error {
	err := storageError(fmt.Errorf("log directory %s has failed; free or repair the disk and restart the broker: %w", d.root.path, cause))
	if d.failure.CompareAndSwap(nil, &err) {
		d.store.logger.Error("a log directory has failed", "directory", d.root.path, "error", cause)
		d.store.wake()
	}
	return err
}

// writeFailed is fail, unless the process merely ran out of descriptors, which changes no file and passes.
func (d *logDir) writeFailed(cause error) error {
	if errors.Is(cause, syscall.EMFILE) || errors.Is(cause, syscall.ENFILE) {
		return storageError(fmt.Errorf("%w; raise the limit on open files", cause))
	}
	return d.fail(cause)
}

// diskError matches both its cause and kerr.KafkaStorageError.
type diskError struct{ cause error }

func (e diskError) Error() string   { return e.cause.Error() }
func (e diskError) Unwrap() []error { return []error{kerr.KafkaStorageError, e.cause} }

func storageError(cause error) error {
	if cause == nil {
		return nil
	}
	return diskError{cause}
}
