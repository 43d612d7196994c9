package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Memory is an FS for tests. It keeps what is durable apart from what is merely written,
// and promises no more than POSIX does. Relative paths start at its root.
type Memory struct {
	mutex     sync.Mutex
	root      *inode
	openFiles int
	writes    int
	fault     func(Operation) error

	capacities map[string]int64 // of the volumes, by directory; never changed in place
}

// inode is a file, or a directory if entries is not nil.
type inode struct {
	data, syncedData       []byte
	sharedBytes            int // data and syncedData agree up to here
	entries, syncedEntries map[string]*inode
	modified               time.Time
	locked                 bool
}

// NewMemory returns an empty file system.
func NewMemory() *Memory { return &Memory{root: newDirectory()} }

func newDirectory() *inode { return &inode{entries: map[string]*inode{}, modified: time.Now()} }

func (n *inode) isDirectory() bool { return n.entries != nil }

func splitPath(path string) []string {
	return strings.FieldsFunc(filepath.Clean("/"+path), func(r rune) bool { return r == '/' })
}

func (m *Memory) walk(names []string) (*inode, error) {
	node := m.root
	for _, name := range names {
		if !node.isDirectory() {
			return nil, syscall.ENOTDIR
		}
		if node = node.entries[name]; node == nil {
			return nil, syscall.ENOENT
		}
	}
	return node, nil
}

func (m *Memory) findDirectory(names []string) (*inode, error) {
	node, err := m.walk(names)
	if err == nil && !node.isDirectory() {
		return nil, syscall.ENOTDIR
	}
	return node, err
}

// findParent returns the directory that holds path, or would, and the name within it.
func (m *Memory) findParent(path string) (*inode, string, error) {
	names := splitPath(path)
	if len(names) == 0 {
		return nil, "", syscall.EISDIR
	}
	parent, err := m.findDirectory(names[:len(names)-1])
	return parent, names[len(names)-1], err
}

// Open implements FS.
func (m *Memory) Open(path string) (file File, err error) {
	err = m.perform(Operation{Name: "open", Path: path}, func() error {
		node, err := m.walk(splitPath(path))
		if err != nil {
			return err
		}
		if node.isDirectory() {
			return syscall.EISDIR
		}
		m.openFiles++
		file = &memoryFile{memory: m, node: node, path: path}
		return nil
	})
	return file, err
}

// OpenWritable implements FS.
func (m *Memory) OpenWritable(path string) (file File, err error) {
	err = m.perform(Operation{Name: "create", Path: path, Writes: true}, func() error {
		node, err := m.findOrCreateFile(path)
		if err != nil {
			return err
		}
		m.openFiles++
		file = &memoryFile{memory: m, node: node, path: path, writable: true}
		return nil
	})
	return file, err
}

func (m *Memory) findOrCreateFile(path string) (*inode, error) {
	parent, name, err := m.findParent(path)
	if err != nil {
		return nil, err
	}
	if parent.entries[name] == nil {
		parent.entries[name] = &inode{modified: time.Now()}
	}
	if parent.entries[name].isDirectory() {
		return nil, syscall.EISDIR
	}
	return parent.entries[name], nil
}

// ReadDir implements FS.
func (m *Memory) ReadDir(path string) (entries []fs.DirEntry, err error) {
	err = m.perform(Operation{Name: "readdir", Path: path}, func() error {
		directory, err := m.findDirectory(splitPath(path))
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(directory.entries)) {
			entries = append(entries, fs.FileInfoToDirEntry(directory.entries[name].describe(name)))
		}
		return nil
	})
	return entries, err
}

// Stat implements FS.
func (m *Memory) Stat(path string) (info fs.FileInfo, err error) {
	err = m.perform(Operation{Name: "stat", Path: path}, func() error {
		node, err := m.walk(splitPath(path))
		if err == nil {
			info = node.describe(filepath.Base(path))
		}
		return err
	})
	return info, err
}

