// Package storage keeps partition logs on disk in Apache Kafka's layout, so that either broker starts on what the other
// wrote. A Store is Kafka's LogManager, and a Log its UnifiedLog. The formats are in logformat, the producers' state in
// producerstate, and what compaction keeps in cleaner.
//
// Invariants:
//   - An append is one write to the page cache. Indexes, leader epochs and producer state all follow from the batches,
//     so they reach the disk later, but always before the log's recovery point passes them.
//   - After a crash, whatever lies above the recovery point is verified, and the rest is derived anew.
//   - Log start offset <= last stable offset <= high watermark <= log end offset.
//   - Only retention, compaction, StartAfresh and an order to delete erase committed records. Damage and truncation set them aside.
//   - An error fails one log, unless the disk itself is at fault.
//
// Lock order: a partition's name (Store.lockName), then the five locks of its Log in the order of their fields, then
// its directory's checkpointMutex, then Store.mutex.
package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
)

const (
	// closersPerDir is high because a file system commits concurrent syncs together.
	closersPerDir = 32
	// cleanLoadersPerDir is high because loading a cleanly closed log is a chain of small reads.
	cleanLoadersPerDir = 32
	// bulkLogsMin is from how many logs one sync of the whole volume is quicker than their own.
	bulkLogsMin = 64
)

// Options is what a Store works with.
type Options struct {
	FS       vfs.FS
	Settings *config.Live
	Log      *slog.Logger
}

// Store is the logs in a broker's log directories. Use it in the order Open, Load, Run, Close.
type Store struct {
	settings *config.Live
	logger   *slog.Logger
	files    *filecache.Cache
	dirs     []*logDir

	cleanerThrottle, moveThrottle *routine.TokenBucket
	failures                      chan struct{}

	identityMutex sync.Mutex
	session       int64

	asides  asideIndex
	deleted deletedLogs
	runs    runHistory

	// nameMutexes keep the creation and removal of one partition apart, yet let different ones overlap.
	nameMutexes [64]sync.Mutex

	mutex          sync.RWMutex
	loaded, closed bool
	preferred      map[meta.PartitionID]*logDir // for logs that are yet to be created

	queuesMutex                 sync.Mutex
	unflushed                   []*Log    // each at most once
	newLogs                     []*Log    // yet to be queued for their first flush
	firstPutOffAt, lastPutOffAt time.Time // of the flushes of newLogs
	discarded                   []discarded
	woken                       chan struct{}
}

