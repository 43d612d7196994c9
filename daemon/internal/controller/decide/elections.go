package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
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

// Preview says what would come of a request, and changes nothing.
func (s *State) Preview(change rules.Change) rules.Forecast {
	p, err := s.changeable(meta.PartitionID{Topic: change.Topic, Index: change.Partition})
	if err != nil {
		return rules.Refused(meta.NoBroker, err)
	}
	return s.describe(p).Preview(change)
}

// ElectPreferred holds a preferred leader election.
func (s *State) ElectPreferred(id meta.PartitionID) error {
	p, err := s.electable(id)
	if err != nil {
		return err
	}
	return s.electPreferred(p, ReasonPreferred)
}

func (s *State) electPreferred(p *partition, reason Reason) error {
	leader, err := s.describe(p).ElectPreferred()
	if err == nil {
		s.newLeaderEpoch(p, leader, p.ISR, reason)
	}
	return err
}

// ElectUnclean holds an unclean leader election, whatever the topic's settings say.
func (s *State) ElectUnclean(id meta.PartitionID) error {
	p, err := s.electable(id)
	if err != nil {
		return err
	}
	return s.electUnclean(p)
}

func (s *State) electUnclean(p *partition) error {
	leader, err := s.describe(p).ElectUnclean()
	if err != nil {
		return err
	}
	if s.fault(leader, p) == meta.LogMissing { // told that the partition is new, it starts an empty log
		delete(s.brokers[leader].faults, p)
		s.notify(p, creationNews)
	}
	s.newLeaderEpoch(p, leader, []meta.BrokerID{leader}, ReasonUnclean)
	s.reconcile(p, nobody)
	return nil
}

func (s *State) electable(id meta.PartitionID) (*partition, error) {
	if p := s.partition(id); p != nil && p.topic.deleting {
		return nil, meta.Refuse(kerr.InvalidTopicException, "Topic %s is being deleted.", id.Topic)
	}
	return s.changeable(id)
}

// AllowUnclean elects for the topic's partitions that have no leader and no live ISR. It is not
// remembered: the setting can lose data, so it is read afresh each time.
func (s *State) AllowUnclean(name string) {
	if t := s.topics[name]; t != nil {
		for _, p := range t.partitions {
			// A setting never starts a partition empty. It is refused only beside a broker that has just returned, and is then asked for again.
			if s.needsUncleanElection(p) && s.electUnclean(p) != nil {
				s.noteUncleanCandidate(p)
			}
		}
	}
}

// UncleanCandidates lists all the topics that AllowUnclean would change.
func (s *State) UncleanCandidates() []string {
	return slices.DeleteFunc(s.Topics(), func(name string) bool { return !slices.ContainsFunc(s.topics[name].partitions, s.needsUncleanElection) })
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
			if !p.Moving() {
				_ = s.electPreferred(p, ReasonRebalance) // A refused one is tried again at the next check.
			}
		}
	}
}
