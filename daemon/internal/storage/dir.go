package storage

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
)

// logDir is one of log.dirs.
type logDir struct {
	store     *Store
	root      *filecache.Folder
	lock      io.Closer // nil if it could not be taken
	identity  logformat.Identity
	cleanStop bool
	failure   atomic.Pointer[error]
	full      atomic.Bool // it refuses appends
	space     space
	unread    bool          // it failed at the start, so any partition may be in it
	arrivals  chan struct{} // wakes runMoves

	creationRefused atomic.Bool  // for lack of descriptors, since the last review
	awaitedBytes    atomic.Int64 // what its replicas have yet to copy, as last estimated

	syncMutex sync.Mutex

	checkpointMutex                                     sync.Mutex
	recoveryPoints, highWatermarks, starts, cleanedEnds checkpoint

	// Guarded by the store's mutex.
	held     meta.PartitionMap[*Log]   // futures too
	inOrder  atomic.Pointer[[]*Log]    // the same, or nil after a change; any reader may set it
	incoming map[meta.PartitionID]*Log // the logs that those follow
	creating int
	newLogs  map[meta.PartitionID]time.Time // put here by the store's own choice, just now or still being copied
	departed map[meta.PartitionID]bool      // gone, though a checkpoint or a crash could still bring up the name
}

func newDir(store *Store, fsys vfs.FS, path string) *logDir {
	return &logDir{
		store: store, root: store.files.Folder(fsys, path), identity: logformat.Identity{Broker: meta.NoBroker},
		incoming: map[meta.PartitionID]*Log{}, departed: map[meta.PartitionID]bool{},
		arrivals: make(chan struct{}, 1), newLogs: map[meta.PartitionID]time.Time{},
		space: space{measureDue: make(chan struct{}, 1), postponed: map[string][]byte{}},

		recoveryPoints: checkpoint{name: logformat.RecoveryPointsName, offsetOf: func(l *Log) meta.Offset { return l.recoveryPoint.load() }},
		highWatermarks: checkpoint{name: logformat.HighWatermarksName, offsetOf: (*Log).HighWatermark},
		starts:         checkpoint{name: logformat.StartsName, offsetOf: checkpointedStartOffset},
		cleanedEnds:    checkpoint{name: logformat.CleanedUpToName, offsetOf: cleanedBelow},
	}
}

// open locks the directory and reads its identity.
func (d *logDir) open() error {
	fsys, path := d.root.FS, d.root.Path()
	if err := vfs.MkdirAllSynced(fsys, path); err != nil {
		return fmt.Errorf("log directory %s cannot be used; check log.dirs and its permissions: %w", path, err)
	}
	lock, err := fsys.Lock(d.root.Join(logformat.LockName))
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("log directory %s is in use: another broker holds its %s; stop that broker or change log.dirs", path, logformat.LockName)
	}
	if err != nil {
		return fmt.Errorf("log directory %s cannot be used; check log.dirs and its permissions: %w", path, err)
	}
	d.lock = lock
	if d.identity, err = logformat.ReadIdentity(d.root.FS, d.root.Path()); err != nil {
		return err
	}
	return d.measure()
}

func (d *logDir) checkpoints() []*checkpoint {
	return []*checkpoint{&d.recoveryPoints, &d.highWatermarks, &d.starts, &d.cleanedEnds}
}

// logs lists what the directory holds, in order of partition. The slice is shared.
func (d *logDir) logs() []*Log {
	d.store.mutex.RLock()
	defer d.store.mutex.RUnlock()
	logs := d.inOrder.Load()
	if logs == nil {
		logs = new(d.held.Sorted())
		d.inOrder.Store(logs)
	}
	return *logs
}

// hold needs the store's mutex, as does letGo.
func (d *logDir) hold(l *Log) {
	d.held.Set(l.id, l)
	d.inOrder.Store(nil)
}

func (d *logDir) letGo(id meta.PartitionID) {
	d.held.Delete(id)
	d.departed[id] = true
	d.inOrder.Store(nil)
}

