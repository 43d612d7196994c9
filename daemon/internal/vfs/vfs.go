// Package vfs is the seam between the broker and the disk. Production uses OS. Tests use Memory, which can fail any
// write and lose whatever was not synced, so storage must do all its I/O through here. Memory has one lock, and OS
// none.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
)

// ErrLocked means that another holder, in this process or another, has the lock.
var ErrLocked = errors.New("locked by another process")

// File is an open file. It has no cursor, so goroutines may share it.
// Files opened by OS also implement syscall.Conn, for sendfile.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(sizeBytes int64) error
	// Sync makes the file's contents and size durable. Its name needs FS.SyncDir.
	Sync() error
}

// FS is a file system. Its errors match fs.ErrNotExist and its kin.
// No change to a directory's entries is durable before SyncDir.
type FS interface {
	// Open opens a file for reading.
	Open(path string) (File, error)
	// OpenWritable opens a file for reading and writing, and creates it if it is absent.
	OpenWritable(path string) (File, error)
	// OpenPrivate is OpenWritable, but a file that it creates can be read only by its owner.
	OpenPrivate(path string) (File, error)
	// ReadDir lists a directory, sorted by name.
	ReadDir(path string) ([]fs.DirEntry, error)
	Stat(path string) (fs.FileInfo, error)
	MkdirAll(path string) error
	Rename(from, to string) error
	// Link gives a file a second name. Not every file system can.
	Link(existing, added string) error
	Remove(path string) error
	RemoveAll(path string) error
	SyncDir(path string) error
	// SyncVolume makes everything durable on the volume that holds path, or fails with errors.ErrUnsupported.
	SyncVolume(path string) error
	// Lock creates the file if it is absent and locks it, or fails with ErrLocked.
	// It excludes Java's FileChannel.tryLock and other holders in this process.
	Lock(path string) (io.Closer, error)
	// Space measures the volume that holds path.
	Space(path string) (totalBytes, usableBytes int64, err error)
}

// ReadFile returns the whole of a file.
func ReadFile(fsys FS, path string) (data []byte, err error) {
	file, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	sizeBytes, err := file.Size()
	if err != nil {
		return nil, err
	}
	data = make([]byte, sizeBytes)
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil, err
	}
	return data, nil
}

// ReplaceFile durably gives path new contents. A crash leaves either the old or the new,
// and perhaps path+".tmp", which the next call overwrites.
func ReplaceFile(fsys FS, path string, data []byte) error {
	return replaceFile(fsys, path, data, fsys.OpenWritable)
}

// ReplacePrivateFile is ReplaceFile for contents that only the owner may read.
func ReplacePrivateFile(fsys FS, path string, data []byte) error {
	return replaceFile(fsys, path, data, fsys.OpenPrivate)
}

func replaceFile(fsys FS, path string, data []byte, open func(string) (File, error)) error {
	temporary := path + ".tmp"
	file, err := open(temporary)
	if err != nil {
		return err
	}
	if err := errors.Join(overwrite(file, data), file.Close()); err != nil {
		_ = fsys.Remove(temporary) // It only takes room, which may be what is lacking.
		return err
	}
	if err := fsys.Rename(temporary, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

func overwrite(file File, data []byte) error {
	if _, err := file.WriteAt(data, 0); err != nil {
		return err
	}
	if err := file.Truncate(int64(len(data))); err != nil {
		return err
	}
	return file.Sync()
}

// MkdirAllSynced is MkdirAll, except that the directories it creates survive a crash.
func MkdirAllSynced(fsys FS, path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if _, err := fsys.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return fsys.MkdirAll(path) // Creates nothing, but explains a path that is no directory.
	}
	if err := MkdirAllSynced(fsys, parent); err != nil {
		return err
	}
	if err := fsys.MkdirAll(path); err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}

// ReserveBytes is what a broker keeps free on a volume: a twentieth of it, and at most 1 GiB. Indexes,
// checkpoints and snapshots go there, without which retention could not make room again.
func ReserveBytes(totalBytes int64) int64 { return min(totalBytes/20, 1<<30) }

// RoomBytes is how much more a volume takes in records. Brokers and the check of a plan both go by it.
func RoomBytes(totalBytes, usableBytes int64) int64 {
	return max(usableBytes-ReserveBytes(totalBytes), 0)
}

// SameVolume reports whether two paths share their space. Where that cannot be told, they do not.
func SameVolume(fsys FS, a, b string) bool {
	device := func(path string) (stat *syscall.Stat_t) {
		if info, err := fsys.Stat(path); err == nil {
			stat, _ = info.Sys().(*syscall.Stat_t)
		}
		return stat
	}
	first, second := device(a), device(b)
	return first != nil && second != nil && first.Dev == second.Dev
}
