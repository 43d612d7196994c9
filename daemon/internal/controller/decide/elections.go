package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// Partitions lists every partition that is not being deleted, in order.
func (s *State) Partitions() []meta.PartitionID {
	var ids []meta.PartitionID
	for _, name := range s.Topics() {
		if t := s.topics[name]; !t.deleting {
			for _, p := range t.partitions {
				ids = append(ids, p.ID)
			}
		}
	}
	return ids
}

// ElectPreferred makes the first replica the leader, if it is alive and in sync.
func (s *State) ElectPreferred(id meta.PartitionID) error {
	p, err := s.electable(id)
	if err != nil {
		return err
	}
	switch preferred := p.Replicas[0]; {
	case p.Leader == preferred:
		return meta.Refuse(kerr.ElectionNotNeeded, "Broker %d, the preferred replica, already leads %v.", preferred, id)
	case !s.online(preferred, p):
		return meta.Refuse(kerr.PreferredLeaderNotAvailable, "Broker %d, the preferred replica of %v, is offline.", preferred, id)
	case s.fault(preferred, p) == meta.DiskFull:
		return meta.Refuse(kerr.PreferredLeaderNotAvailable, "Broker %d, the preferred replica of %v, has a full disk.", preferred, id)
	case !s.eligible(preferred, p):
		return meta.Refuse(kerr.PreferredLeaderNotAvailable, "Broker %d, the preferred replica of %v, is shutting down.", preferred, id)
	case !slices.Contains(p.ISR, preferred) || p.InDoubt():
		return meta.Refuse(kerr.PreferredLeaderNotAvailable, "Broker %d, the preferred replica of %v, is not in sync; elect again when it has caught up.", preferred, id)
	default:
		s.lead(p, preferred, p.ISR, ReasonPreferred)
		return nil
	}
}

// ElectUnclean gives a partition with no leader the best live replica, whatever the topic's settings say.
// If every live replica has lost its log, the partition starts again empty. No setting does that by itself.
func (s *State) ElectUnclean(id meta.PartitionID) error {
	p, err := s.electable(id)
	switch {
	case err != nil:
		return err
	case p.Leader != meta.NoBroker:
		return meta.Refuse(kerr.ElectionNotNeeded, "Broker %d already leads %v.", p.Leader, id)
	case s.awaitsWitnesses(p):
		return meta.Refuse(kerr.EligibleLeadersNotAvailable, "The replicas of %v are comparing their logs, and the best will lead; ask again in a few seconds if none does.", id)
	case s.stranded(p):
		s.electUnclean(p)
		return nil
	}
	logless := keep(p.Replicas, func(id meta.BrokerID) bool { return s.fault(id, p) == meta.LogMissing && !s.brokers[id].leaving })
	if len(logless) == 0 {
		return meta.Refuse(kerr.EligibleLeadersNotAvailable, "No replica of %v is alive; start one of brokers %v.", id, p.Replicas)
	}
	delete(s.brokers[logless[0]].faults, p)
	s.lead(p, logless[0], logless[:1], ReasonUnclean)
	s.report(p, birthNews)
	s.settle(p, nobody)
	return nil
}

func (s *State) electable(id meta.PartitionID) (*partition, error) {
	if p := s.partition(id); p != nil && p.topic.deleting {
		return nil, meta.Refuse(kerr.InvalidTopicException, "Topic %s is being deleted.", id.Topic)
	}
	return s.changeable(id)
}

// AllowUnclean elects for the topic's stranded partitions. It is not
// remembered: the setting can lose data, so it is read afresh each time.
func (s *State) AllowUnclean(name string) {
	if t := s.topics[name]; t != nil {
		for _, p := range t.partitions {
			if s.stranded(p) {
				s.electUnclean(p)
			}
		}
	}
}

// Stranded lists all the topics that AllowUnclean would change.
func (s *State) Stranded() []string {
	return slices.DeleteFunc(s.Topics(), func(name string) bool { return !slices.ContainsFunc(s.topics[name].partitions, s.stranded) })
}

func (s *State) electUnclean(p *partition) {
	known := p.lastKnown()
	candidates := prefer(s.eligibleReplicas(p), func(id meta.BrokerID) bool { return slices.Contains(known, id) })
	leader := candidates[0]
	if heard := s.heard(p, candidates); len(heard) > 0 {
		leader = p.longestLog(heard)
	}
	s.lead(p, leader, []meta.BrokerID{leader}, ReasonUnclean)
	s.settle(p, nobody)
}

// Rebalance hands a broker the partitions that prefer it, if others lead more than the given share of them.
func (s *State) Rebalance(imbalancePercentMax int) {
	for _, registered := range s.registered {
		id := registered.ID
		var preferring int
		var displaced []*partition
		for _, p := range s.brokers[id].hosted {
			if p.Replicas[0] == id {
				preferring++
				if p.Leader != id {
					displaced = append(displaced, p)
				}
			}
		}
		if len(displaced)*100 <= preferring*imbalancePercentMax {
			continue
		}
		for _, p := range displaced {
			if !p.Moving() && !p.InDoubt() && s.eligible(id, p) && slices.Contains(p.ISR, id) {
				s.lead(p, id, p.ISR, ReasonRebalance)
			}
		}
	}
}
