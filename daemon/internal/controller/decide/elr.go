package decide

import (
	"cmp"
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Eligible leader replicas (KIP-966). A leader commits nothing while its ISR is below min ISR, so a replica
// that leaves as it falls below still holds every committed record, unless it has lost data since. It may
// lead when no member of the ISR can. The leader is told the ELR too, and commits nothing while there is
// one: it may hear of a lower min.insync.replicas before the controller does.

// commits reports whether this ISR lets the high watermark move.
func (s *State) commits(p *partition, isr []meta.BrokerID) bool {
	return len(isr) >= rules.EffectiveMinISR(s.minISR(p), p.Assignment)
}

// nextELR picks the candidates that are known to have lost nothing since they were in sync.
func (s *State) nextELR(p *partition, next meta.Leadership, candidates []meta.BrokerID, reason Reason) map[meta.BrokerID]string {
	// After an unclean election the followers cut what the new leader lacks, so they hold no more than it.
	if reason == ReasonUnclean || s.commits(p, next.ISR) {
		return nil
	}
	var elr map[meta.BrokerID]string
	doubted := s.doubted(p)
	for _, id := range candidates {
		incarnation := p.ELR[id]
		if b := s.brokers[id]; slices.Contains(p.ISR, id) && !slices.Contains(doubted, id) {
			incarnation = cmp.Or(b.known, b.Incarnation)
		}
		if b := s.brokers[id]; incarnation == "" || b.live && (b.Incarnation != incarnation || s.fault(id, p).Offline()) {
			continue
		}
		if elr == nil {
			elr = map[meta.BrokerID]string{}
		}
		elr[id] = incarnation
	}
	return elr
}

// electableELR lists the members of the ELR that may lead now.
func (s *State) electableELR(p *partition) []meta.BrokerID {
	if len(p.ELR) == 0 {
		return nil
	}
	return meta.Keep(p.ELRMembers(), func(id meta.BrokerID) bool {
		return s.online(id, p) && !s.brokers[id].shuttingDown && s.brokers[id].Incarnation == p.ELR[id]
	})
}

func (s *State) indexELR(p *partition) {
	if len(p.ELR) > 0 {
		s.withELR[p] = struct{}{}
	}
}

// releaseELRs empties the ELRs that hold a leader back although min.insync.replicas has been lowered.
func (s *State) releaseELRs() {
	maps.DeleteFunc(s.withELR, func(p *partition, _ struct{}) bool { return len(p.ELR) == 0 || p.topic.deleting })
	var released []*partition
	for p := range s.withELR {
		if p.Leader != meta.NoBroker && s.commits(p, p.ISR) {
			released = append(released, p)
		}
	}
	slices.SortFunc(released, func(a, b *partition) int { return a.ID.Compare(b.ID) })
	for _, p := range released {
		s.newLeaderEpoch(p, p.Leader, p.ISR, ReasonMinISR)
	}
}
