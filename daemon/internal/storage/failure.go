package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
)

// An error costs as little as it can. A shortage of descriptors or of room passes, so it fails the operation.
// One that speaks of the device fails the directory. Any other fails the one log that met it.

// deviceErrors are what a broken, detached or read-only volume answers.
var deviceErrors = []syscall.Errno{
	syscall.EIO, syscall.EROFS, syscall.ENODEV, syscall.ENXIO, syscall.ESTALE, syscall.ENOTCONN, syscall.ETIMEDOUT, syscall.EHOSTDOWN,
}

// Failures has a signal after a log or a directory has failed, at the start or since,
// after a directory has become full or has room again, and when a log that could not be created is worth another try.
func (s *Store) Failures() <-chan struct{} { return s.failures }

// CheckOnline fails with KafkaStorageError if the partition's log has failed, or is in a directory that has, or may be.
// An empty log elsewhere would pass for it, so only a replica that is known to be new gets the benefit of the doubt.
func (s *Store) CheckOnline(id meta.PartitionID, isNew bool) error {
	if l := s.Log(id); l != nil {
		return l.offline()
	}
	for _, d := range s.dirs {
		if d.unread && !isNew {
			return fmt.Errorf("%s may be in a directory that cannot be read: %w", id, d.err())
		}
	}
	return nil
}

// InFailedDir reports whether the partition's log is in a directory that has failed, or may be. It cannot return before a restart.
func (s *Store) InFailedDir(id meta.PartitionID) bool {
	if l := s.Log(id); l != nil {
		return l.home().err() != nil
	}
	return s.CheckOnline(id, false) != nil
}

