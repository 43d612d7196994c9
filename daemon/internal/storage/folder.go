package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// The files in a partition's folder.
const (
	logSuffix          = ".log"
	offsetIndexSuffix  = ".index"
	timeIndexSuffix    = ".timeindex"
	abortedIndexSuffix = ".txnindex"
	snapshotSuffix     = ".snapshot"
	epochsName         = "leader-epoch-checkpoint"
	topicIDName        = "partition.metadata"

	offsetDigits = 20
)

func fileName(offset meta.Offset, suffix string) string {
	return fmt.Sprintf("%0*d%s", offsetDigits, offset, suffix)
}

// parseFileName reads the form that fileName writes.
func parseFileName(name string) (offset meta.Offset, suffix string, ok bool) {
	if len(name) <= offsetDigits {
		return 0, "", false
	}
	number, err := strconv.ParseUint(name[:offsetDigits], 10, 63)
	return meta.Offset(number), name[offsetDigits:], err == nil
}

// stamp names something set aside after the present moment.
func stamp() string { return time.Now().UTC().Format("20060102T150405.000000000Z") }

// asideName neither starts with an offset nor ends in a suffix that Kafka knows, so Kafka leaves it alone.
func asideName(name string) string { return "aside." + name + "." + stamp() }

// folder is a directory whose files can be opened while it is being renamed.
type folder struct {
	fs    vfs.FS
	cache *fileCache
	// syncedInBulk spares the syncs of a folder that is being closed, because its whole volume is about to be synced.
	syncedInBulk atomic.Bool
	dirty        atomic.Bool // its entries changed since the last sync

	mutex sync.RWMutex
	path  string
}

func (f *folder) join(name string) string {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	return filepath.Join(f.path, name)
}

func (f *folder) file(name string) *file { return &file{folder: f, name: name} }

func (f *folder) moveTo(path string) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if err := f.fs.Rename(f.path, path); err != nil {
		return err
	}
	f.path = path
	return nil
}

func (f *folder) read(name string) ([]byte, error) { return vfs.ReadFile(f.fs, f.join(name)) }

// write gives a file its contents in place. A crash may leave any part of them unless durable is set.
func (f *folder) write(name string, data []byte, durable bool) (err error) {
	handle, err := f.fs.OpenWritable(f.join(name))
	if err != nil {
		return err
	}
	f.dirty.Store(true)
	defer func() { err = errors.Join(err, handle.Close()) }()
	if _, err := handle.WriteAt(data, 0); err != nil || !durable {
		return err
	}
	if err := handle.Truncate(int64(len(data))); err != nil || f.syncedInBulk.Load() {
		return err
	}
	return handle.Sync()
}

// replace changes a file's contents atomically. The change is durable after sync.
func (f *folder) replace(name string, data []byte) error {
	if err := f.write(name+".tmp", data, true); err != nil {
		_ = f.remove(name + ".tmp") // It only takes room, which may be what is lacking.
		return err
	}
	return f.rename(name+".tmp", name)
}

func (f *folder) rename(from, to string) error {
	defer f.dirty.Store(true)
	return f.fs.Rename(f.join(from), f.join(to))
}

// remove deletes a file, if it exists.
func (f *folder) remove(name string) error {
	err := f.fs.Remove(f.join(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	f.dirty.Store(true)
	return err
}

// setAside renames a file out of the way and returns its new path.
func (f *folder) setAside(name string) (string, error) {
	kept := asideName(name)
	return f.join(kept), f.rename(name, kept)
}

// sync makes the folder's entries durable. Calls must not overlap.
func (f *folder) sync() error {
	if !f.dirty.Swap(false) || f.syncedInBulk.Load() {
		return nil
	}
	err := f.fs.SyncDir(f.join(""))
	if err != nil {
		f.dirty.Store(true)
	}
	return err
}