// survey reads the checkpoints and lists the logs and futures, which are yet to be loaded.
func (d *logDir) survey() ([]*Log, error) {
	entries, err := d.root.FS.ReadDir(d.root.Path())
	if err != nil {
		return nil, err
	}
	var partitions []*Log
	lookers := routine.NewGroup(cleanLoadersPerDir)
	for _, entry := range entries {
		name, path := entry.Name(), d.root.Join(entry.Name())
		id, ok := meta.ParsePartitionID(name)
		switch {
		case name == logformat.CleanStopName:
			d.cleanStop = true
		case entry.Type().IsRegular() || name == "lost+found" || name == logformat.AsideFolderName:
		case ok && id.String() == name && meta.CheckTopicName(id.Topic) == nil:
			l := newLog(d, id, name)
			lookers.Go(func() (err error) {
				if l.isFuture, err = isArriving(l.folder); err == nil || d.brokenBy(err) {
					return err
				}
				l.Fail(err)
				return nil
			})
			partitions = append(partitions, l)
		case logformat.IsMarked(name, logformat.FutureSuffix):
			id, _ = meta.ParsePartitionID(name[:strings.LastIndexByte(name, '.')])
			f := newLog(d, id, name)
			f.isFuture, partitions = true, append(partitions, f)
		case logformat.IsMarked(name, logformat.DeleteSuffix):
			lookers.Go(func() error { return d.keepOrDiscard(path) })
		case logformat.IsMarked(name, logformat.StraySuffix):
			d.store.logger.Warn("leaving alone a copy of a partition that Kafka made; delete it if it is not needed", "folder", path)
		default:
			d.store.logger.Warn("ignoring a folder that is not a partition; Kafka would refuse to start with it", "folder", path)
		}
	}
	if err := lookers.Wait(); err != nil {
		return nil, err
	}
	for _, c := range d.checkpoints() {
		if err := d.readCheckpoint(c); err != nil {
			return nil, err
		}
	}
	if !d.cleanStop && len(partitions) > 0 {
		d.store.logger.Info("recovering a log directory that was not closed cleanly", "directory", d.root.Path(), "logs", len(partitions))
		d.root.MarkDirty()
	}
	return partitions, nil
}

func (d *logDir) saved(id meta.PartitionID) logformat.Checkpointed {
	return logformat.Checkpointed{
		CleanStop: d.cleanStop, RecoveryPoint: d.recoveryPoints.stored.Get(id),
		HighWatermark: d.highWatermarks.stored.Get(id), Start: d.starts.stored.Get(id), CleanedEnd: d.cleanedEnds.stored.Get(id),
	}
}

// beginWriting withdraws, before the first append, whatever the disk claims that may not stay true.
func (d *logDir) beginWriting() error {
	if err := d.root.Remove(logformat.CleanStopName); err != nil {
		return err
	}
	return d.checkpointOrPostpone()
}

// markCleanStop follows the closing of every log. It leaves the mark out if any log needs recovery.
func (d *logDir) markCleanStop() error {
	if err := errors.Join(d.checkpointAll(), d.writePostponed()); err != nil {
		return err
	}
	if d.hasPostponed() || slices.ContainsFunc(d.logs(), func(l *Log) bool { return l.Failure() != nil || l.needsRecovery }) {
		d.store.logger.Warn("a log directory is full or has a log that failed, so the next start will recover it", "directory", d.root.Path())
		return nil
	}
	if err := d.root.Write(logformat.CleanStopName, nil, true); err != nil {
		return err
	}
	return d.syncEntries()
}

// syncEntries makes the creation and removal of folders durable. One sync serves all who were waiting for it.
func (d *logDir) syncEntries() error {
	d.syncMutex.Lock()
	defer d.syncMutex.Unlock()
	return d.root.Sync()
}

// setAsideGarbage keeps an unreadable file that can be done without.
func (d *logDir) setAsideGarbage(folder *filecache.Folder, name string, damage error) error {
	kept, err := setAsideFile(folder, name)
	if err == nil {
		d.store.logger.Warn("set aside an unreadable file, which will be rebuilt", "file", folder.Join(name), "reason", damage, "keptAs", kept)
	}
	return err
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
