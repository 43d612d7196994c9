package filecache

import (
	"errors"
	"io/fs"
	"syscall"

	"klamm/daemon/internal/vfs"
)

// reclaimingFS closes idle log files when the process has no descriptor left, and tries again.
// Without it a truncation or a compaction that met the shortage halfway would cost its log.
type reclaimingFS struct {
	vfs.FS
	cache *Cache
}

func (r reclaimingFS) reclaiming(operation func() error) error {
	for {
		if err := operation(); !OutOfDescriptors(err) || !r.cache.closeOldest() {
			return err
		}
	}
}

func (r reclaimingFS) Open(path string) (file vfs.File, err error) {
	err = r.reclaiming(func() error { file, err = r.FS.Open(path); return err })
	return file, err
}

func (r reclaimingFS) OpenWritable(path string) (file vfs.File, err error) {
	err = r.reclaiming(func() error { file, err = r.FS.OpenWritable(path); return err })
	return file, err
}

func (r reclaimingFS) ReadDir(path string) (entries []fs.DirEntry, err error) {
	err = r.reclaiming(func() error { entries, err = r.FS.ReadDir(path); return err })
	return entries, err
}

func (r reclaimingFS) RemoveAll(path string) error {
	return r.reclaiming(func() error { return r.FS.RemoveAll(path) })
}

func (r reclaimingFS) SyncDir(path string) error {
	return r.reclaiming(func() error { return r.FS.SyncDir(path) })
}

func (r reclaimingFS) SyncVolume(path string) error {
	return r.reclaiming(func() error { return r.FS.SyncVolume(path) })
}

// OutOfDescriptors reports whether the process or the system had no descriptor left.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}
