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
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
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
	lock      io.Closer // nil if it could not be taken
	identity  Identity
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
	held     map[meta.PartitionID]*Log // futures too
	inOrder  atomic.Pointer[[]*Log]    // the same, or nil after a change; any reader may set it
	incoming map[meta.PartitionID]*Log // the logs that those follow
	creating int
	newLogs  map[meta.PartitionID]time.Time // put here by the store's own choice, just now or still being copied
	departed map[meta.PartitionID]bool      // gone, though a checkpoint or a crash could still bring up the name
}

func newDir(store *Store, fsys vfs.FS, path string) *logDir {
	return &logDir{
		store: store, root: &folder{fs: reclaimingFS{fsys, store.files}, cache: store.files, path: path}, identity: Identity{Broker: meta.NoBroker},
		held: map[meta.PartitionID]*Log{}, incoming: map[meta.PartitionID]*Log{}, departed: map[meta.PartitionID]bool{},
		arrivals: make(chan struct{}, 1), newLogs: map[meta.PartitionID]time.Time{},
		space: space{measureDue: make(chan struct{}, 1), postponed: map[string][]byte{}},

		recoveryPoints: checkpoint{name: "recovery-point-offset-checkpoint", offsetOf: func(l *Log) meta.Offset { return l.recoveryPoint.load() }},
		highWatermarks: checkpoint{name: "replication-offset-checkpoint", offsetOf: (*Log).HighWatermark},
		starts:         checkpoint{name: "log-start-offset-checkpoint", offsetOf: hiddenBelow},
		cleanedEnds:    checkpoint{name: "cleaner-offset-checkpoint", offsetOf: cleanedBelow},
	}
}

// open locks the directory and reads its identity.
func (d *logDir) open() error {
	fsys, path := d.root.fs, d.root.path
	if err := vfs.MkdirAllSynced(fsys, path); err != nil {
		return fmt.Errorf("log directory %s cannot be used; check log.dirs and its permissions: %w", path, err)
	}
	lock, err := fsys.Lock(d.root.join(lockName))
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("log directory %s is in use: another broker holds its %s; stop that broker or change log.dirs", path, lockName)
	}
	if err != nil {
		return fmt.Errorf("log directory %s cannot be used; check log.dirs and its permissions: %w", path, err)
	}
	d.lock = lock
	if d.identity, err = d.readIdentity(); err != nil {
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
		logs = new(slices.SortedFunc(maps.Values(d.held), compareLogs))
		d.inOrder.Store(logs)
	}
	return *logs
}

// hold needs the store's mutex, as does letGo.
func (d *logDir) hold(l *Log) {
	d.held[l.id] = l
	d.inOrder.Store(nil)
}

func (d *logDir) letGo(id meta.PartitionID) {
	delete(d.held, id)
	d.departed[id] = true
	d.inOrder.Store(nil)
}

// survey reads the checkpoints and lists the logs and futures, which are yet to be loaded.
func (d *logDir) survey() ([]*Log, error) {
	entries, err := d.root.fs.ReadDir(d.root.path)
	if err != nil {
		return nil, err
	}
	var partitions []*Log
	lookers := routine.NewGroup(cleanLoadersPerDir)
	for _, entry := range entries {
		name, path := entry.Name(), d.root.join(entry.Name())
		id, ok := meta.ParsePartitionID(name)
		switch {
		case name == cleanStopName:
			d.cleanStop = true
		case entry.Type().IsRegular() || name == "lost+found" || name == asideFolderName:
		case ok && id.String() == name && meta.CheckTopicName(id.Topic) == nil:
			l := newLog(d, id, name)
			lookers.Go(func() (err error) {
				if l.isFuture, err = l.folder.isArriving(); err == nil || d.brokenBy(err) {
					return err
				}
				l.Fail(err)
				return nil
			})
			partitions = append(partitions, l)
		case isMarked(name, futureSuffix):
			id, _ = meta.ParsePartitionID(name[:strings.LastIndexByte(name, '.')])
			f := newLog(d, id, name)
			f.isFuture, partitions = true, append(partitions, f)
		case isMarked(name, deleteSuffix):
			d.store.discard(discarded{dir: d, path: path})
		case isMarked(name, straySuffix):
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
	return d.checkpointOrPostpone()
}

// markCleanStop follows the closing of every log. It leaves the mark out if any log needs recovery.
func (d *logDir) markCleanStop() error {
	if err := errors.Join(d.checkpointAll(), d.writePostponed()); err != nil {
		return err
	}
	if d.hasPostponed() || slices.ContainsFunc(d.logs(), func(l *Log) bool { return l.Failure() != nil || l.needsRecovery }) {
		d.store.logger.Warn("a log directory is full or has a log that failed, so the next start will recover it", "directory", d.root.path)
		return nil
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
