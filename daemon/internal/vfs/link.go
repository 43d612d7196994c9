package vfs

import "syscall"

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
