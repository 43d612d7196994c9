package decide

import (
	"slices"

	"klamm/daemon/internal/meta"
)

// DisksChanged has a broker told of all its replicas again. Its answer says which have a fault now.
func (s *State) DisksChanged(id meta.BrokerID) {
	if b := s.brokers[id]; b != nil && b.live {
		s.pending.toldEverything = append(s.pending.toldEverything, id)
	}
}

// ReplicaReport is a broker's answer to a role.
type ReplicaReport struct {
	Partition meta.PartitionID
	TopicID   meta.TopicID
	Fault     meta.ReplicaFault
	Epoch     meta.LeaderEpoch // with LogRestored, the leader epoch that the next must exceed
}

// ReplicasReported takes in the faults of a broker's replicas, and that faults have ended.
// Each holds until the broker says otherwise or registers again.
func (s *State) ReplicasReported(id meta.BrokerID, epoch meta.BrokerEpoch, reports []ReplicaReport) {
	if s.CheckBroker(id, epoch) != nil {
		return
	}
	defer s.because(s.diskCause(s.brokers[id], reports))()
	for _, report := range reports {
		p := s.partition(report.Partition)
		if p == nil || p.topic.deleting || p.damaged || !p.hasState() || p.TopicID != report.TopicID || !slices.Contains(p.Replicas, id) {
			continue
		}
		switch report.Fault {
		case meta.LogRestored:
			delete(s.brokers[id].faults, p)
			s.compareLogs(p, report.Epoch)
		case meta.StaleEpoch:
			// Counting it as offline would hand the partition to the replicas that are furthest behind.
		default:
			s.faultChanged(s.brokers[id], p, report.Fault)
		}
	}
}

func (s *State) faultChanged(b *broker, p *partition, fault meta.ReplicaFault) {
	if b.faults[p] == fault {
		return
	}
	if b.faults[p] = fault; fault == meta.NoFault {
		delete(b.faults, p)
	}
	if fault == meta.OtherTopicID && (p.topic.idQuery != nil || slices.Contains(p.lastKnown(), b.ID)) {
		// A replica that was in sync holds this very topic, so it is the id in ZooKeeper that is suspect.
		s.queryID(p.topic, false)
		s.resolveTopicID(p.topic)
		return
	}
	epoch := p.LeaderEpoch
	s.reconcile(p, nobody)
	if fault.Offline() && p.Leader != meta.NoBroker && p.LeaderEpoch == epoch {
		// The broker replaces its log only under a new epoch, in which the leader has forgotten
		// how far the old log reached, and the replica is in neither the ISR nor the ELR.
		s.newLeaderEpoch(p, p.Leader, p.ISR, ReasonFollowerLost)
	}
}

// compareLogs takes the leader away until the replicas have said how their logs end.
// The next leader epoch is above the given one, so that no epoch names two leaders' records.
func (s *State) compareLogs(p *partition, epoch meta.LeaderEpoch) {
	if epoch >= p.LeaderEpoch {
		state := p.edit()
		state.LeaderEpoch, state.Doubted, state.ELR = epoch, p.ISR, nil
		s.newLeaderEpoch(p, meta.NoBroker, p.ISR, ReasonRestored)
	}
	s.reconcile(p, nobody)
}
