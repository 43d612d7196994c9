package storage

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
)

// cleanup is the lock for deleting or rewriting a log's rolled segments, which stay as they are for its holder.
// Retention and compaction hold it for long, so they are interrupted when a truncation or a deletion wants it.
type cleanup struct {
	log       *Log
	allowed   atomic.Bool
	mutex     sync.Mutex
	claimants atomic.Int32
	interrupt atomic.Pointer[context.CancelFunc]
}

// AllowCleanup lets retention and compaction work on the log, or stops them. At first they may not: until
// the controller has named the partition, the settings under its name may be another topic's, or none's.
func (l *Log) AllowCleanup(allowed bool) { l.cleanup.allowed.Store(allowed) }

// seize interrupts the holder and takes its place.
func (u *cleanup) seize() (release func()) {
	u.claimants.Add(1)
	defer u.claimants.Add(-1)
	if interrupt := u.interrupt.Load(); interrupt != nil {
		(*interrupt)()
	}
	u.mutex.Lock()
	return u.mutex.Unlock
}

// whenFree runs work unless the right is taken. Being interrupted is no error.
func (u *cleanup) whenFree(ctx context.Context, work func(context.Context) error) error {
	if !u.mutex.TryLock() {
		return nil
	}
	defer u.mutex.Unlock()
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	u.interrupt.Store(&interrupt)
	defer u.interrupt.Store(nil)
	if u.claimants.Load() > 0 {
		return nil
	}
	if err := u.log.guarded(func() error { return work(ctx) }); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// keptLogs lists the logs that are open to cleanup and wanted.
func (s *Store) keptLogs(wanted func(*Log) bool) (logs []*Log) {
	for _, d := range s.onlineDirs() {
		for _, l := range d.logs() {
			if !l.cleanup.allowed.Load() || l.Failure() != nil {
				continue
			}
			_ = l.guarded(func() error { // Its only error is the log's failure, which is logged.
				if wanted(l) {
					logs = append(logs, l)
				}
				return nil
			})
		}
	}
	return logs
}

// flushRolled makes the logs' rolled segments eligible for cleanup, with one checkpoint for each directory.
func (s *Store) flushRolled(ctx context.Context, logs []*Log) {
	group := routine.NewGroup(flushersPerDir * len(s.dirs))
	homes := map[*logDir]bool{}
	for _, l := range logs {
		if ctx.Err() != nil {
			break
		}
		homes[l.home()] = true
		group.Go(func() error { return l.unlessReported(l.flush(rolledSegments)) })
	}
	if err := group.Wait(); err != nil {
		s.logger.Warn("putting off the upkeep of logs that could not be synced", "first", err)
	}
	for d := range homes {
		d.attempt(d.checkpointAll)
	}
}

// unlessClosed drops an error that only says that the log was deleted meanwhile.
func (l *Log) unlessClosed(err error) error {
	if l.closed.Load() {
		return nil
	}
	return err
}

// unlessReported also drops an error that only says that the log is offline or its directory full.
func (l *Log) unlessReported(err error) error {
	if l.offline() != nil || errors.Is(err, ErrDiskFull) {
		return nil
	}
	return l.unlessClosed(err)
}

// durableSegments returns the leading segments that recovery will never read again, and one more, whose
// base is where they end. Producer state comes from replay above the checkpoint, so that part must stay whole.
func (l *Log) durableSegments() []*segment {
	l.dir.checkpointMutex.Lock()
	trusted := l.dir.recoveryPoints.stored.Get(l.id)
	l.dir.checkpointMutex.Unlock()
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	count := 0
	for count+1 < len(l.segments) && l.segments[count].durable && l.segments[count+1].Base <= trusted {
		count++
	}
	return l.segments[:count+1]
}

// rollIf starts a new segment without waiting for an append, if the active one has records and is due.
func (l *Log) rollIf(due func(active *segment) bool) error {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	if active := l.active(); l.closed.Load() || active.sizeBytes.Load() == 0 || !due(active) {
		return nil
	}
	if err := l.writable(); err != nil {
		return err
	}
	if err := l.rollAt(l.LogEndOffset()); err != nil {
		return l.writeFailed(err)
	}
	return nil
}

// replaceSegments publishes the log with others in the place of a run of rolled segments.
func (l *Log) replaceSegments(outgoing []*segment, incoming ...*segment) {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	l.truncateMutex.Lock()
	defer l.truncateMutex.Unlock()
	from := len(l.segments) - len(l.segmentsFrom(outgoing[0].Base))
	segments := append(append(l.segments[:from:from], incoming...), l.segments[from+len(outgoing):]...)
	l.setSegments(segments, l.LogEndOffset())
}

// dropSnapshotsBelow deletes the snapshots from which a replay would miss batches, such as the marker
// that ends a transaction which they have as open. The caller holds flushMutex.
func (l *Log) dropSnapshotsBelow(offset meta.Offset) error {
	if err := l.ensureSnapshotAt(offset); err != nil {
		return err
	}
	for len(l.snapshots) > 0 && l.snapshots[0] < offset {
		if err := l.folder.Remove(logformat.FileName(l.snapshots[0], logformat.SnapshotSuffix)); err != nil {
			return err
		}
		l.snapshots = l.snapshots[1:]
	}
	return l.folder.Sync()
}

// markDeleted renames a segment's data, which stays readable for the responses that are on their way out.
// A segment that something else has removed is no error.
func (l *Log) markDeleted(s *segment) error {
	name := s.data.Name() + logformat.DeletedSuffix
	// A compacted segment has its predecessor's name, which may still be taken.
	for attempt := 1; ; attempt++ {
		_, err := l.folder.FS.Stat(l.folder.Join(name))
		if errors.Is(err, fs.ErrNotExist) {
			if err = s.data.RenameIfPresent(name); outOfRoom(err) { // On some file systems a new name needs room.
				if err = l.folder.Remove(s.data.Name()); err == nil {
					s.data.Relabel(name)
				}
			}
			return err
		}
		if err != nil {
			return err
		}
		name = s.data.Name() + "." + strconv.Itoa(attempt) + logformat.DeletedSuffix
	}
}

// dispose removes the indexes of segments that are marked and no longer published, and in time their data.
func (l *Log) dispose(segments []*segment) error {
	due := time.Now().Add(l.settings().FileDeleteDelay)
	for _, s := range segments {
		l.store.discard(discarded{dir: l.dir, path: s.data.Path(), file: s.data, due: due})
	}
	for _, s := range segments {
		for _, x := range s.indexes() {
			if err := x.Remove(); err != nil {
				return err
			}
		}
	}
	return nil
}

// elapsed reports whether more than the duration lies between a timestamp and now.
func elapsed(since meta.Timestamp, duration time.Duration, now time.Time) bool {
	return now.UnixMilli()-int64(since) > duration.Milliseconds()
}

// newestTime is the segment's largest timestamp or, if its records have none, when it was last written.
func (s *segment) newestTime() (meta.Timestamp, error) {
	if timestamp := s.MaxTimestamp.Load(); timestamp >= 0 {
		return meta.Timestamp(timestamp), nil
	}
	info, err := s.data.Stat()
	if errors.Is(err, fs.ErrNotExist) {
		return meta.Timestamp(s.opened.UnixMilli()), nil
	}
	if err != nil {
		return meta.NoTimestamp, err
	}
	return meta.Timestamp(info.ModTime().UnixMilli()), nil
}
