package decide

import (
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// plan is /admin/reassign_partitions: the moves that were asked for there and have not finished.
type plan struct {
	targets map[meta.PartitionID][]meta.BrokerID
	version int32
	unsaved bool
}

func (p *plan) remove(id meta.PartitionID) {
	if _, planned := p.targets[id]; planned {
		delete(p.targets, id)
		p.unsaved = true
	}
}

// PlanChanged takes in /admin/reassign_partitions; an unreadable one has no
// moves. Unlike a request it may name brokers that are down, and waits for them.
func (s *State) PlanChanged(targets map[meta.PartitionID][]meta.BrokerID, version int32) {
	s.plan = plan{targets: make(map[meta.PartitionID][]meta.BrokerID, len(targets)), version: version}
	var moved []*partition
	for _, id := range slices.SortedFunc(maps.Keys(targets), meta.PartitionID.Compare) {
		move := Move{id, targets[id]}
		p, err := s.follow(move)
		if err != nil {
			s.warn("dropping %v from /admin/reassign_partitions: %v", move.Partition, err)
			continue
		}
		moved = append(moved, p)
		if p.Moving() {
			s.plan.targets[p.ID] = move.Replicas
		}
	}
	s.plan.unsaved = len(s.plan.targets) < len(targets) || len(targets) == 0
	s.reconcileMoved(moved)
}

// PlanRemoved takes in that /admin/reassign_partitions is gone. Moves under way carry on, as in Kafka.
func (s *State) PlanRemoved() { s.plan = plan{} }

func (s *State) follow(move Move) (*partition, error) {
	p, err := s.changeable(move.Partition)
	if err != nil {
		return nil, err
	}
	if err := rules.CheckReplicas(move.Replicas); err != nil {
		return nil, err
	}
	return p, s.retarget(p, move.Replicas)
}

func (s *State) savePlan() {
	if !s.plan.unsaved {
		return
	}
	s.write(SavePlan{Targets: maps.Clone(s.plan.targets), Version: s.plan.version})
	s.plan.version++
	s.plan.unsaved = false
}