// CheckAnyOnline fails once every directory has.
func (s *Store) CheckAnyOnline() error {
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
	err := storageError(fmt.Errorf("log directory %s has failed; repair the disk and restart the broker: %w", d.root.Path(), cause))
	if d.failure.CompareAndSwap(nil, &err) {
		d.store.logger.Error("a log directory has failed, and its partitions are offline here; repair the disk and restart the broker",
			"directory", d.root.Path(), "error", cause)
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

// writeFailed follows an error that has left no log half changed. It fails the directory only if that is broken.
func (d *logDir) writeFailed(cause error) error {
	switch {
	case d.brokenBy(cause):
		return d.fail(cause)
	case outOfRoom(cause):
		d.becomeFull(cause)
		return storageError(fmt.Errorf("%w: %w", ErrDiskFull, cause))
	case filecache.OutOfDescriptors(cause):
		return storageError(fmt.Errorf("%w; raise the limit on open files", cause))
	}
	return storageError(cause)
}

// brokenBy reports whether the error shows that no log in the directory is safe: it comes from the device,
// or the directory is gone, or its own files cannot be written.
func (d *logDir) brokenBy(cause error) bool {
	if slices.ContainsFunc(deviceErrors, func(errno syscall.Errno) bool { return errors.Is(cause, errno) }) {
		return true
	}
	if !blamesDisk(cause) || outOfRoom(cause) {
		return false
	}
	if err := d.probe(); blamesDisk(err) {
		return true
	}
	// A folder that cannot be opened or has gone is its log's trouble. A file beside the folders is nobody else's.
	var refused *fs.PathError
	if !errors.As(cause, &refused) || filepath.Dir(refused.Path) != d.root.Path() && refused.Path != d.root.Path() {
		return false
	}
	name := filepath.Base(refused.Path)
	_, isLog := meta.ParsePartitionID(name)
	return !errors.Is(cause, fs.ErrNotExist) && !isLog && !logformat.IsMarked(name, logformat.FutureSuffix) && !logformat.IsMarked(name, logformat.DeleteSuffix)
}

// probe notices a directory that was unmounted or removed, whose open files would go on taking writes.
func (d *logDir) probe() error {
	_, err := d.root.FS.Stat(d.root.Join(logformat.LockName))
	return err
}

// Failure is why this one log is offline, or nil. It matches kerr.KafkaStorageError, and leaves out the directory's failure.
// A failed log refuses reads and writes and gets no cleanup. It stays in the store until it is deleted or set aside.
// Its offsets are the last that were known, and say nothing of what can be read.
func (l *Log) Failure() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// offline is the failure of the log's directory or else of the log, or nil. Either has been logged.
func (l *Log) offline() error { return cmp.Or(l.home().err(), l.Failure()) }

// Fail takes the log offline, for a caller that may have left it half changed.
// While it is in the store, its directory is not marked as cleanly stopped, so the next start recovers it.
func (l *Log) Fail(cause error) {
	const remedy = "it is copied afresh if another replica leads, and otherwise recovered when the broker restarts"
	if l.failure.CompareAndSwap(nil, new(storageError(fmt.Errorf("the log of %s has failed; %s: %w", l.id, remedy, cause)))) {
		l.store.logger.Error("a log has failed, and its partition is offline here; "+remedy, "partition", l.id, "error", cause)
		routine.Signal(l.store.failures)
	}
}

// fail follows an error that may have left the log half changed. The caller holds a lock.
func (l *Log) fail(cause error) error {
	if err := l.dir.writeFailed(cause); l.dir.err() != nil {
		return err
	}
	if errors.Is(cause, fs.ErrNotExist) && l.Failure() == nil {
		cause = errors.Join(cause, l.recordMissingFiles())
	}
	l.Fail(cause)
	return l.Failure()
}

// writeFailed follows an error after which the log is as it was before. The caller holds a lock.
func (l *Log) writeFailed(cause error) error {
	if passes(cause) {
		return l.dir.writeFailed(cause)
	}
	return l.fail(cause)
}

// readFailed fails the log if one of its files is gone or cut short, and the directory if that is broken.
// A damaged batch fails only the reads that reach it. The caller holds a lock, and the error may be nil.
func (l *Log) readFailed(cause error) error {
	if !l.closed.Load() && (blamesDisk(cause) || errors.Is(cause, io.EOF)) {
		return l.fail(cause)
	}
	return storageError(cause)
}

// guarded runs a change of the log. If that panics, nothing says how far it got, so the log fails.
// The caller takes its locks first, so that no other writer comes between the panic and the failure.
func (l *Log) guarded(change func() error) error {
	returned := false
	err := routine.Contain(func() error {
		err := change()
		returned = true
		return err
	})
	if returned {
		return err
	}
	l.Fail(err)
	return l.Failure()
}

// changing runs a guarded change as the log's writer, unless the log is closed or offline.
func (l *Log) changing(change func() error) error {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	return l.guarded(change)
}

// passes reports whether the error is a shortage, after which the same operation may simply be tried again.
func passes(err error) bool {
	return (filecache.OutOfDescriptors(err) || outOfRoom(err)) && !errors.Is(err, filecache.ErrUnsynced)
}

func outOfRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// blamesDisk tells an error of the file system from a refusal of what it holds.
func blamesDisk(err error) bool {
	var pathErr *fs.PathError
	var linkErr *os.LinkError
	var errno syscall.Errno
	return (errors.As(err, &pathErr) || errors.As(err, &linkErr) || errors.As(err, &errno)) && !filecache.OutOfDescriptors(err)
}

// missingName lists the files that vanished from a log while it was served. A start takes a gap between segments for
// compaction's work, and a segment with no .txnindex for one with no aborts, so without the list the log would pass for whole.
const (
	missingName    = "klamm-missing.properties"
	missingHeading = "version=1\nfiles="
)

// recordMissingFiles writes the list, if any such file is gone while its folder is not.
func (l *Log) recordMissingFiles() error {
	if l.dir.lacks(l.folder.Path()) {
		return nil
	}
	var names []string
	for _, s := range l.segmentsFrom(0) {
		if s.sizeBytes.Load() > 0 && l.dir.lacks(s.data.Path()) {
			names = append(names, logformat.FileName(s.Base, logformat.LogSuffix))
		} else if s.aborted.hasStored() && l.dir.lacks(s.aborted.Path()) {
			names = append(names, logformat.FileName(s.Base, logformat.AbortedIndexSuffix))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return vfs.ReplaceFile(l.folder.FS, l.folder.Join(missingName), []byte(missingHeading+strings.Join(names, ",")+"\n"))
}

// checkMissingFiles refuses to load a log that has a hole. One that lost only its oldest or its newest
// segments is merely shorter, as after retention or a crash.
func (l *Log) checkMissingFiles(segments []*segment) error {
	data, err := l.folder.Read(missingName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	path := l.folder.Join(missingName)
	list, known := strings.CutPrefix(string(data), missingHeading)
	if !known {
		return fmt.Errorf("%s says that files are missing, in a form that this version cannot read; delete it to serve the log as it is", path)
	}
	for name := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		base, suffix, _ := logformat.ParseFileName(name)
		at := slices.IndexFunc(segments, func(s *segment) bool { return s.Base >= base })
		switch present := at >= 0 && segments[at].Base == base; {
		case suffix == logformat.AbortedIndexSuffix && present && !segments[at].aborted.exists:
			return fmt.Errorf("%s is missing, so aborted records would read as committed; put it back, or delete %s to accept that",
				l.folder.Join(name), path)
		case suffix == logformat.LogSuffix && !present && at > 0:
			return fmt.Errorf("%s is missing from the middle of the log; put it back, or delete %s to serve the log without its records",
				l.folder.Join(name), path)
		}
	}
	return l.folder.Remove(missingName)
}
