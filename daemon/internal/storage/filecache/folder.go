package filecache

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"klamm/daemon/internal/vfs"
)

// Folder is a directory whose files can be opened while it is being renamed.
type Folder struct {
	FS    vfs.FS
	cache *Cache
	// SyncedInBulk spares the syncs of a folder that is being closed, because its whole volume is about to be synced.
	SyncedInBulk atomic.Bool
	dirty        atomic.Bool // its entries changed since the last sync

	mutex sync.RWMutex
	path  string
}

// Join is the path of an entry.
func (f *Folder) Join(name string) string {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	return filepath.Join(f.path, name)
}

// File names a file, which need not exist.
func (f *Folder) File(name string) *File { return &File{folder: f, name: name} }

// Files is File for several that live equally long. The collector has less to do with them in one piece of memory.
func (f *Folder) Files(names ...string) []File {
	files := make([]File, len(names))
	for i, name := range names {
		files[i].folder, files[i].name = f, name
	}
	return files
}

// MoveTo renames the folder. Its files stay usable.
func (f *Folder) MoveTo(path string) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if err := f.FS.Rename(f.path, path); err != nil {
		return err
	}
	f.path = path
	return nil
}

// Read returns a file's contents.
func (f *Folder) Read(name string) ([]byte, error) { return vfs.ReadFile(f.FS, f.Join(name)) }

// Write gives a file its contents in place. A crash may leave any part of them unless durable is set.
func (f *Folder) Write(name string, data []byte, durable bool) (err error) {
	handle, err := f.FS.OpenWritable(f.Join(name))
	if err != nil {
		return err
	}
	f.dirty.Store(true)
	defer func() { err = errors.Join(err, handle.Close()) }()
	if _, err := handle.WriteAt(data, 0); err != nil || !durable {
		return err
	}
	if err := handle.Truncate(int64(len(data))); err != nil || f.SyncedInBulk.Load() {
		return err
	}
	return handle.Sync()
}

// Replace changes a file's contents atomically. The change is durable after sync.
func (f *Folder) Replace(name string, data []byte) error {
	if err := f.Write(name+".tmp", data, true); err != nil {
		_ = f.Remove(name + ".tmp") // It only takes room, which may be what is lacking.
		return err
	}
	return f.Rename(name+".tmp", name)
}

// Rename is for an entry that no File stands for.
func (f *Folder) Rename(from, to string) error {
	defer f.dirty.Store(true)
	return f.FS.Rename(f.Join(from), f.Join(to))
}

// Remove deletes a file, if it exists.
func (f *Folder) Remove(name string) error {
	err := f.FS.Remove(f.Join(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	f.dirty.Store(true)
	return err
}

// Sync makes the folder's entries durable. Calls must not overlap.
func (f *Folder) Sync() error {
	if !f.dirty.Swap(false) || f.SyncedInBulk.Load() {
		return nil
	}
	err := f.FS.SyncDir(f.Path())
	if err != nil {
		f.dirty.Store(true)
	}
	return err
}

// Path is where the folder is now.
func (f *Folder) Path() string { return f.Join("") }

// At is another folder on the same file system.
func (f *Folder) At(path string) *Folder { return &Folder{FS: f.FS, cache: f.cache, path: path} }

// MarkDirty makes the next Sync reach the disk, for entries that were changed by other means.
func (f *Folder) MarkDirty() { f.dirty.Store(true) }