// Open creates and locks the log directories and reads their meta.properties. It touches no data.
// Here and in Load, a directory whose disk fails is taken offline, which is an error only if it is the last.
func Open(options Options) (*Store, error) {
	s := &Store{
		settings: options.Settings, logger: options.Log, files: filecache.New(options.Settings.Broker().Descriptors.Logs, options.Log),
		preferred: map[meta.PartitionID]*logDir{}, woken: make(chan struct{}, 1), failures: make(chan struct{}, 1),
	}
	s.deleted.logs, s.deleted.unsynced = map[deletedKey]*deletedLog{}, map[*logDir][]string{}
	const burst = 100 * time.Millisecond
	s.cleanerThrottle = routine.NewTokenBucket(func() float64 { return s.settings.Broker().Cleaner.BytesPerSecondMax }, burst)
	s.moveThrottle = routine.NewTokenBucket(func() float64 { return float64(s.settings.Broker().DiskMoveRate) }, burst)
	for _, path := range s.settings.Broker().LogDirs {
		d := newDir(s, options.FS, path)
		s.dirs = append(s.dirs, d)
		if err := d.open(); blamesDisk(err) {
			d.failUnread(err)
		} else if err != nil {
			return nil, errors.Join(err, s.Close())
		} else if err := d.identity.Check(path, s.Identity()); err != nil {
			return nil, errors.Join(fmt.Errorf("the directories in log.dirs do not belong together: %w", err), s.Close())
		}
	}
	if err := s.CheckAnyOnline(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.session = s.readSession()
	return s, nil
}

// Load opens every log, and recovers those in directories that were not closed cleanly.
func (s *Store) Load(ctx context.Context) error {
	var found []*Log
	for _, d := range s.onlineDirs() {
		logs, err := d.survey()
		if found = append(found, logs...); blamesDisk(err) {
			d.failUnread(err)
		} else if err != nil {
			return storageError(fmt.Errorf("load log directory %s: %w", d.root.Path(), err))
		}
	}
	found, err := s.readHistory(found)
	if err != nil {
		return err
	}
	logs, err := s.sortOut(found)
	if err != nil {
		return err
	}
	if err := s.admitCrashes(); err != nil {
		return err
	}
	// In order of name the directories take turns, so that every disk is busy.
	slices.SortFunc(logs, compareLogs)
	group, groupCtx := routine.NewGroupContext(ctx, len(s.dirs)*s.loadersPerDir())
	for _, l := range logs {
		group.Go(func() error {
			if err := groupCtx.Err(); err != nil || l.dir.err() != nil {
				return err
			}
			return l.loadOrFail(groupCtx)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := s.begin(logs); err != nil {
		return err
	}
	return s.recordRun(logs)
}

func (s *Store) loadersPerDir() int {
	loaders := cleanLoadersPerDir
	if slices.ContainsFunc(s.onlineDirs(), func(d *logDir) bool { return !d.cleanStop }) {
		loaders = min(2*runtime.GOMAXPROCS(0), 16) // Recovery reads whole segments.
	}
	return max(loaders, s.settings.Broker().RecoveryThreadsPerDir)
}

func (s *Store) begin(logs []*Log) error {
	for _, d := range s.dirs {
		d.unread = d.err() != nil
	}
	s.mutex.Lock()
	for _, l := range logs {
		if !l.dir.unread {
			l.dir.hold(l)
		}
	}
	s.mutex.Unlock()
	if err := s.writeToEach((*logDir).beginWriting); err != nil {
		return err
	}
	for _, f := range logs {
		if !f.isFuture {
			continue
		}
		resume := s.resumeMove
		if f.Failure() != nil {
			resume = s.dropFailedFuture
		}
		if err := resume(f); err != nil && f.offline() == nil {
			return err
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.loaded = true
	return nil
}

// writeToEach runs a write in every directory that is online. It may take any but the last offline.
func (s *Store) writeToEach(write func(*logDir) error) error {
	for _, d := range s.dirs {
		if err := d.writeNow(func() error { return write(d) }); err != nil && d.err() == nil {
			return err
		}
	}
	return s.CheckAnyOnline()
}

// Close syncs every log and unlocks the directories; Run must have returned.
// A directory is marked as cleanly stopped only if Load finished and nothing in it has failed.
func (s *Store) Close() error {
	for i := range s.nameMutexes {
		s.nameMutexes[i].Lock()
		defer s.nameMutexes[i].Unlock()
	}
	s.mutex.Lock()
	loaded, closed := s.loaded, s.closed
	s.closed = true
	s.mutex.Unlock()
	if closed {
		return nil
	}
	errs := make([]error, len(s.dirs))
	anyOnline := s.CheckAnyOnline() == nil
	group := routine.NewGroup(routine.Unlimited)
	for i, d := range s.dirs {
		group.Go(func() error {
			reported := anyOnline && d.err() != nil // The broker has been doing without it.
			if errs[i] = d.close(loaded); d.lock != nil {
				errs[i] = errors.Join(errs[i], d.lock.Close())
			}
			if reported {
				errs[i] = nil
			}
			return nil
		})
	}
	_ = group.Wait() // Every error is in errs.
	for _, trash := range s.takeDiscarded(func(discarded) bool { return true }) {
		trash.retire() // The next start deletes them.
	}
	return errors.Join(errs...)
}

func (d *logDir) close(loaded bool) error {
	if !loaded {
		return nil
	}
	d.attempt(d.syncKept)
	if err := d.closeLogs(); err != nil {
		return err
	}
	if err := d.err(); err != nil {
		return err
	}
	err := d.markCleanStop()
	if outOfRoom(err) {
		d.store.logger.Warn("a log directory is full, so the next start will recover it", "directory", d.root.Path())
		return nil
	}
	return storageError(err)
}

// closeLogs would need several syncs for each log. With many, it syncs the whole volume
// instead: once for the records, and again for the files that are derived from them.
func (d *logDir) closeLogs() error {
	logs, inBulk := d.logs(), false
	if len(logs) >= bulkLogsMin && d.err() == nil {
		err := d.root.FS.SyncVolume(d.root.Path())
		if inBulk = err == nil; err != nil && !errors.Is(err, errors.ErrUnsupported) && !filecache.OutOfDescriptors(err) {
			_ = d.fail(err) // each log reports it as it closes
		}
	}
	group := routine.NewGroup(closersPerDir)
	for _, l := range logs {
		l.folder.SyncedInBulk.Store(inBulk)
		group.Go(l.close)
	}
	if err := group.Wait(); err != nil || !inBulk {
		return err
	}
	return storageError(d.root.FS.SyncVolume(d.root.Path()))
}

func compareLogs(a, b *Log) int { return a.id.Compare(b.id) }

// Logs lists every log, in order of partition.
func (s *Store) Logs() []*Log {
	var logs []*Log
	for _, d := range s.dirs {
		logs = append(logs, d.logs()...)
	}
	logs = slices.DeleteFunc(logs, (*Log).IsFuture)
	slices.SortFunc(logs, compareLogs)
	return logs
}

// Log returns the partition's log, or nil.
func (s *Store) Log(id meta.PartitionID) *Log {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	for _, d := range s.dirs {
		if l := d.held.Get(id); l != nil && !l.isFuture {
			return l
		}
	}
	return nil
}

// DirReport describes one log directory. The sizes are its volume's, or -1 if Err is set.
type DirReport struct {
	Path                    string
	Err                     error
	Full                    bool // it refuses appends until its volume has room again
	Cordoned                bool // it takes no new logs
	Volume                  int  // the place in log.dirs of the first directory on the same volume
	TotalBytes, UsableBytes int64
	Logs                    []*Log // in order of partition, futures too; none if it has failed
}

// Dirs describes the directories, in the order of log.dirs.
func (s *Store) Dirs() []DirReport {
	reports := s.DirStates()
	for i, d := range s.dirs {
		report := reports[i]
		if report.Err == nil {
			report.Logs = slices.Clone(d.logs())
			report.Volume = slices.IndexFunc(s.dirs, func(other *logDir) bool {
				return other == d || other.err() == nil && vfs.SameVolume(d.root.FS, d.root.Path(), other.root.Path())
			})
			total, usable, err := d.root.FS.Space(d.root.Path())
			if report.Err = storageError(err); err == nil {
				report.TotalBytes, report.UsableBytes = total, usable
			}
		}
		reports[i] = report
	}
	return reports
}

// DirStates is Dirs without the logs and the sizes, and so without any I/O.
func (s *Store) DirStates() []DirReport {
	return meta.Map(s.dirs, func(d *logDir) DirReport {
		return DirReport{Path: d.root.Path(), Err: d.err(), Full: d.full.Load(), Cordoned: d.cordoned(), TotalBytes: -1, UsableBytes: -1}
	})
}

// WritableDirs lists the paths of the directories that have neither failed nor filled up.
func (s *Store) WritableDirs() (paths []string) {
	for _, d := range s.onlineDirs() {
		if !d.full.Load() {
			paths = append(paths, d.root.Path())
		}
	}
	return paths
}
