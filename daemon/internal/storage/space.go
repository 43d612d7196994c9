package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/vfs"
)

// ErrDiskFull is in every error that a lack of room causes. Those also match kerr.KafkaStorageError.
var ErrDiskFull = errors.New("the log directory is full; " + fullRemedy)

const (
	fullRemedy = "writes resume by themselves once there is room: lower retention, delete records or topics, or enlarge the volume"

	// trialName is written and removed to see whether a directory takes data again.
	trialName     = "klamm-trial.tmp"
	trialBytesMax = 1 << 20
)

// space is what a directory knows of its volume. Appends count it down, so they need not ask the file system.
type space struct {
	usableBytes  atomic.Int64 // at the last measurement, less what was appended since
	reserveBytes atomic.Int64
	// measureBelowBytes brings the next measurement forward, since others may be filling the volume too.
	measureBelowBytes atomic.Int64
	measureDue        chan struct{}

	// A directory whose files say something untrue takes no record at all until they are corrected.
	checkpointsStale atomic.Bool // changed under checkpointMutex
	filesPostponed   atomic.Bool // changed under postponedMutex

	postponedMutex sync.Mutex
	postponed      map[string][]byte // the contents that files of the directory are to get, by name
}

// DiskFull reports whether the log's directory refuses appends for lack of room.
func (l *Log) DiskFull() bool { return l.home().full.Load() }

// takeRoom accounts for an append, or refuses it. Half of the reserve is open to those that are essential.
func (d *logDir) takeRoom(bytes int, essential bool) error {
	floorBytes := d.space.reserveBytes.Load()
	if essential {
		floorBytes /= 2
	}
	if (essential || !d.full.Load()) && !d.hasPostponed() {
		leftBytes := d.space.usableBytes.Add(-int64(bytes))
		if leftBytes < d.space.measureBelowBytes.Load() {
			routine.Signal(d.space.measureDue)
		}
		if leftBytes >= floorBytes {
			return nil
		}
		d.becomeFull(d.reserveReached(d.space.usableBytes.Add(int64(bytes))))
	}
	return storageError(fmt.Errorf("%s: %w", d.root.Path(), ErrDiskFull))
}

func (d *logDir) reserveReached(usableBytes int64) error {
	return fmt.Errorf("%d bytes are free, and %d are kept in reserve", usableBytes, d.space.reserveBytes.Load())
}

func (d *logDir) becomeFull(cause error) {
	if d.full.CompareAndSwap(false, true) {
		d.store.logger.Error("a log directory is full and refuses appends; "+fullRemedy, "directory", d.root.Path(), "reason", cause,
			"resumesAtFreeBytes", d.resumeBytes())
		routine.Signal(d.store.failures)
	}
}

// resumeBytes is well above the reserve, or a directory would give up and regain its leaderships with every batch.
func (d *logDir) resumeBytes() int64 { return 2 * d.space.reserveBytes.Load() }

// shortOfRoom reports whether the directory is full or about to be.
func (d *logDir) shortOfRoom() bool {
	return d.full.Load() || d.space.usableBytes.Load() < d.resumeBytes()
}

// measure asks the file system how much is free.
func (d *logDir) measure() error {
	totalBytes, usableBytes, err := d.root.FS.Space(d.root.Path())
	if err != nil {
		return err
	}
	if totalBytes <= 0 { // Some file systems do not say. Those are full when a write fails.
		totalBytes, usableBytes = 0, math.MaxInt64/2
	}
	d.space.reserveBytes.Store(vfs.ReserveBytes(totalBytes))
	d.space.measureBelowBytes.Store(usableBytes - vfs.RoomBytes(totalBytes, usableBytes)/4)
	d.space.usableBytes.Store(usableBytes)
	if usableBytes < d.space.reserveBytes.Load() {
		d.becomeFull(d.reserveReached(usableBytes))
	}
	return nil
}

