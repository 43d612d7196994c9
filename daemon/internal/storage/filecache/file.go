package filecache

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"klamm/daemon/internal/vfs"
)

// ErrRetired is what a vfs.Range meets if its bytes were truncated or deleted after Read.
var ErrRetired = errors.New("the file was truncated, deleted or closed")

// ErrUnsynced marks a failed sync. The kernel may have dropped the pages, so trying again proves nothing.
var ErrUnsynced = errors.New("what was written may not have reached the disk")

// File is a file of a log that is open only while it is in use. It is a vfs.Source.
type File struct {
	folder *Folder
	name   string      // changed under the folder's mutex
	dirty  atomic.Bool // written since the last sync

	// Guarded by the cache's mutex.
	handle        vfs.File
	borrowers     int
	used, retired bool
	older, newer  *File
}

// Borrow implements vfs.Source.
func (f *File) Borrow() (vfs.File, error) {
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
func (f *File) adopt(opened vfs.File) (vfs.File, error) {
	handle, err := f.lend(opened)
	if handle != opened {
		f.folder.cache.close(opened)
	}
	return handle, err
}

// lend returns the open handle. If there is none it keeps opened, which may be nil.
func (f *File) lend(opened vfs.File) (vfs.File, error) {
	cache := f.folder.cache
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	switch {
	case f.retired:
		return nil, ErrRetired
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
func (f *File) Return() {
	cache := f.folder.cache
	var surplus vfs.File
	cache.mutex.Lock()
	if f.borrowers--; f.borrowers == 0 {
		f.older, f.newer = cache.idle.older, &cache.idle
		f.older.newer, f.newer.older = f, f
		if f.retired {
			surplus = f.evict()
		} else if cache.open > cache.Capacity {
			surplus = cache.idle.newer.evict()
		}
	}
	cache.mutex.Unlock()
	cache.close(surplus)
}

func (f *File) unlink() {
	f.older.newer, f.newer.older = f.newer, f.older
	f.older, f.newer = nil, nil
}

// evict takes the handle of an idle file, for the caller to close outside the mutex.
func (f *File) evict() vfs.File {
	f.unlink()
	handle := f.handle
	f.handle = nil
	f.folder.cache.open--
	return handle
}

// Release closes the file unless it is borrowed. It opens again when needed.
func (f *File) Release() {
	cache := f.folder.cache
	var handle vfs.File
	cache.mutex.Lock()
	if f.handle != nil && f.borrowers == 0 {
		handle = f.evict()
	}
	cache.mutex.Unlock()
	cache.close(handle)
}

// Retire closes the file for good, once its borrowers are done.
func (f *File) Retire() {
	f.folder.cache.mutex.Lock()
	f.retired = true
	f.folder.cache.mutex.Unlock()
	f.Release()
}

// Path is where the file is now.
func (f *File) Path() string {
	f.folder.mutex.RLock()
	defer f.folder.mutex.RUnlock()
	return filepath.Join(f.folder.path, f.name)
}

// openExisting does not create: writing on into a file that has vanished would leave a hole.
func (f *File) openExisting() (vfs.File, error) {
	f.folder.mutex.RLock()
	defer f.folder.mutex.RUnlock()
	path := filepath.Join(f.folder.path, f.name)
	if _, err := f.folder.FS.Stat(path); err != nil {
		return nil, err
	}
	return f.folder.FS.OpenWritable(path)
}

// Rename keeps the file usable throughout.
func (f *File) Rename(name string) error {
	f.folder.mutex.Lock()
	defer f.folder.mutex.Unlock()
	defer f.folder.dirty.Store(true)
	err := f.folder.FS.Rename(filepath.Join(f.folder.path, f.name), filepath.Join(f.folder.path, name))
	if err == nil {
		f.name = name
	}
	return err
}

// RenameIfPresent gives up the old name even if the file is gone, since another file may get that name.
func (f *File) RenameIfPresent(name string) error {
	err := f.Rename(name)
	if errors.Is(err, fs.ErrNotExist) {
		f.Relabel(name)
		return nil
	}
	return err
}

// Relabel is rename for a file that has not been created.
func (f *File) Relabel(name string) {
	f.folder.mutex.Lock()
	defer f.folder.mutex.Unlock()
	f.name = name
}

// Create makes the file if it is absent, and leaves it closed.
func (f *File) Create() error {
	handle, err := f.folder.FS.OpenWritable(f.Path())
	if err != nil {
		return err
	}
	f.folder.dirty.Store(true)
	return handle.Close()
}

// ReadAt fills the buffer, or fails.
func (f *File) ReadAt(buffer []byte, position int64) error {
	return vfs.Range{Source: f, Position: position, Length: len(buffer)}.ReadInto(buffer)
}

// use borrows the file for one action.
func (f *File) use(action func(vfs.File) error) error {
	handle, err := f.Borrow()
	if err != nil {
		return err
	}
	defer f.Return()
	return action(handle)
}

// WriteAt is durable after Sync.
func (f *File) WriteAt(data []byte, position int64) error {
	return f.use(func(handle vfs.File) error {
		defer f.MarkDirty()
		_, err := handle.WriteAt(data, position)
		return err
	})
}

// Truncate is durable after Sync.
func (f *File) Truncate(sizeBytes int64) error {
	return f.use(func(handle vfs.File) error {
		defer f.MarkDirty()
		return handle.Truncate(sizeBytes)
	})
}

// Sync makes earlier writes durable. Calls must not overlap.
func (f *File) Sync() error {
	if !f.dirty.Load() || f.folder.SyncedInBulk.Load() {
		return nil
	}
	return f.use(func(handle vfs.File) error {
		f.dirty.Store(false)
		if err := handle.Sync(); err != nil {
			return fmt.Errorf("%w: %w", ErrUnsynced, err)
		}
		return nil
	})
}

// UndoWrite durably cuts off what a write that failed has left from the position on.
// Recovery would otherwise find batches there that were refused, or take the remains for damage.
func (f *File) UndoWrite(position int64) error {
	return f.use(func(handle vfs.File) error {
		if sizeBytes, err := handle.Size(); err != nil || sizeBytes <= position {
			return err
		}
		if err := handle.Truncate(position); err != nil {
			return err
		}
		return handle.Sync()
	})
}

// Remove retires the file and deletes it, if it exists.
func (f *File) Remove() error {
	f.Retire()
	return f.folder.Remove(f.name)
}

// Name is the file's name in its folder.
func (f *File) Name() string { return filepath.Base(f.Path()) }

// Stat describes the file on disk.
func (f *File) Stat() (fs.FileInfo, error) { return f.folder.FS.Stat(f.Path()) }

// MarkDirty makes the next Sync reach the disk, for what an earlier process may have left in the page cache.
func (f *File) MarkDirty() { f.dirty.Store(true) }

// Replace is Folder.Replace for a file that is not borrowed.
func (f *File) Replace(data []byte) error {
	f.Release()
	return f.folder.Replace(f.name, data)
}
