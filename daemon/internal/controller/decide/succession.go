package decide

import (
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// A broker that crashed may have lost what was only in its page cache, and a new
// disk holds nothing. Kafka trusts such a broker if it is the last in the ISR, and
// the others truncate to it. Here the replicas last known to hold every committed
// record are asked how their logs end, and the best log leads (after KIP-966).

// LogEndReport is a replica's answer during unclean recovery.
type LogEndReport struct {
	Partition   meta.PartitionID
	LeaderEpoch meta.LeaderEpoch // of the leaderless state that it was asked under
	rules.LogEnd
}

// testimony holds for as long as the registration that gave it: a broker that has restarted since may have lost more.
type testimony struct {
	rules.LogEnd
	brokerEpoch meta.BrokerEpoch
}

// InDoubt reports whether the partition waits for its replicas to say how their logs end.
func (p *PartitionState) InDoubt() bool { return len(p.Doubted) > 0 }

// LogsEnded takes in a broker's answers about partitions that are InDoubt.
func (s *State) LogsEnded(id meta.BrokerID, epoch meta.BrokerEpoch, ends []LogEndReport) {
	for _, end := range ends {
		if p := s.partition(end.Partition); p != nil && !p.topic.deleting && p.InDoubt() && p.LeaderEpoch == end.LeaderEpoch {
			if p.testimonies == nil {
				p.testimonies, p.patience = map[meta.BrokerID]testimony{}, patienceTicks
				s.hearings = append(s.hearings, p)
			}
			p.testimonies[id] = testimony{end.LogEnd, epoch}
			s.settle(p, nobody)
		}
	}
}

// patienceTicks is how many calls of Tick a silent witness is waited for.
const patienceTicks = 5

// Tick says that some time has passed.
func (s *State) Tick() {
	s.releaseELRs()
	s.hearings = slices.DeleteFunc(s.hearings, func(p *partition) bool {
		if p.testimonies == nil || p.topic.deleting {
			return true
		}
		if p.patience--; p.patience > 0 {
			return false
		}
		s.settle(p, nobody)
		return true
	})
}

// awaitsWitnesses reports whether the partition will get a leader without an unclean election, once brokers that are alive have answered.
func (s *State) awaitsWitnesses(p *partition) bool {
	if !p.InDoubt() || p.testimonies != nil && p.patience <= 0 {
		return false
	}
	_, enough := s.witnesses(p)
	return enough
}

// isKlamm reports whether the broker, alive or dead, takes part in what Kafka's brokers cannot.
func (s *State) isKlamm(id meta.BrokerID) bool {
	b := s.brokers[id]
	return b != nil && (b.Incarnation != "" || !b.live && b.known != "")
}

// mayHaveLost holds from a broker's return until every partition has been settled and saved in that knowledge.
func (s *State) mayHaveLost(id meta.BrokerID) bool {
	b := s.brokers[id]
	return b != nil && b.known != "" && b.Incarnation != "" && b.Incarnation != b.known
}

// saveIncarnations follows the writes that a new one causes, so that a controller that dies among those leaves them to be redone.
func (s *State) saveIncarnations() {
	for _, registered := range s.registered {
		if b := s.brokers[registered.ID]; b.known != b.Incarnation {
			b.known = b.Incarnation
			s.write(SaveIncarnation{Broker: b.ID, Incarnation: b.Incarnation})
		}
	}
}

// doubted lists the members of the ISR whose place there no longer vouches for their logs.
func (s *State) doubted(p *partition) []meta.BrokerID {
	isDoubted := func(id meta.BrokerID) bool {
		return s.mayHaveLost(id) || slices.Contains(p.Doubted, id) || s.fault(id, p) == meta.LogMissing
	}
	if !slices.ContainsFunc(p.ISR, isDoubted) || !s.allKlamm(p.lastKnown()) {
		return nil
	}
	return meta.Keep(p.ISR, isDoubted)
}

func (s *State) allKlamm(ids []meta.BrokerID) bool { return len(meta.Keep(ids, s.isKlamm)) == len(ids) }

func (p *partition) lastKnown() []meta.BrokerID { return rules.LastKnown(p.Replicas, p.ISR, p.Heirs) }

func (s *State) minISR(p *partition) int { return s.policy.MinISR(p.ID.Topic) }

// succession is what to remember once the partition has the next leadership.
func (s *State) succession(p *partition, next meta.Leadership, reason Reason) (succession meta.Succession) {
	if next.Leader == meta.NoBroker {
		succession.Doubted = s.doubted(p)
	}
	if rules.UnderMinISR(s.minISR(p), next.ISR) && s.allKlamm(p.Replicas) {
		succession.Heirs = meta.Without(p.lastKnown(), next.ISR...)
		succession.ELR = s.nextELR(p, next, succession.Heirs, reason)
	}
	mayLack := reason == ReasonUnclean || reason == ReasonBestLog || reason == ReasonELR
	succession.KeepTruncated = (p.KeepTruncated || mayLack) && slices.ContainsFunc(meta.Without(p.Replicas, next.ISR...), s.isKlamm)
	return succession
}

// witnesses returns the last known replicas that are online, and whether there are enough of them.
// One whose log is missing has answered too, and counts towards the quorum, but cannot lead.
func (s *State) witnesses(p *partition) (witnesses []meta.BrokerID, enough bool) {
	witnesses = meta.Keep(p.lastKnown(), func(id meta.BrokerID) bool { return s.online(id, p) })
	return witnesses, len(witnesses) > 0 && len(witnesses) >= s.quorum(p)
}

// quorum is how many logs must be compared. Fewer than min ISR may have lost records, and one is too few unless there was only one.
func (s *State) quorum(p *partition) int {
	known := p.lastKnown()
	missing := meta.Keep(known, func(id meta.BrokerID) bool { return s.fault(id, p) == meta.LogMissing })
	return min(len(known), max(s.minISR(p), 2)) - len(missing)
}

// bereave deals with a partition that has no trusted member of its ISR online.
// The ISR stays whole, so that a trusted member may lead as soon as it is back.
func (s *State) bereave(p *partition, doubted []meta.BrokerID) {
	if leader := rules.FirstOf(p.Replicas, s.electableELR(p)); leader != meta.NoBroker {
		s.lead(p, leader, []meta.BrokerID{leader}, ReasonELR)
		return
	}
	if len(doubted) > 0 {
		if best, found := s.bestLog(p); found {
			s.lead(p, best, []meta.BrokerID{best}, ReasonBestLog)
			return
		}
	}
	if p.Leader != meta.NoBroker || !slices.Equal(doubted, p.Doubted) {
		s.lead(p, meta.NoBroker, p.ISR, ReasonLeaderLost)
	}
	s.noteStranded(p)
}

// bestLog waits for every Klamm replica that is online, in sync or not, since more than the
// promised number may have lost records. It does not wait for ever once a quorum has answered.
func (s *State) bestLog(p *partition) (best meta.BrokerID, found bool) {
	witnesses, enough := s.witnesses(p)
	if !enough {
		return meta.NoBroker, false
	}
	asked := meta.Keep(p.Replicas, func(id meta.BrokerID) bool { return s.online(id, p) && s.isKlamm(id) })
	if len(asked) == 1 && len(p.lastKnown()) == 1 {
		return witnesses[0], true // there is nothing to compare it with
	}
	ends := s.logEnds(p)
	answered := func(id meta.BrokerID) bool { _, found := ends[id]; return found }
	heard := meta.Keep(asked, answered)
	if len(heard) < len(asked) && p.patience > 0 || len(meta.Keep(witnesses, answered)) < max(s.quorum(p), 1) {
		return meta.NoBroker, false
	}
	best = rules.BestLog(witnesses, ends)
	for _, id := range meta.Without(heard, witnesses...) {
		if ends[id].ProvesLossIn(ends[best]) {
			best = id
		}
	}
	return best, true
}

// logEnds returns the answers that still hold.
func (s *State) logEnds(p *partition) map[meta.BrokerID]rules.LogEnd {
	if p.testimonies == nil {
		return nil
	}
	ends := map[meta.BrokerID]rules.LogEnd{}
	for id, report := range p.testimonies {
		if report.brokerEpoch == s.brokers[id].Epoch {
			ends[id] = report.LogEnd
		}
	}
	return ends
}
