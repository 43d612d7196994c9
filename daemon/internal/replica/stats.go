package replica

import (
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Stats counts this broker's partitions, and the ISR changes that it has made since it started.
type Stats struct {
	Hosted, Led     int
	UnderReplicated int // of those led; replicas that a move is adding are not missed
	UnderMinISR     int // of those led
	Shrinks, Grows  int64
}

// Stats looks at every partition.
func (m *Manager) Stats() Stats {
	stats := Stats{Shrinks: m.alterPartitions.shrinks.Load(), Grows: m.alterPartitions.grows.Load()}
	for _, partition := range m.all() {
		partition.count(&stats)
	}
	return stats
}

func (p *Partition) count(stats *Stats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats.Hosted++
	if p.leader == nil {
		return
	}
	stats.Led++
	if len(p.state.ISR) < len(p.assignment.Replicas)-len(p.assignment.Adding) {
		stats.UnderReplicated++
	}
	if rules.UnderMinISR(p.settings().MinISR, p.state.ISR) {
		stats.UnderMinISR++
	}
}

// Lagging lists the partitions whose ISR this broker has yet to rejoin. One that is
// being moved here does not count, nor one with no leader to catch up with.
func (m *Manager) Lagging() (lagging []meta.PartitionID) {
	for _, topic := range m.View.Cluster().Topics() {
		for _, state := range topic.Partitions {
			id, self := meta.PartitionID{Topic: topic.Name, Index: state.Index}, int32(m.Self)
			behind := state.Leader != meta.NoBroker && slices.Contains(state.Replicas, self) && !slices.Contains(state.ISR, self)
			if p := m.hosted(id); behind && (p == nil || !p.isBeingAdded()) {
				lagging = append(lagging, id)
			}
		}
	}
	return lagging
}

func (p *Partition) isBeingAdded() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.assignment.Adding, p.manager.Self)
}
