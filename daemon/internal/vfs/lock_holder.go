package vfs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// ErrHolderUnknown means that a file is locked, but the system does not tell this process by whom.
var ErrHolderUnknown = errors.New("locked by a process of another user, container or machine")

// LockHolder returns the id of the process that has locked a file, as Lock or Java does, or 0 if none has or the file
// is absent. It only asks: it creates nothing, and never holds the lock, so it cannot make a starting broker fail.
func LockHolder(path string) (pid int, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	lock, err := conflictingLock(file)
	if err != nil || lock.Type == unix.F_UNLCK {
		return 0, err
	}
	if lock.Pid > 0 {
		return int(lock.Pid), nil
	}
	// Klamm's kind of lock belongs to a descriptor, so the kernel names no process.
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	for _, held := range LocksNamed("/proc", info.Name()) {
		if other, err := os.Stat(held.Descriptor); err == nil && os.SameFile(info, other) {
			return held.PID, nil
		}
	}
	// The holder may have exited meanwhile.
	if lock, err = conflictingLock(file); err != nil || lock.Type == unix.F_UNLCK {
		return 0, err
	}
	return 0, &fs.PathError{Op: "find the holder of", Path: path, Err: ErrHolderUnknown}
}

func conflictingLock(file *os.File) (unix.Flock_t, error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err := osFile{file}.control("test the lock on", func(descriptor int) error {
		return unix.FcntlFlock(uintptr(descriptor), unix.F_GETLK, &lock)
	})
	return lock, err
}

// HeldLock is a file that a process has locked.
type HeldLock struct {
	PID        int
	Path       string // as that process sees it
	Descriptor string // a link to the file that works from any mount namespace
}

// LocksNamed lists the locked files that have a given name, from Linux's table of processes at procDir. It leaves out
// what it cannot read, since processes come and go, and those of other users are closed to it.
func LocksNamed(procDir, name string) (locks []HeldLock) {
	processes, _ := os.ReadDir(procDir)
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		dir := filepath.Join(procDir, process.Name())
		descriptors, _ := os.ReadDir(filepath.Join(dir, "fd"))
		for _, descriptor := range descriptors {
			link := filepath.Join(dir, "fd", descriptor.Name())
			path, err := os.Readlink(link)
			if err != nil || filepath.Base(path) != name {
				continue
			}
			// A process that only has the file open, such as a backup, has no such line.
			if state, err := os.ReadFile(filepath.Join(dir, "fdinfo", descriptor.Name())); err == nil && bytes.Contains(state, []byte("\nlock:")) {
				locks = append(locks, HeldLock{PID: pid, Path: path, Descriptor: link})
			}
		}
	}
	return locks
}
