package replica

import (
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
)

// HasServed reports whether the controller has given this process a role for the log that it now holds.
func (m *Manager) HasServed(id meta.PartitionID) bool { return m.hosted(id) != nil }

// SetAside takes a log out of service and keeps its files, unless it has been given a role meanwhile.
func (m *Manager) SetAside(id meta.PartitionID, reason string) error {
	m.directing.Lock()
	defer m.directing.Unlock()
	if p := m.hosted(id); p != nil && p.hasRole() {
		return nil
	}
	m.evict(id)
	return m.Store.SetAside(id, storage.AsideDisplaced, reason)
}

func (p *Partition) hasRole() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tenure != nil || p.following
}