// MkdirAll implements FS.
func (m *Memory) MkdirAll(path string) error {
	return m.perform(Operation{Name: "mkdir", Path: path, Writes: true}, func() error {
		node := m.root
		for _, name := range splitPath(path) {
			if node.entries[name] == nil {
				node.entries[name] = newDirectory()
			}
			if node = node.entries[name]; !node.isDirectory() {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

// Rename implements FS. Like os.Rename, it replaces a file but never a directory.
func (m *Memory) Rename(from, to string) error {
	return m.perform(Operation{Name: "rename", Path: from, Writes: true}, func() error {
		source, oldName, err := m.findParent(from)
		if err != nil {
			return err
		}
		target, newName, err := m.findParent(to)
		if err != nil {
			return err
		}
		moved, replaced := source.entries[oldName], target.entries[newName]
		switch {
		case moved == nil:
			return syscall.ENOENT
		case replaced != nil && replaced.isDirectory():
			return syscall.EEXIST
		case replaced != nil && moved.isDirectory():
			return syscall.ENOTDIR
		case strings.HasPrefix(filepath.Clean("/"+to), filepath.Clean("/"+from)+"/"):
			return syscall.EINVAL
		}
		delete(source.entries, oldName)
		target.entries[newName] = moved
		return nil
	})
}

// Remove implements FS.
func (m *Memory) Remove(path string) error {
	return m.perform(Operation{Name: "remove", Path: path, Writes: true}, func() error {
		parent, name, err := m.findParent(path)
		switch {
		case err != nil:
			return err
		case parent.entries[name] == nil:
			return syscall.ENOENT
		case len(parent.entries[name].entries) > 0:
			return syscall.ENOTEMPTY
		}
		delete(parent.entries, name)
		return nil
	})
}

// RemoveAll implements FS.
func (m *Memory) RemoveAll(path string) error {
	return m.perform(Operation{Name: "remove", Path: path, Writes: true}, func() error {
		parent, name, err := m.findParent(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil {
			delete(parent.entries, name)
		}
		return err
	})
}

// SyncDir implements FS.
func (m *Memory) SyncDir(path string) error {
	return m.perform(Operation{Name: "syncdir", Path: path, Writes: true}, func() error {
		directory, err := m.findDirectory(splitPath(path))
		if err == nil {
			directory.syncedEntries = maps.Clone(directory.entries)
		}
		return err
	})
}

// SyncVolume implements FS.
func (m *Memory) SyncVolume(path string) error {
	return m.perform(Operation{Name: "syncvolume", Path: path, Writes: true}, func() error {
		m.root.syncTree()
		return nil
	})
}

func (n *inode) syncTree() {
	n.syncedData, n.sharedBytes = append(n.syncedData[:n.sharedBytes], n.data[n.sharedBytes:]...), len(n.data)
	n.syncedEntries = maps.Clone(n.entries)
	for _, entry := range n.entries {
		entry.syncTree()
	}
}

// Lock implements FS.
func (m *Memory) Lock(path string) (lock io.Closer, err error) {
	err = m.perform(Operation{Name: "lock", Path: path, Writes: true}, func() error {
		node, err := m.findOrCreateFile(path)
		if err != nil {
			return err
		}
		if node.locked {
			return ErrLocked
		}
		node.locked = true
		m.openFiles++
		lock = &memoryFile{memory: m, node: node, path: path, holdsLock: true}
		return nil
	})
	return lock, err
}

// Link implements FS.
func (m *Memory) Link(existing, added string) error {
	return m.perform(Operation{Name: "link", Path: added, Writes: true}, func() error {
		node, err := m.walk(splitPath(existing))
		if err != nil {
			return err
		}
		parent, name, err := m.findParent(added)
		switch {
		case err != nil:
			return err
		case node.isDirectory():
			return syscall.EPERM
		case parent.entries[name] != nil:
			return syscall.EEXIST
		}
		parent.entries[name] = node
		return nil
	})
}

// OpenPrivate implements FS. Memory has no owners.
func (m *Memory) OpenPrivate(path string) (File, error) { return m.OpenWritable(path) }
