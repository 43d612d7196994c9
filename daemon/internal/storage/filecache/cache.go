// Package filecache lets a broker have more log files than descriptors. A File is open only while it is borrowed, or
// until the Cache needs its descriptor for another. It also remembers whether it was written since its last sync, and
// stays usable while it or its Folder is renamed.
//
// Lock order: a Folder's mutex, which spans opening and renaming, then the Cache's, which never spans I/O.
package filecache

import (
	"errors"
	"io/fs"
	"log/slog"
	"sync"
	"syscall"

	"klamm/daemon/internal/vfs"
)

// Cache closes the least recently used files so that at most Capacity stay open.
// Borrowed files are never closed, so it can be over by one for each reader or writer at work.
type Cache struct {
	logger   *slog.Logger
	Capacity int

	mutex sync.Mutex
	open  int
	idle  File // the head of a ring of open files that nobody has borrowed, oldest first
}

// New keeps up to capacity files open.
func New(capacity int, logger *slog.Logger) *Cache {
	cache := &Cache{Capacity: capacity, logger: logger}
	cache.idle.older, cache.idle.newer = &cache.idle, &cache.idle
	return cache
}

// CloseUnused closes the files that have not been borrowed since the last call.
func (c *Cache) CloseUnused() {
	var unused []vfs.File
	c.mutex.Lock()
	for f := c.idle.newer; f != &c.idle; {
		next := f.newer
		if !f.used {
			unused = append(unused, f.evict())
		}
		f.used, f = false, next
	}
	c.mutex.Unlock()
	for _, handle := range unused {
		c.close(handle)
	}
}

// closeOldest closes a few of the files that have been idle for longest, and reports whether there were any.
func (c *Cache) closeOldest() bool {
	const filesMax = 16
	var oldest []vfs.File
	c.mutex.Lock()
	for c.idle.newer != &c.idle && len(oldest) < filesMax {
		oldest = append(oldest, c.idle.newer.evict())
	}
	c.mutex.Unlock()
	for _, handle := range oldest {
		c.close(handle)
	}
	return len(oldest) > 0
}

func (c *Cache) close(handle vfs.File) {
	if handle == nil {
		return
	}
	if err := handle.Close(); err != nil {
		c.logger.Error("could not close a log file", "error", err)
	}
}

// Folder is the directory at the path, whose files this cache opens.
func (c *Cache) Folder(fsys vfs.FS, path string) *Folder {
	return &Folder{FS: reclaimingFS{fsys, c}, cache: c, path: path}
}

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
