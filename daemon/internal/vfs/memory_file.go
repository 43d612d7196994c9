package vfs

import (
	"io"
	"io/fs"
	"syscall"
	"time"
)

type memoryFile struct {
	memory    *Memory
	node      *inode
	path      string
	writable  bool
	holdsLock bool
	closed    bool
}

func (f *memoryFile) perform(name string, writes bool, action func() error) error {
	return f.memory.perform(Operation{Name: name, Path: f.path, Writes: writes}, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return action()
	})
}

func (f *memoryFile) ReadAt(buffer []byte, position int64) (count int, err error) {
	err = f.perform("read", false, func() error {
		if position < 0 {
			return syscall.EINVAL
		}
		count = copy(buffer, f.node.data[min(position, int64(len(f.node.data))):])
		return nil
	})
	if err == nil && count < len(buffer) {
		err = io.EOF
	}
	return count, err
}

func (f *memoryFile) WriteAt(data []byte, position int64) (count int, err error) {
	wanted := len(data)
	err = f.change("write", position, func() {
		if _, usableBytes, limited := f.memory.volumeOf(f.path); limited {
			data = data[:min(max(int64(len(f.node.data))+usableBytes-position, 0), int64(len(data)))]
		}
		if len(data) > 0 {
			f.node.resize(max(len(f.node.data), int(position)+len(data)))
			count = copy(f.node.data[position:], data)
		}
	})
	if err == nil && count < wanted {
		err = &fs.PathError{Op: "write", Path: f.path, Err: syscall.ENOSPC}
	}
	return count, err
}

func (f *memoryFile) Truncate(sizeBytes int64) error {
	return f.change("truncate", sizeBytes, func() { f.node.resize(int(sizeBytes)) })
}

// change runs an action that alters the file from position on.
func (f *memoryFile) change(name string, position int64, action func()) error {
	return f.perform(name, true, func() error {
		switch {
		case !f.writable:
			return syscall.EBADF
		case position < 0:
			return syscall.EINVAL
		}
		f.node.sharedBytes = min(f.node.sharedBytes, int(position))
		f.node.modified = time.Now()
		action()
		return nil
	})
}

func (n *inode) resize(sizeBytes int) {
	kept := min(sizeBytes, len(n.data))
	n.data = append(n.data[:kept], make([]byte, sizeBytes-kept)...)
}

func (f *memoryFile) Size() (sizeBytes int64, err error) {
	err = f.perform("stat", false, func() error {
		sizeBytes = int64(len(f.node.data))
		return nil
	})
	return sizeBytes, err
}

func (f *memoryFile) Sync() error {
	return f.perform("sync", true, func() error {
		node := f.node
		node.syncedData = append(node.syncedData[:node.sharedBytes], node.data[node.sharedBytes:]...)
		node.sharedBytes = len(node.data)
		return nil
	})
}

// Close is spared from faults: a descriptor is released whatever close(2) returns.
func (f *memoryFile) Close() error {
	f.memory.mutex.Lock()
	defer f.memory.mutex.Unlock()
	if f.closed {
		return &fs.PathError{Op: "close", Path: f.path, Err: fs.ErrClosed}
	}
	f.closed = true
	f.memory.openFiles--
	if f.holdsLock {
		f.node.locked = false
	}
	return nil
}

type memoryInfo struct {
	name      string
	sizeBytes int64
	mode      fs.FileMode
	modified  time.Time
}

func (n *inode) describe(name string) fs.FileInfo {
	info := memoryInfo{name: name, sizeBytes: int64(len(n.data)), mode: filePermissions, modified: n.modified}
	if n.isDirectory() {
		info.mode = fs.ModeDir | directoryPermissions
	}
	return info
}

func (i memoryInfo) Name() string       { return i.name }
func (i memoryInfo) Size() int64        { return i.sizeBytes }
func (i memoryInfo) Mode() fs.FileMode  { return i.mode }
func (i memoryInfo) ModTime() time.Time { return i.modified }
func (i memoryInfo) IsDir() bool        { return i.mode.IsDir() }
func (memoryInfo) Sys() any             { return nil }
