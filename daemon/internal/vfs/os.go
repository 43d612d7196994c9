package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// OS is the machine's own file system.
var OS FS = osFS{}

// As with Kafka, the operator's umask narrows these.
const (
	filePermissions      = 0o666
	directoryPermissions = 0o777
)

type osFS struct{}

func (osFS) Open(path string) (File, error)         { return openFile(path, os.O_RDONLY) }
func (osFS) OpenWritable(path string) (File, error) { return openFile(path, os.O_RDWR|os.O_CREATE) }

func (osFS) OpenPrivate(path string) (File, error) {
	return openFileAs(path, os.O_RDWR|os.O_CREATE, 0o600)
}

func (osFS) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (osFS) Stat(path string) (fs.FileInfo, error)      { return os.Stat(path) }
func (osFS) MkdirAll(path string) error                 { return os.MkdirAll(path, directoryPermissions) }
func (osFS) Rename(from, to string) error               { return os.Rename(from, to) }
func (osFS) Link(existing, added string) error          { return os.Link(existing, added) }
func (osFS) Remove(path string) error                   { return os.Remove(path) }
func (osFS) RemoveAll(path string) error                { return os.RemoveAll(path) }

func (osFS) SyncDir(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

func (osFS) Lock(path string) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, filePermissions)
	if err != nil {
		return nil, err
	}
	lock := osLock{osFile{file}}
	if err := lock.file.control("lock", lockDescriptor); err != nil {
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			err = &fs.PathError{Op: "lock", Path: path, Err: ErrLocked}
		}
		return nil, errors.Join(err, file.Close())
	}
	return lock, nil
}

func (osFS) Space(path string) (totalBytes, usableBytes int64, err error) {
	var volume unix.Statfs_t
	if err := unix.Statfs(path, &volume); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	blockBytes := blockSizeBytes(&volume)
	return int64(volume.Blocks) * blockBytes, int64(volume.Bavail) * blockBytes, nil
}

type osLock struct{ file osFile }

// Close unlocks first, because a child between fork and exec shares the descriptor and would keep the lock.
func (l osLock) Close() error {
	return errors.Join(l.file.control("unlock", unlockDescriptor), l.file.Close())
}

type osFile struct{ *os.File }

func openFile(path string, flags int) (File, error) { return openFileAs(path, flags, filePermissions) }

func openFileAs(path string, flags int, permissions fs.FileMode) (File, error) {
	file, err := os.OpenFile(path, flags, permissions)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// control makes a system call on the descriptor, which cannot be closed meanwhile.
func (f osFile) control(operation string, call func(descriptor int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error = unix.EINTR
	for err == nil && errors.Is(callErr, unix.EINTR) {
		err = raw.Control(func(descriptor uintptr) { callErr = call(int(descriptor)) })
	}
	if err == nil {
		err = callErr
	}
	if err != nil {
		return &fs.PathError{Op: operation, Path: f.Name(), Err: err}
	}
	return nil
}
