package vfs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// SyncVolume needs Linux 5.8, before which syncfs did not report a write that had failed.
func (osFS) SyncVolume(path string) error {
	var system unix.Utsname
	var major, minor int
	if unix.Uname(&system) != nil {
		return errors.ErrUnsupported
	}
	if _, err := fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor); err != nil || major*1000+minor < 5008 {
		return errors.ErrUnsupported
	}
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(osFile{directory}.control("syncfs", unix.Syncfs), directory.Close())
}

// Sync leaves out the modification time, which saves a journal write when the size is unchanged.
func (f osFile) Sync() error { return f.control("sync", unix.Fdatasync) }

// lockDescriptor takes an open-file-description lock. It conflicts with the process-wide
// kind that Java takes, and unlike that kind it also excludes holders in this process.
func lockDescriptor(descriptor int) error   { return setLock(descriptor, unix.F_WRLCK) }
func unlockDescriptor(descriptor int) error { return setLock(descriptor, unix.F_UNLCK) }

func setLock(descriptor int, kind int16) error {
	return unix.FcntlFlock(uintptr(descriptor), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind})
}

func blockSizeBytes(volume *unix.Statfs_t) int64 { return int64(volume.Frsize) } //nolint:unconvert // 32 bits on some processors.
