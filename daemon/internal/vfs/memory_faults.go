package vfs

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
)

// ErrInjected is the failure that FailFromWrite causes: that of a broken device.
var ErrInjected = fmt.Errorf("injected disk failure: %w", syscall.EIO)

// Operation is a call that a Memory is about to carry out.
type Operation struct {
	// Name is create, write, truncate, sync, syncdir, mkdir, rename, remove or lock, all of
	// which count as writes, or else open, read, readdir, stat or statfs.
	Name   string
	Path   string
	Writes bool
}

// SetFault has fault consulted before every operation. If it returns an error, the operation
// fails and changes nothing. It may block, to hang the disk, or call Crash. Nil mends the disk.
func (m *Memory) SetFault(fault func(Operation) error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.fault = fault
}

// FailFromWrite fails the nth write from now, counting from 1, and every write after it.
func (m *Memory) FailFromWrite(n int) {
	var seen atomic.Int64
	m.SetFault(func(operation Operation) error {
		if operation.Writes && seen.Add(1) >= int64(n) {
			return ErrInjected
		}
		return nil
	})
}

// Writes counts the writes attempted so far, so that a test can go on to fail each in turn.
func (m *Memory) Writes() int {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.writes
}

// OpenFiles counts the files and locks that have not been closed.
func (m *Memory) OpenFiles() int {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.openFiles
}

func (m *Memory) perform(operation Operation, action func() error) error {
	m.mutex.Lock()
	fault := m.fault
	if operation.Writes {
		m.writes++
	}
	m.mutex.Unlock()

	var err error
	if fault != nil {
		err = fault(operation)
	}
	if err == nil {
		m.mutex.Lock()
		err = action()
		m.mutex.Unlock()
	}
	if err != nil {
		return &fs.PathError{Op: operation.Name, Path: operation.Path, Err: err}
	}
	return nil
}

// Crash returns what a power cut would leave at worst: only what was synced.
// Like CrashTorn and Kill, it leaves m as it is and returns a copy with no locks or faults.
func (m *Memory) Crash() *Memory {
	return m.survivors(func(n *inode) (map[string]*inode, []byte) { return n.syncedEntries, n.syncedData })
}

// CrashTorn returns what a power cut might leave. Each directory keeps or loses its unsynced
// changes, and each file's unsynced part is lost, or kept up to a random byte.
func (m *Memory) CrashTorn(random *rand.Rand) *Memory {
	return m.survivors(func(n *inode) (map[string]*inode, []byte) {
		if random.IntN(3) == 0 {
			return n.syncedEntries, n.syncedData
		}
		return n.entries, n.data[:n.sharedBytes+random.IntN(len(n.data)-n.sharedBytes+1)]
	})
}

// Kill returns what kill -9 would leave: everything written, with the unsynced part still unsynced.
func (m *Memory) Kill() *Memory {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return &Memory{root: m.root.clone(map[*inode]*inode{}), capacities: m.capacities}
}

func (n *inode) clone(clones map[*inode]*inode) *inode {
	if clone, ok := clones[n]; ok {
		return clone
	}
	clone := &inode{
		data: slices.Clone(n.data), syncedData: slices.Clone(n.syncedData), sharedBytes: n.sharedBytes,
		entries: maps.Clone(n.entries), syncedEntries: maps.Clone(n.syncedEntries), modified: n.modified,
	}
	clones[n] = clone
	for _, entries := range []map[string]*inode{clone.entries, clone.syncedEntries} {
		for name, child := range entries {
			entries[name] = child.clone(clones)
		}
	}
	return clone
}

// survivors builds a wholly durable file system from what choose keeps of each inode.
func (m *Memory) survivors(choose func(*inode) (map[string]*inode, []byte)) *Memory {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	var rebuild func(*inode) *inode
	rebuild = func(n *inode) *inode {
		entries, data := choose(n)
		if !n.isDirectory() {
			return &inode{data: slices.Clone(data), syncedData: slices.Clone(data), sharedBytes: len(data), modified: n.modified}
		}
		directory := newDirectory()
		for _, name := range slices.Sorted(maps.Keys(entries)) { // Sorted, so that a seed repeats its run.
			directory.entries[name] = rebuild(entries[name])
		}
		directory.syncedEntries = maps.Clone(directory.entries)
		return directory
	}
	return &Memory{root: rebuild(m.root), capacities: m.capacities}
}

// memoryCapacityBytes is the size that a Memory reports where SetCapacity has set none. It is not enforced.
const memoryCapacityBytes = 1 << 40

// SetCapacity makes what is under the directory a volume of its own, of that size. A write that does not fit
// stores what does and fails with ENOSPC. Names take no room. The volume survives Crash, CrashTorn and Kill.
func (m *Memory) SetCapacity(directory string, capacityBytes int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	capacities := map[string]int64{} // The old one may be shared with copies.
	maps.Copy(capacities, m.capacities)
	capacities[filepath.Clean("/"+directory)] = capacityBytes
	m.capacities = capacities
}

// Space implements FS.
func (m *Memory) Space(path string) (totalBytes, usableBytes int64, err error) {
	err = m.perform(Operation{Name: "statfs", Path: path}, func() error {
		if _, err := m.walk(splitPath(path)); err != nil {
			return err
		}
		var limited bool
		if totalBytes, usableBytes, limited = m.volumeOf(path); !limited {
			totalBytes, usableBytes = memoryCapacityBytes, memoryCapacityBytes-m.root.usedBytes()
		}
		return nil
	})
	return totalBytes, usableBytes, err
}

// volumeOf measures the volume that holds path, if SetCapacity made one.
func (m *Memory) volumeOf(path string) (totalBytes, usableBytes int64, limited bool) {
	if len(m.capacities) == 0 {
		return 0, 0, false
	}
	for path = filepath.Clean("/" + path); ; path = filepath.Dir(path) {
		if totalBytes, limited = m.capacities[path]; limited {
			usableBytes = totalBytes
			if top, err := m.walk(splitPath(path)); err == nil {
				usableBytes -= top.usedBytes()
			}
			return totalBytes, max(usableBytes, 0), true
		}
		if path == "/" {
			return 0, 0, false
		}
	}
}

func (n *inode) usedBytes() int64 {
	used := int64(len(n.data))
	for _, child := range n.entries {
		used += child.usedBytes()
	}
	return used
}
