package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// A broker that crashed may have lost what was only in its page cache, and a new
// disk holds nothing. Kafka trusts such a broker if it is the last in the ISR, and
// the others truncate to it. Here the replicas last known to hold every committed
// record are asked how their logs end, and the best log leads (after KIP-966).

// LogEnd is how a replica's log ends while its partition has no leader.
type LogEnd struct {
	Partition   meta.PartitionID
	LeaderEpoch meta.LeaderEpoch // of the leaderless state that it was asked under
	LastEpoch   meta.LeaderEpoch // of its last record; NoLeaderEpoch if it has none
	Offset      meta.Offset
	// HighWatermark is what the replica knows to be committed. It may trail what is.
	HighWatermark meta.Offset
}

// surpasses orders logs as Raft does, so that the greatest holds whatever any of them has committed.
func (e LogEnd) surpasses(other LogEnd) bool {
	if e.LastEpoch == other.LastEpoch || e.LastEpoch == meta.NoLeaderEpoch || other.LastEpoch == meta.NoLeaderEpoch {
		return e.Offset > other.Offset
	}
	return e.LastEpoch > other.LastEpoch
}

// provesLossIn reports whether this log, of a replica that was not in sync, should lead in the other's place.
// A later epoch alone proves nothing here: a deposed leader has one, and may lack what was committed after it.
// Nor does a high watermark from an earlier epoch: an unclean election may have abandoned those records.
func (e LogEnd) provesLossIn(other LogEnd) bool {
	extends := e.LastEpoch == other.LastEpoch || other.LastEpoch == meta.NoLeaderEpoch
	return e.HighWatermark > other.Offset && e.LastEpoch >= other.LastEpoch || extends && e.Offset > other.Offset
}

// testimony is a LogEnd, which holds for as long as the registration that gave it.
type testimony struct {
	LogEnd
	brokerEpoch meta.BrokerEpoch
}

// InDoubt reports whether the partition waits for its replicas to say how their logs end.
func (p *PartitionState) InDoubt() bool { return len(p.Doubted) > 0 }

// LogsEnded takes in a broker's answers about partitions that are InDoubt.
func (s *State) LogsEnded(id meta.BrokerID, epoch meta.BrokerEpoch, ends []LogEnd) {
	for _, end := range ends {
		if p := s.partition(end.Partition); p != nil && !p.topic.deleting && p.InDoubt() && p.LeaderEpoch == end.LeaderEpoch {
			if p.testimonies == nil {
				p.testimonies, p.patience = map[meta.BrokerID]testimony{}, patienceTicks
				s.hearings = append(s.hearings, p)
			}
			p.testimonies[id] = testimony{end, epoch}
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
	_, enough := s.witnesses(p)
	return p.InDoubt() && enough && (p.testimonies == nil || p.patience > 0)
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
	return keep(p.ISR, isDoubted)
}

func (s *State) allKlamm(ids []meta.BrokerID) bool { return len(keep(ids, s.isKlamm)) == len(ids) }

// lastKnown lists, in assignment order, the replicas that held every committed record when last heard of.
func (p *partition) lastKnown() []meta.BrokerID {
	return keep(p.Replicas, func(id meta.BrokerID) bool { return slices.Contains(p.ISR, id) || slices.Contains(p.Heirs, id) })
}

func (s *State) minISR(p *partition) int { return min(s.policy.MinISR(p.ID.Topic), len(p.Replicas)) }

// checkDrop refuses to delete a copy of the committed records while too few other trusted ones are at hand.
func (s *State) checkDrop(p *partition, next []meta.BrokerID) error {
	dropped := meta.Without(p.lastKnown(), next...)
	kept := keep(meta.Without(s.inSync(p), s.doubted(p)...), func(id meta.BrokerID) bool { return slices.Contains(next, id) })
	if needed := min(s.minISR(p), len(next)); len(dropped) > 0 && len(kept) < needed {
		return meta.Refuse(kerr.InvalidReplicaAssignment,
			"Cannot drop brokers %v from %v: they hold committed records, and only %d of the %d replicas that min.insync.replicas asks for would remain in sync. Let more catch up first.",
			dropped, p.ID, len(kept), needed)
	}
	return nil
}

// succession is what to remember once the partition has the next leadership.
func (s *State) succession(p *partition, next meta.Leadership, reason Reason) (succession meta.Succession) {
	if next.Leader == meta.NoBroker {
		succession.Doubted = s.doubted(p)
	}
	if len(next.ISR) < s.minISR(p) && s.allKlamm(p.Replicas) {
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
	witnesses = keep(p.lastKnown(), func(id meta.BrokerID) bool { return s.online(id, p) })
	return witnesses, len(witnesses) > 0 && len(witnesses) >= s.quorum(p)
}

// quorum is how many logs must be compared. Fewer than min ISR may have lost records, and one is too few unless there was only one.
func (s *State) quorum(p *partition) int {
	known := p.lastKnown()
	missing := keep(known, func(id meta.BrokerID) bool { return s.fault(id, p) == meta.LogMissing })
	return min(len(known), max(s.minISR(p), 2)) - len(missing)
}

// bereave deals with a partition that has no trusted member of its ISR online.
// The ISR stays whole, so that a trusted member may lead as soon as it is back.
func (s *State) bereave(p *partition, doubted []meta.BrokerID) {
	if leader := firstOf(p.Replicas, s.electableELR(p)); leader != meta.NoBroker {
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
	asked := keep(p.Replicas, func(id meta.BrokerID) bool { return s.online(id, p) && s.isKlamm(id) })
	if len(asked) == 1 && len(p.lastKnown()) == 1 {
		return witnesses[0], true // there is nothing to compare it with
	}
	heard, heardWitnesses := s.heard(p, asked), s.heard(p, witnesses)
	if len(heard) < len(asked) && p.patience > 0 || len(heardWitnesses) < max(s.quorum(p), 1) {
		return meta.NoBroker, false
	}
	best = p.longestLog(heardWitnesses)
	for _, id := range meta.Without(heard, witnesses...) {
		if p.testimonies[id].provesLossIn(p.testimonies[best].LogEnd) {
			best = id
		}
	}
	return best, true
}

// heard picks the brokers whose current registration has said how its log ends.
func (s *State) heard(p *partition, ids []meta.BrokerID) []meta.BrokerID {
	return keep(ids, func(id meta.BrokerID) bool {
		testimony, testified := p.testimonies[id]
		return testified && testimony.brokerEpoch == s.brokers[id].Epoch
	})
}

// longestLog picks, of brokers that were heard, the first that no other surpasses.
func (p *partition) longestLog(heard []meta.BrokerID) meta.BrokerID {
	best := heard[0]
	for _, id := range heard {
		if p.testimonies[id].surpasses(p.testimonies[best].LogEnd) {
			best = id
		}
	}
	return best
}
