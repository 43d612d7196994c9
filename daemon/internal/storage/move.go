package storage

import (
	"context"
	"errors"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage/filecache"
)

// A log moves between directories by way of a future: a second log, in a folder named *-future, that
// follows it as a replica follows its leader. When the future has caught up, the log takes over its files.

const (
	moveChunkBytes = 1 << 20
	// takeOverBytesMax is about the most that is copied while appends wait.
	takeOverBytesMax = 16 << 20
	preferencesMax   = 1 << 17
)

// IsFuture reports whether this is a copy on its way to the directory, rather than the log that serves.
func (l *Log) IsFuture() bool { return l.isFuture }

// Move begins to move a log to the directory, and gives up any move of it to another. If there is no
// such log it fails with ReplicaNotAvailable, but remembers where to create it.
func (s *Store) Move(id meta.PartitionID, path string) error {
	at := slices.IndexFunc(s.dirs, func(d *logDir) bool { return d.root.Path() == filepath.Clean(path) })
	if at < 0 {
		return meta.Refuse(kerr.LogDirNotFound, "%s is not in this broker's log.dirs.", path)
	}
	to, name := s.dirs[at], logformat.MarkedName(id, logformat.FutureSuffix)
	if err := errors.Join(to.err(), checkName(id), s.CheckOnline(id, true)); err != nil {
		return err
	}
	defer s.lockName(id)()
	l := s.Log(id)
	switch {
	case to.cordoned() && (l == nil || l.dir != to && (l.future.Load() == nil || l.future.Load().dir != to)):
		return meta.Refuse(kerr.InvalidReplicaAssignment, "%s is in cordoned.log.dirs, so it takes no new replicas.", path)
	case l == nil:
		s.prefer(id, to)
		return meta.Refuse(kerr.ReplicaNotAvailable, "%s has no replica on this broker yet.", id)
	case l.dir == to:
		return l.dropFuture()
	case l.future.Load() != nil && l.future.Load().dir == to:
		return nil
	case len(name) > fileNameBytesMax:
		return meta.Refuse(kerr.InvalidTopicException, "The name of %s is too long for a %s folder; move it by way of another broker.", id, logformat.FutureSuffix)
	}
	if err := to.checkRoom(l.SizeBytes() + to.incomingBytes()); err != nil {
		return err
	}
	if err := l.dropFuture(); err != nil {
		return err
	}
	f := newLog(to, id, name)
	f.isFuture = true
	if err := s.establish(f, l.TopicID()); err != nil {
		return err
	}
	l.beginMove(f)
	return nil
}

// incomingBytes is what the moves to the directory have yet to copy.
func (d *logDir) incomingBytes() (totalBytes int64) {
	d.store.mutex.RLock()
	defer d.store.mutex.RUnlock()
	for _, l := range d.incoming {
		if f := l.future.Load(); f != nil {
			totalBytes += max(l.SizeBytes()-f.SizeBytes(), 0)
		}
	}
	return totalBytes
}

func (s *Store) prefer(id meta.PartitionID, d *logDir) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.preferred) >= preferencesMax {
		s.logger.Warn("forgetting where to put replicas that never arrived", "replicas", len(s.preferred))
		clear(s.preferred)
	}
	s.preferred[id] = d
}

// beginMove stops compaction until the move ends: the future may hold a record, and miss its tombstone.
func (l *Log) beginMove(f *Log) {
	l.future.Store(f)
	l.cleanup.seize()()
	l.store.mutex.Lock()
	defer l.store.mutex.Unlock()
	f.dir.incoming[l.id] = l
	routine.Signal(f.dir.arrivals)
	l.store.logger.Info("moving a log to another directory", "partition", l.id, "from", l.dir.root.Path(), "to", f.dir.root.Path())
}

func (l *Log) endMove(f *Log) {
	l.future.Store(nil)
	l.store.mutex.Lock()
	defer l.store.mutex.Unlock()
	delete(f.dir.incoming, l.id)
}

// dropFuture gives up the log's move, if it has one. The caller holds the name's lock.
func (l *Log) dropFuture() error {
	f := l.future.Load()
	if f == nil {
		return nil
	}
	// On a disk that has failed it has to stay.
	if err := f.delete(); err != nil && f.dir.err() == nil {
		return err
	}
	l.endMove(f)
	return nil
}

// dropFailedFuture deletes a future that could not be loaded, if its log could.
func (s *Store) dropFailedFuture(f *Log) error {
	if l := s.Log(f.id); l == nil || l.offline() != nil {
		return nil
	}
	return f.delete()
}

