package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// Proposal is a leader's wish to change its ISR.
type Proposal struct {
	Partition      meta.PartitionID
	From           meta.BrokerID // must have passed CheckBroker
	LeaderEpoch    meta.LeaderEpoch
	PartitionEpoch meta.PartitionEpoch
	ISR            []meta.BrokerID
	BrokerEpochs   []meta.BrokerEpoch // of the ISR's members, if the leader gave them
	Recovering     bool
	Legacy         bool // the leader predates INELIGIBLE_REPLICA
}

// TopicName finds a topic by its id.
func (s *State) TopicName(id meta.TopicID) (string, bool) {
	if t := s.topicsByID[id]; t != nil {
		return t.name, true
	}
	return "", false
}

// Propose changes an ISR as its leader asks by AlterPartition (KIP-497), and returns the state to answer with.
func (s *State) Propose(proposal Proposal) (*PartitionState, error) {
	p, err := s.changeable(proposal.Partition)
	switch {
	case err != nil:
		return nil, err
	case proposal.LeaderEpoch > p.LeaderEpoch || proposal.PartitionEpoch > p.PartitionEpoch:
		return nil, kerr.NotController // it has heard from a later one
	case proposal.LeaderEpoch < p.LeaderEpoch:
		return nil, kerr.FencedLeaderEpoch
	case proposal.From != p.Leader:
		return nil, kerr.InvalidRequest
	case slices.Equal(proposal.ISR, p.ISR) && proposal.Recovering == p.Recovering:
		return p.PartitionState, nil // a retry whose first answer was lost
	case proposal.PartitionEpoch < p.PartitionEpoch:
		return nil, kerr.InvalidUpdateVersion
	case proposal.Recovering && (len(proposal.ISR) > 1 || !p.Recovering),
		!slices.Contains(proposal.ISR, p.Leader), meta.HasDuplicate(proposal.ISR), !meta.ContainsAll(p.Replicas, proposal.ISR):
		return nil, kerr.InvalidRequest
	}
	if !s.admits(p, proposal) {
		if proposal.Legacy {
			// Such a leader repeats a refused proposal, holding back its high watermark, until its epoch ends.
			s.newLeaderEpoch(p, p.Leader, p.ISR, ReasonProposal)
			return nil, kerr.OperationNotAttempted
		}
		return nil, kerr.IneligibleReplica
	}
	s.unreported.ISRShrank = s.unreported.ISRShrank || !meta.ContainsAll(proposal.ISR, p.ISR)
	next := p.Leadership
	next.ISR, next.Recovering = proposal.ISR, proposal.Recovering
	s.saveLeadership(p.PartitionState, p, next, ReasonProposal)
	accepted := p.PartitionState
	s.reconcile(p, nobody) // the newcomer may complete a move, or relieve a leaving leader
	return accepted, nil
}

// admits reports whether every follower may be in the ISR (KIP-841), and is still the registration that the leader saw
// catch up (KIP-903). A broker that has restarted since may have less than the leader believes.
func (s *State) admits(p *partition, proposal Proposal) bool {
	for i, id := range proposal.ISR {
		if id == p.Leader {
			continue
		}
		if !s.eligible(id, p) {
			return false
		}
		if i < len(proposal.BrokerEpochs) && proposal.BrokerEpochs[i] != meta.NoBrokerEpoch && proposal.BrokerEpochs[i] != s.brokers[id].Epoch {
			return false
		}
	}
	return true
}

// LeadershipRead takes in a state znode that a leader wrote itself, as those without AlterPartition do.
func (s *State) LeadershipRead(id meta.PartitionID, read meta.Leadership) {
	p := s.partition(id)
	if p == nil || p.topic.deleting || p.damaged || read.PartitionEpoch <= p.PartitionEpoch {
		return
	}
	state := p.edit()
	state.Leadership, state.ELRState = read, meta.ELRState{}
	s.notify(p, metadataNews)
	s.reconcile(p, nobody)
}
