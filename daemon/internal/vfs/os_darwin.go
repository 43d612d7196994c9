package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// lockDescriptor uses flock, which on macOS conflicts with the fcntl lock that Java takes.
func lockDescriptor(descriptor int) error   { return unix.Flock(descriptor, unix.LOCK_EX|unix.LOCK_NB) }
func unlockDescriptor(descriptor int) error { return unix.Flock(descriptor, unix.LOCK_UN) }

func blockSizeBytes(volume *unix.Statfs_t) int64 { return int64(volume.Bsize) }

func (osFS) SyncVolume(string) error { return errors.ErrUnsupported }
