package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage/filecache"
)

const (
	flushersPerDir    = 4
	periodicInterval  = time.Second // also the pause before a failed flush is tried again
	idleCheckInterval = 30 * time.Second
	shortestInterval  = 10 * time.Millisecond
)

// Run does the background work until ctx ends: flushes, checkpoints, retention, compaction, deleting
// files, expiring producers and closing idle files. It also moves logs between directories.
// Once every directory has failed it returns why, and the broker should stop.
func (s *Store) Run(ctx context.Context) error {
	err := routine.Contain(func() error { return s.runPeriodic(ctx) })
	if errors.Is(err, routine.ErrInternal) {
		// Whatever it left half done, no directory may pass for cleanly stopped.
		for _, d := range s.dirs {
			d.failure.CompareAndSwap(nil, new(storageError(err)))
		}
	}
	return err
}

func (s *Store) runPeriodic(ctx context.Context) error {
	group, ctx := routine.NewGroupContext(ctx, routine.Unlimited)
	group.Go(func() error { return s.runFlushes(ctx) })
	duties := []func(context.Context){s.runRetention, s.runCleaner}
	for _, d := range s.dirs {
		duties = append(duties, d.runMoves, d.watchSpace)
	}
	for _, duty := range duties {
		group.Go(func() error {
			duty(ctx)
			return nil
		})
	}
	every := func(interval func() time.Duration, chore func()) {
		group.Go(func() error {
			for routine.Pause(ctx, max(interval(), shortestInterval)) {
				chore()
			}
			return nil
		})
	}
	every(func() time.Duration { return periodicInterval }, func() { s.deleteDue(ctx) })
	every(func() time.Duration { return periodicInterval }, func() { s.flushNewLogs(time.Now()) })
	every(func() time.Duration { return idleCheckInterval }, s.releaseIdle)
	for _, d := range s.dirs {
		write := func(checkpoint func() error) func() { return func() { d.attempt(checkpoint) } }
		every(func() time.Duration { return periodicInterval }, write(d.probe))
		every(func() time.Duration { return periodicInterval }, write(d.syncKept))
		every(func() time.Duration { return s.settings.Broker().RecoveryPointCheckpointInterval }, write(d.checkpointAll))
		every(func() time.Duration { return s.settings.Broker().HighWatermarkCheckpointInterval },
			write(func() error { return d.checkpointOne(&d.highWatermarks) }))
		every(func() time.Duration { return s.settings.Broker().StartOffsetCheckpointInterval },
			write(func() error { return d.checkpointOne(&d.starts) }))
	}
	return group.Wait()
}

// attempt runs a write that nobody waits for and that will be tried again.
func (d *logDir) attempt(write func() error) {
	if err := d.writeNow(write); err != nil {
		d.reportDelay(err)
	}
}

// writeNow runs a write, unless the directory has failed.
func (d *logDir) writeNow(write func() error) error {
	if err := d.err(); err != nil {
		return err
	}
	switch err := routine.Contain(write); {
	case err == nil:
		return nil
	case errors.Is(err, routine.ErrInternal):
		return d.fail(err)
	default:
		return d.writeFailed(err)
	}
}

// reportDelay logs an error, unless it says that the directory has failed or is full, which has been logged.
func (d *logDir) reportDelay(err error) {
	if d.err() == nil && !errors.Is(err, ErrDiskFull) {
		d.store.logger.Warn("a background write failed and will be tried again", "directory", d.root.Path(), "error", err)
	}
}

func (s *Store) wake() { routine.Signal(s.woken) }

func (s *Store) flushSoon(l *Log) {
	if l.queued.Swap(true) {
		return
	}
	s.queuesMutex.Lock()
	defer s.queuesMutex.Unlock()
	s.unflushed = append(s.unflushed, l)
	s.wake()
}

// flushWhenQuiet puts off the syncs that follow a log's creation and its first write, which would slow those of the next.
func (s *Store) flushWhenQuiet(l *Log) {
	s.queuesMutex.Lock()
	defer s.queuesMutex.Unlock()
	if s.lastPutOffAt = time.Now(); len(s.newLogs) == 0 {
		s.firstPutOffAt = s.lastPutOffAt
	}
	if !l.awaitsQuiet {
		s.newLogs, l.awaitsQuiet = append(s.newLogs, l), true
	}
}