// watchSpace follows the volume until ctx ends.
func (d *logDir) watchSpace(ctx context.Context) {
	ticker := time.NewTicker(periodicInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			d.attempt(d.reviewSpace)
			d.reviewNewLogs(time.Now())
			if d.creationRefused.Swap(false) { // Nothing else would have the controller ask again.
				routine.Signal(d.store.failures)
			}
		case <-d.space.measureDue:
			d.attempt(d.measure)
		}
	}
}

// reviewSpace lets a full directory take appends again, if it has room and has caught up on its own files.
func (d *logDir) reviewSpace() error {
	if err := d.measure(); err != nil {
		return err
	}
	if err := d.writePostponed(); err != nil {
		return err
	}
	usableBytes := d.space.usableBytes.Load()
	if !d.full.Load() || usableBytes < d.resumeBytes() || d.hasPostponed() {
		return nil
	}
	// A quota, or a lack of inodes, refuses writes on a volume that reports room.
	trial := make([]byte, min(usableBytes/2, trialBytesMax))
	if err := errors.Join(d.root.Write(trialName, trial, true), d.root.Remove(trialName)); err != nil {
		return err
	}
	d.full.Store(false)
	d.store.logger.Info("a log directory has room again and takes appends", "directory", d.root.Path())
	routine.Signal(d.store.failures)
	return nil
}

// replaceOrPostpone durably gives a file of the directory new contents. If the volume has no byte left, that is
// done once it has. Until then the directory takes no record, and a stop counts as a crash.
func (d *logDir) replaceOrPostpone(name string, data []byte) error {
	d.space.postponedMutex.Lock()
	defer d.space.postponedMutex.Unlock()
	return d.tryReplace(name, data)
}

func (d *logDir) tryReplace(name string, data []byte) error {
	defer func() { d.space.filesPostponed.Store(len(d.space.postponed) > 0) }()
	err := vfs.ReplaceFile(d.root.FS, d.root.Join(name), data)
	switch {
	case err == nil:
		delete(d.space.postponed, name)
	case outOfRoom(err):
		d.space.postponed[name] = data
		d.becomeFull(err)
		return nil
	}
	return err
}

func (d *logDir) cancelPostponed(name string) {
	d.space.postponedMutex.Lock()
	defer d.space.postponedMutex.Unlock()
	delete(d.space.postponed, name)
	d.space.filesPostponed.Store(len(d.space.postponed) > 0)
}

func (d *logDir) hasPostponed() bool {
	return d.space.checkpointsStale.Load() || d.space.filesPostponed.Load()
}

// writePostponed writes as much as there is room for of what was put off for lack of it.
func (d *logDir) writePostponed() error {
	if d.space.checkpointsStale.Load() {
		if err := d.checkpointOrPostpone(); err != nil {
			return err
		}
	}
	d.space.postponedMutex.Lock()
	defer d.space.postponedMutex.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.space.postponed)) {
		if err := d.tryReplace(name, d.space.postponed[name]); err != nil {
			return err
		}
	}
	return nil
}

// unlessOutOfRoom drops the error of a write that a full directory can do without.
func (d *logDir) unlessOutOfRoom(err error) error {
	if outOfRoom(err) && passes(err) {
		d.becomeFull(err)
		return nil
	}
	return err
}

// checkRoom keeps a copy, such as a move's or compaction's, out of the reserve. It would otherwise
// stop the appends to every log in the directory.
func (d *logDir) checkRoom(neededBytes int64) error {
	if err := d.measure(); err != nil {
		return storageError(err)
	}
	usableBytes, reserveBytes := d.space.usableBytes.Load(), d.space.reserveBytes.Load()
	if usableBytes-reserveBytes < max(neededBytes, 0) {
		return meta.Refuse(kerr.KafkaStorageError, "%s has %d bytes free and keeps %d in reserve, and the copy needs %d; free some space.",
			d.root.Path(), usableBytes, reserveBytes, neededBytes)
	}
	return nil
}