// runMoves copies the logs that are coming to the directory, a piece of each in turn.
func (d *logDir) runMoves(ctx context.Context) {
	s := d.store
	for ctx.Err() == nil {
		s.mutex.RLock()
		logs := slices.SortedFunc(maps.Values(d.incoming), compareLogs)
		s.mutex.RUnlock()
		if len(logs) == 0 {
			select {
			case <-ctx.Done():
			case <-d.arrivals:
			}
		}
		for _, l := range logs {
			chunkBytes, err := s.moveThrottle.Await(ctx, moveChunkBytes)
			if err != nil {
				return
			}
			copiedBytes, steady := l.advanceMove(int64(chunkBytes))
			if s.moveThrottle.Spend(time.Now(), copiedBytes); !steady && !routine.Pause(ctx, periodicInterval) {
				return
			}
		}
	}
}

// advanceMove takes a move one step further, and returns how many bytes that copied.
// It is not steady if the step has to be tried again later.
func (l *Log) advanceMove(bytesMax int64) (copiedBytes int, steady bool) {
	defer l.store.lockName(l.id)()
	f := l.future.Load()
	if f == nil {
		return 0, true
	}
	began, from := time.Now(), l.dir
	// The log itself is changed only under its own guard, so a panic anywhere else costs just the future.
	err := f.guarded(func() (err error) {
		copiedBytes, err = l.stepTowards(f, bytesMax)
		return err
	})
	switch {
	case l.dir != from: // An error after that has failed the log, and was logged.
		if from.full.Load() {
			routine.Signal(l.store.failures) // The log takes appends again.
		}
		l.store.logger.Info("moved a log to another directory", "partition", l.id, "from", from.root.Path(), "to", l.dir.root.Path(),
			"lastStepTook", time.Since(began).Round(time.Millisecond))
	case err == nil:
	case from.err() != nil: // The future is all that is left online, so it stays.
		l.endMove(f)
	case l.Failure() != nil: // The same, but it goes with the log if that is deleted or set aside.
		l.endMove(f)
		l.future.Store(f)
	case filecache.OutOfDescriptors(err) && f.offline() == nil:
		f.dir.reportDelay(err)
		return 0, false
	default:
		err = errors.Join(err, l.dropFuture())
		l.endMove(f)
		l.store.logger.Error("gave up moving a log to another directory", "partition", l.id, "to", f.dir.root.Path(), "error", err)
	}
	return copiedBytes, true
}

func (l *Log) stepTowards(f *Log, bytesMax int64) (int, error) {
	if err := errors.Join(l.writable(), f.writable(), f.dir.checkRoom(l.SizeBytes()-f.SizeBytes())); err != nil {
		return 0, err
	}
	end := l.LogEndOffset()
	var data []byte
	err := holding(l.truncateMutex.RLocker(), func() (err error) {
		data, err = l.nextFor(f, bytesMax)
		return err
	})
	if err == nil {
		err = f.follow(l, data)
	}
	if err != nil || len(data) > 0 && f.LogEndOffset() < end {
		return len(data), err
	}
	// The bulk is synced while appends go on. If they went far meanwhile, there is more to copy first.
	sizeBytes := l.SizeBytes()
	if err := f.flush(everything); err != nil || l.SizeBytes()-sizeBytes > takeOverBytesMax {
		return len(data), err
	}
	return len(data), l.exclusively(func() error { return l.takeOver(f) })
}

// nextFor reads the batches that come next in the future. The caller holds truncateMutex.
func (l *Log) nextFor(f *Log, bytesMax int64) ([]byte, error) {
	if err := f.reconcileWith(l); err != nil {
		return nil, err
	}
	span, err := l.search(f.LogEndOffset(), l.LogEndOffset(), bytesMax, true)
	if err != nil {
		return nil, err
	}
	data := make([]byte, span.Length)
	return data, l.readFailed(span.ReadInto(data))
}

// reconcileWith cuts a future back to what it shares with its log, which may have been truncated or trimmed.
func (l *Log) reconcileWith(current *Log) error {
	for {
		start, end := current.LogStartOffset(), l.LogEndOffset()
		if l.SizeBytes() == 0 && l.LogStartOffset() == start && end == start {
			return nil
		}
		if end <= start || l.LogStartOffset() > start {
			return l.ResetTo(start)
		}
		epoch := l.EpochAt(end - 1)
		if end <= current.LogEndOffset() && current.EpochAt(end-1) == epoch {
			// An epoch also covers the gap after its last batch, and a truncation may have left that gap where
			// the future still has batches. Nothing says how many, so the copy starts again.
			if last, err := current.search(end-1, end, 1, true); err != nil || last.Length > 0 {
				return err
			}
			return l.ResetTo(start)
		}
		_, shared := current.EndOfEpoch(epoch)
		if shared == meta.NoOffset || shared >= end { // All of that epoch is in doubt.
			_, shared = l.EndOfEpoch(epoch - 1)
		}
		if err := l.TruncateTo(min(max(shared, 0), end-1)); err != nil {
			return err
		}
	}
}

func (l *Log) follow(current *Log, data []byte) error {
	defer l.SetHighWatermark(current.HighWatermark())
	return l.AppendAsFollower(data, math.MaxInt32)
}
