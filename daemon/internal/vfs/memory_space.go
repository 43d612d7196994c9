package vfs

import (
	"maps"
	"path/filepath"
)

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