func (s *Store) flushNewLogs(now time.Time) {
	const newLogsMax, delayMax = 50_000, time.Minute
	var due []*Log
	s.queuesMutex.Lock()
	if now.Sub(s.lastPutOffAt) >= periodicInterval || now.Sub(s.firstPutOffAt) >= delayMax || len(s.newLogs) > newLogsMax {
		due, s.newLogs = s.newLogs, nil
	}
	for _, l := range due {
		l.awaitsQuiet = false
	}
	s.queuesMutex.Unlock()
	for _, l := range due {
		s.flushSoon(l)
	}
}

func (s *Store) runFlushes(ctx context.Context) error {
	for {
		complete := s.flushQueued(ctx)
		for _, d := range s.dirs {
			d.attempt(d.syncEntries)
		}
		if err := s.CheckAnyOnline(); err != nil {
			return err
		}
		if !complete && !routine.Pause(ctx, periodicInterval) {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.woken:
		}
	}
}

// flushQueued reports whether every flush succeeded. Those that did not are queued again.
func (s *Store) flushQueued(ctx context.Context) bool {
	s.queuesMutex.Lock()
	logs := s.unflushed
	s.unflushed = nil
	s.queuesMutex.Unlock()
	group := routine.NewGroup(flushersPerDir * len(s.dirs))
	for _, l := range logs {
		if ctx.Err() != nil {
			break // Close flushes the rest.
		}
		group.Go(l.flushInBackground)
	}
	return group.Wait() == nil
}

func (l *Log) flushInBackground() error {
	l.queued.Store(false)
	scope := rolledSegments
	if l.flushDue.Swap(false) {
		scope = everything
	}
	err := l.flush(scope)
	if err == nil || l.closed.Load() || l.offline() != nil {
		return nil
	}
	l.home().reportDelay(err)
	if scope == everything {
		l.flushDue.Store(true)
	}
	l.store.flushSoon(l)
	return err
}

func (s *Store) releaseIdle() {
	for _, d := range s.onlineDirs() {
		for _, l := range d.logs() {
			if err := l.releaseIdle(); err != nil && l.Failure() == nil {
				d.reportDelay(err)
			}
		}
	}
	s.forgetRemovedAsides()
	s.files.CloseUnused()
}

// discarded is the folder of a deleted log, or the file of a deleted segment.
type discarded struct {
	dir  *logDir
	path string          // empty if only the log's files are to be closed
	log  *Log            // nil if it was found at the start
	file *filecache.File // nil for a folder
	due  time.Time
	kept bool // the folder may say that it is kept
}

func (d discarded) remove() error {
	if d.file != nil {
		return d.file.Remove()
	}
	if d.path == "" {
		return nil
	}
	if d.kept {
		if err := unkeep(d.dir.root.FS, d.path); err != nil {
			return err
		}
	}
	// The new name is durable first, or a crash could bring back the old one with half its files.
	if err := d.dir.syncEntries(); err != nil {
		return err
	}
	return d.dir.root.FS.RemoveAll(d.path)
}

func (d discarded) retire() {
	if d.file != nil {
		d.file.Retire()
	}
	if d.log != nil {
		d.log.eachFile((*filecache.File).Retire)
	}
}

func (s *Store) discard(trash discarded) {
	s.queuesMutex.Lock()
	defer s.queuesMutex.Unlock()
	s.discarded = append(s.discarded, trash)
}

func (s *Store) takeDiscarded(wanted func(discarded) bool) (taken []discarded) {
	s.queuesMutex.Lock()
	defer s.queuesMutex.Unlock()
	s.discarded = slices.DeleteFunc(s.discarded, func(trash discarded) bool {
		if !wanted(trash) {
			return false
		}
		taken = append(taken, trash)
		return true
	})
	return taken
}

// deleteDue does not wait for file.delete.delay.ms in a directory that needs the room.
func (s *Store) deleteDue(ctx context.Context) {
	now := time.Now()
	s.purgeDue(now)
	for _, trash := range s.takeDiscarded(func(trash discarded) bool { return !trash.due.After(now) || trash.dir.shortOfRoom() }) {
		trash.retire()
		if ctx.Err() != nil || trash.dir.err() != nil {
			continue
		}
		if err := trash.remove(); passes(err) {
			s.discard(trash)
		} else if err != nil {
			s.logger.Error("could not remove deleted data; the next start will try again", "path", trash.path, "error", err)
		}
	}
}
