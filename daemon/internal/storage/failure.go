package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
)

// Failures has a signal after a log or a directory has failed, at the start or since,
// and after a directory has become full or has room again.
func (s *Store) Failures() <-chan struct{} { return s.failures }

// CheckOnline fails with KafkaStorageError if the partition's log has failed, or is in a directory that has, or may be.
// An empty log elsewhere would pass for it, so only a replica that is known to be new gets the benefit of the doubt.
func (s *Store) CheckOnline(id meta.PartitionID, isNew bool) error {
	if l := s.Log(id); l != nil {
		return cmp.Or(l.home().err(), l.Failure())
	}
	for _, d := range s.dirs {
		if d.unread && !isNew {
			return fmt.Errorf("%s may be in a directory that cannot be read: %w", id, d.err())
		}
	}
	return nil
}

// checkAnyOnline fails once every directory has.
func (s *Store) checkAnyOnline() error {
	errs := make([]error, len(s.dirs))
	for i, d := range s.dirs {
		if errs[i] = d.err(); errs[i] == nil {
			return nil
		}
	}
	return errors.Join(errs...)
}

func (s *Store) onlineDirs() []*logDir {
	return slices.DeleteFunc(slices.Clone(s.dirs), func(d *logDir) bool { return d.err() != nil })
}

// err is why the directory is offline, or nil.
func (d *logDir) err() error {
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// fail takes the directory offline. After a failed write or sync, only recovery can say what is on disk.
func (d *logDir) fail(cause error) error {
	err := storageError(fmt.Errorf("log directory %s has failed; free or repair the disk and restart the broker: %w", d.root.path, cause))
	if d.failure.CompareAndSwap(nil, &err) {
		d.store.logger.Error("a log directory has failed, and its partitions are offline here; free or repair the disk and restart the broker",
			"directory", d.root.path, "error", cause)
		routine.Signal(d.store.failures)
		d.store.wake()
	}
	return err
}

// failUnread is fail while the store starts, when it is not known what the directory holds.
func (d *logDir) failUnread(cause error) {
	d.unread = true
	_ = d.fail(cause) // It is kept in the directory.
}

// writeFailed is fail, unless the process merely ran out of descriptors, which changes no file and passes.
func (d *logDir) writeFailed(cause error) error {
	if outOfDescriptors(cause) {
		return storageError(fmt.Errorf("%w; raise the limit on open files", cause))
	}
	return d.fail(cause)
}

// Failure is why this one log is offline, or nil. It matches kerr.KafkaStorageError, and leaves out the directory's failure.
// A failed log refuses reads and writes and gets no upkeep. It stays in the store until it is deleted or set aside.
func (l *Log) Failure() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Fail takes the log offline, for a caller that may have left it half changed.
func (l *Log) Fail(cause error) {
	if l.failure.CompareAndSwap(nil, new(storageError(fmt.Errorf("the log of %s has failed: %w", l.id, cause)))) {
		l.store.logger.Error("a log has failed, and its partition is offline here", "partition", l.id, "error", cause)
		routine.Signal(l.store.failures)
	}
}

// fail follows an error that may have left the log half changed. The caller holds a lock.
func (l *Log) fail(cause error) error { return l.dir.fail(cause) }

// writeFailed follows an error after which the log is as it was before. The caller holds a lock.
func (l *Log) writeFailed(cause error) error { return l.dir.writeFailed(cause) }

// readFailed takes the directory offline if the disk itself reports an error. The caller holds a lock.
func (l *Log) readFailed(cause error) error {
	if errors.Is(cause, syscall.EIO) {
		return l.dir.fail(cause)
	}
	return storageError(cause)
}

// probe notices a directory that was unmounted or removed, whose open files would go on taking writes.
func (d *logDir) probe() error {
	_, err := d.root.fs.Stat(d.root.join(lockName))
	return err
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// blamesDisk tells an error of the file system from a refusal of what it holds.
func blamesDisk(err error) bool {
	var pathErr *fs.PathError
	var linkErr *os.LinkError
	var errno syscall.Errno
	return (errors.As(err, &pathErr) || errors.As(err, &linkErr) || errors.As(err, &errno)) && !outOfDescriptors(err)
}
