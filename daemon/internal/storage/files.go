package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"klamm/daemon/internal/vfs"
)

// errRetired is what a vfs.Range meets if its bytes were truncated or deleted after Read.
var errRetired = errors.New("the file was truncated, deleted or closed")

// fileCache closes the least recently used files so that at most capacity stay open.
// Borrowed files are never closed, so it can be over by one for each reader or writer at work.
type fileCache struct {
	logger   *slog.Logger
	capacity int

	mutex sync.Mutex
	open  int
	idle  file // the head of a ring of open files that nobody has borrowed, oldest first
}

func newFileCache(capacity int, logger *slog.Logger) *fileCache {
	cache := &fileCache{capacity: capacity, logger: logger}
	cache.idle.older, cache.idle.newer = &cache.idle, &cache.idle
	return cache
}

// closeUnused closes the files that have not been borrowed since the last call.
func (c *fileCache) closeUnused() {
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
func (c *fileCache) closeOldest() bool {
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

func (c *fileCache) close(handle vfs.File) {
	if handle == nil {
		return
	}
	if err := handle.Close(); err != nil {
		c.logger.Error("could not close a log file", "error", err)
	}
}

// file is a file of a log that is open only while it is in use. It is a vfs.Source.
type file struct {
	folder *folder
	name   string      // changed under the folder's mutex
	dirty  atomic.Bool // written since the last sync

	// Guarded by the cache's mutex.
	handle        vfs.File
	borrowers     int
	used, retired bool
	older, newer  *file
}

// Borrow implements vfs.Source.
func (f *file) Borrow() (vfs.File, error) {
	if handle, err := f.lend(nil); handle != nil || err != nil {
		return handle, err
	}
	opened, err := f.openExisting()
	if err != nil {
		return nil, err
	}
	return f.adopt(opened)
}

// adopt lends opened, unless another borrower opened the file first.
func (f *file) adopt(opened vfs.File) (vfs.File, error) {
	handle, err := f.lend(opened)
	if handle != opened {
		f.folder.cache.close(opened)
	}
	return handle, err
}

// lend returns the open handle. If there is none it keeps opened, which may be nil.
func (f *file) lend(opened vfs.File) (vfs.File, error) {
	cache := f.folder.cache
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	switch {
	case f.retired:
		return nil, errRetired
	case f.handle == nil && opened == nil:
		return nil, nil //nolint:nilnil // Not being open is no error.
	case f.handle == nil:
		f.handle = opened
		cache.open++
	case f.borrowers == 0:
		f.unlink()
	}
	f.borrowers++
	f.used = true
	return f.handle, nil
}

// Return implements vfs.Source.
func (f *file) Return() {
	cache := f.folder.cache
	var surplus vfs.File
	cache.mutex.Lock()
	if f.borrowers--; f.borrowers == 0 {
		f.older, f.newer = cache.idle.older, &cache.idle
		f.older.newer, f.newer.older = f, f
		if f.retired {
			surplus = f.evict()
		} else if cache.open > cache.capacity {
			surplus = cache.idle.newer.evict()
		}
	}
	cache.mutex.Unlock()
	cache.close(surplus)
}

func (f *file) unlink() {
	f.older.newer, f.newer.older = f.newer, f.older
	f.older, f.newer = nil, nil
}

// evict takes the handle of an idle file, for the caller to close outside the mutex.
func (f *file) evict() vfs.File {
	f.unlink()
	handle := f.handle
	f.handle = nil
	f.folder.cache.open--
	return handle
}

// release closes the file unless it is borrowed. It opens again when needed.
func (f *file) release() {
	cache := f.folder.cache
	var handle vfs.File
	cache.mutex.Lock()
	if f.handle != nil && f.borrowers == 0 {
		handle = f.evict()
	}
	cache.mutex.Unlock()
	cache.close(handle)
}

// retire closes the file for good, once its borrowers are done.
func (f *file) retire() {
	f.folder.cache.mutex.Lock()
	f.retired = true
	f.folder.cache.mutex.Unlock()
	f.release()
}

func (f *file) path() string {
	f.folder.mutex.RLock()
	defer f.folder.mutex.RUnlock()
	return filepath.Join(f.folder.path, f.name)
}

// openExisting does not create: writing on into a file that has vanished would leave a hole.
func (f *file) openExisting() (vfs.File, error) {
	f.folder.mutex.RLock()
	defer f.folder.mutex.RUnlock()
	path := filepath.Join(f.folder.path, f.name)
	if _, err := f.folder.fs.Stat(path); err != nil {
		return nil, err
	}
	return f.folder.fs.OpenWritable(path)
}

// rename keeps the file usable throughout.
func (f *file) rename(name string) error {
	f.folder.mutex.Lock()
	defer f.folder.mutex.Unlock()
	defer f.folder.dirty.Store(true)
	err := f.folder.fs.Rename(filepath.Join(f.folder.path, f.name), filepath.Join(f.folder.path, name))
	if err == nil {
		f.name = name
	}
	return err
}

// renameIfPresent gives up the old name even if the file is gone, since another file may get that name.
func (f *file) renameIfPresent(name string) error {
	err := f.rename(name)
	if errors.Is(err, fs.ErrNotExist) {
		f.relabel(name)
		return nil
	}
	return err
}

// relabel is rename for a file that has not been created.
func (f *file) relabel(name string) {
	f.folder.mutex.Lock()
	defer f.folder.mutex.Unlock()
	f.name = name
}

// create makes the file if it is absent, and leaves it closed.
func (f *file) create() error {
	handle, err := f.folder.fs.OpenWritable(f.path())
	if err != nil {
		return err
	}
	f.folder.dirty.Store(true)
	return handle.Close()
}

func (f *file) readAt(buffer []byte, position int64) error {
	return vfs.Range{Source: f, Position: position, Length: len(buffer)}.ReadInto(buffer)
}

func (f *file) writeAt(data []byte, position int64) error {
	handle, err := f.Borrow()
	if err != nil {
		return err
	}
	defer f.Return()
	_, err = handle.WriteAt(data, position)
	f.dirty.Store(true)
	return err
}

func (f *file) truncate(sizeBytes int64) error {
	handle, err := f.Borrow()
	if err != nil {
		return err
	}
	defer f.Return()
	defer f.dirty.Store(true)
	return handle.Truncate(sizeBytes)
}

// sync makes earlier writes durable. Calls must not overlap.
func (f *file) sync() error {
	if !f.dirty.Load() || f.folder.syncedInBulk.Load() {
		return nil
	}
	handle, err := f.Borrow()
	if err != nil {
		return err
	}
	defer f.Return()
	f.dirty.Store(false)
	if err := handle.Sync(); err != nil {
		return fmt.Errorf("%w: %w", errUnsynced, err)
	}
	return nil
}

// undoWrite durably cuts off what a write that failed has left from the position on.
// Recovery would otherwise find batches there that were refused, or take the remains for damage.
func (f *file) undoWrite(position int64) error {
	handle, err := f.Borrow()
	if err != nil {
		return err
	}
	defer f.Return()
	if sizeBytes, err := handle.Size(); err != nil || sizeBytes <= position {
		return err
	}
	if err := handle.Truncate(position); err != nil {
		return err
	}
	return handle.Sync()
}

// remove retires the file and deletes it, if it exists.
func (f *file) remove() error {
	f.retire()
	return f.folder.remove(f.name)
}
