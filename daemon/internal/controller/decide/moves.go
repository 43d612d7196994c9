package decide

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Move asks for a partition to be on these replicas.
type Move struct {
	Partition meta.PartitionID
	Replicas  []meta.BrokerID // in a request, nil cancels the move under way
}

// Reassign starts, replaces or cancels moves (KIP-455), and returns the outcome of each.
func (s *State) Reassign(moves []Move) []error {
	s.saveTopics() // the plan may have lost entries for moves that are not yet saved as finished
	outcomes := make([]error, len(moves))
	var moved []*partition
	for i, move := range moves {
		var p *partition
		if p, outcomes[i] = s.request(move); outcomes[i] == nil {
			moved = append(moved, p)
			s.operatorMoved(p, move.Replicas == nil)
		}
	}
	s.reconcileRetargeted(moved)
	return outcomes
}

// reconcileRetargeted follows up on new targets that did not come from the plan.
func (s *State) reconcileRetargeted(aimed []*partition) {
	if len(aimed) == 0 {
		return
	}
	for _, p := range aimed {
		s.plan.remove(p.ID)
	}
	// The plan goes first, or the next controller would follow it back to what was replaced.
	s.savePlan()
	s.reconcileMoved(aimed)
}

func (s *State) request(move Move) (*partition, error) {
	p, err := s.changeable(move.Partition)
	if err != nil {
		return nil, err
	}
	if move.Replicas == nil {
		return p, s.cancel(p)
	}
	if err := s.outline(p).CheckTarget(move.Replicas); err != nil {
		return nil, err
	}
	return p, s.retarget(p, move.Replicas)
}

func (s *State) cancel(p *partition) error {
	origin := s.orderBeforeMove(p)
	if err := s.outline(p).CheckCancel(origin); err != nil {
		return err
	}
	return s.retarget(p, origin)
}

// retarget points the partition at a target. The replicas it had before any move
// stay until the target is in sync; those only an earlier move wanted go now.
func (s *State) retarget(p *partition, target []meta.BrokerID) error {
	next, err := s.describe(p).Reassign(target)
	if err != nil || slices.Equal(target, p.Target()) {
		return err
	}
	if growth := assignmentBytes(p.ID.Index, next) - assignmentBytes(p.ID.Index, p.Assignment); growth > 0 && p.topic.sizeBytes+growth > s.policy.TopicBytesMax {
		return meta.Refuse(kerr.InvalidReplicaAssignment,
			"Cannot move %v now: the topic's znode would outgrow ZooKeeper's limit. Move fewer of its partitions at once.", p.ID)
	}
	s.assign(p, next)
	return nil
}

// reconcileMoved saves the new assignments before anything can be built on their new replicas.
func (s *State) reconcileMoved(moved []*partition) {
	s.saveTopics()
	for _, p := range moved {
		s.reconcile(p, nobody)
	}
}

func (s *State) finishMove(p *partition) {
	if !p.Moving() || p.topic.idQuery != nil {
		return
	}
	if target := p.Target(); rules.CanFinish(p.Leader, p.ISR, target) {
		s.assign(p, meta.Assignment{Replicas: target})
		s.plan.remove(p.ID)
	}
}

// assign changes the replicas. The state is written before the assignment, so
// that the saved leader and ISR are within the saved replicas at every moment.
func (s *State) assign(p *partition, next meta.Assignment) {
	former, dropped := p.PartitionState, meta.Without(p.Replicas, next.Replicas...)
	s.place(p, next)
	s.markUnsaved(p.topic)
	s.notify(p, metadataNews)
	if !p.hasState() {
		return
	}
	leader, isr := p.Leader, meta.Without(p.ISR, dropped...)
	if slices.Contains(dropped, leader) {
		leader = s.outline(p).FirstToLead(next.Replicas, isr)
	}
	s.newLeaderEpochSince(former, p, leader, isr, ReasonMove)
	for _, id := range dropped {
		delete(s.brokers[id].faults, p)
		s.noteDropped(p, id)
		s.stop(id, Stop{Partition: p.ID, TopicID: p.TopicID, LeaderEpoch: p.LeaderEpoch, Delete: true})
	}
}

// Moves lists the partitions that are being moved, in order.
func (s *State) Moves() []*PartitionState {
	moves := make([]*PartitionState, 0, len(s.moving))
	for p := range s.moving {
		moves = append(moves, p.PartitionState)
	}
	slices.SortFunc(moves, func(a, b *PartitionState) int { return a.ID.Compare(b.ID) })
	return moves
}

// plan is /admin/reassign_partitions: the moves that were asked for there, or that jobs have started, and have not finished.
type plan struct {
	targets map[meta.PartitionID][]meta.BrokerID
	exists  bool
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
	if s.plan.exists && !s.plan.unsaved && version == s.plan.version && len(targets) > 0 && maps.EqualFunc(targets, s.plan.targets, slices.Equal) {
		return // It is what this controller wrote.
	}
	s.plan = plan{targets: make(map[meta.PartitionID][]meta.BrokerID, len(targets)), exists: true, version: version}
	s.jobs.due = true
	var moved []*partition
	for _, id := range slices.SortedFunc(maps.Keys(targets), meta.PartitionID.Compare) {
		move := Move{id, targets[id]}
		if s.listedForDeletedTopic(move) {
			continue
		}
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
func (s *State) PlanRemoved() { s.plan, s.jobs.due = plan{}, s.jobs.due || s.plan.exists }

func (s *State) follow(move Move) (*partition, error) {
	p, err := s.changeable(move.Partition)
	if err != nil {
		return nil, err
	}
	if p.Moving() && p.hasTarget(move.Replicas) {
		return p, nil
	}
	if err := cmp.Or(rules.CheckReplicas(move.Replicas), s.outline(p).CheckStates(move.Replicas)); err != nil {
		return nil, err
	}
	if !p.hasTarget(move.Replicas) { // or else it is only the entry of a move that has ended
		s.operatorMoved(p, false)
	}
	return p, s.retarget(p, move.Replicas)
}

func (s *State) savePlan() {
	if !s.plan.unsaved {
		return
	}
	s.write(SavePlan{Targets: maps.Clone(s.plan.targets), Version: s.plan.version, Create: !s.plan.exists})
	if s.plan.version++; !s.plan.exists || len(s.plan.targets) == 0 {
		s.plan.version = 0
	}
	s.plan.exists, s.plan.unsaved = len(s.plan.targets) > 0, false
}
