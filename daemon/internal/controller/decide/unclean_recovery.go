package decide

import (
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Unclean recovery (after KIP-966). A broker that crashed may have lost what was only in its page cache, and a new disk
// holds nothing. Kafka elects such a broker if it is the last in the ISR, and the others truncate to it, which loses
// acknowledged records. Here the replicas last known to hold every committed record are asked how their logs end, and
// the best log leads.

// LogEndReport is a replica's answer during unclean recovery.
type LogEndReport struct {
	Partition   meta.PartitionID
	LeaderEpoch meta.LeaderEpoch // of the leaderless state that it was asked under
	rules.LogEnd
}

// logEndReport holds for as long as the registration that gave it: a broker that has restarted since may have lost more.
type logEndReport struct {
	rules.LogEnd
	brokerEpoch meta.BrokerEpoch
}

// InDoubt reports whether the partition waits for its replicas to say how their logs end.
func (p *PartitionState) InDoubt() bool { return len(p.Doubted) > 0 }

// HandleLogEndReports takes in a broker's answers about partitions that are InDoubt.
func (s *State) HandleLogEndReports(id meta.BrokerID, epoch meta.BrokerEpoch, ends []LogEndReport) {
	for _, end := range ends {
		if p := s.partition(end.Partition); p != nil && !p.topic.deleting && p.InDoubt() && p.LeaderEpoch == end.LeaderEpoch {
			if p.logEndReports == nil {
				p.logEndReports, p.recoveryTicksLeft = map[meta.BrokerID]logEndReport{}, recoveryTicksMax
				s.recovering = append(s.recovering, p)
			}
			p.logEndReports[id] = logEndReport{end.LogEnd, epoch}
			s.reconcile(p, nobody)
		}
	}
}

// recoveryTicksMax is how many calls of Tick a silent replica is waited for.
const recoveryTicksMax = 5

// Tick says that some time has passed.
func (s *State) Tick() {
	s.releaseELRs()
	s.jobs.logDirsDue, s.returnsDue = true, true
	s.recovering = slices.DeleteFunc(s.recovering, func(p *partition) bool {
		if p.logEndReports == nil || p.topic.deleting {
			return true
		}
		if p.recoveryTicksLeft--; p.recoveryTicksLeft > 0 {
			return false
		}
		s.reconcile(p, nobody)
		return true
	})
}

// awaitsLogEnds reports whether the partition will get a leader without an unclean election, once brokers that are alive have answered.
func (s *State) awaitsLogEnds(p *partition) bool {
	if !p.InDoubt() || p.logEndReports != nil && p.recoveryTicksLeft <= 0 {
		return false
	}
	_, enough := s.recoveryCandidates(p)
	return enough
}

// isKlamm reports whether the broker, alive or dead, runs Klamm. Only those have an incarnation, answer questions about
// their logs, and read recorded deletions.
func (s *State) isKlamm(id meta.BrokerID) bool {
	b := s.brokers[id]
	return b != nil && (b.Incarnation != "" || !b.live && b.known != "")
}

// mayHaveLost reports whether the broker has come back with another incarnation than the one that the controller last
// acted on.
func (s *State) mayHaveLost(id meta.BrokerID) bool {
	b := s.brokers[id]
	return b != nil && b.known != "" && b.Incarnation != "" && b.Incarnation != b.known
}

// saveIncarnations records that the controller has acted on each broker's incarnation. It comes after the partitions'
// states: a controller that dies in between leaves the old incarnation, so the next one doubts the broker again. In the
// other order a broker that lost data would stay in its ISRs.
func (s *State) saveIncarnations() {
	for _, registered := range s.registered {
		if b := s.brokers[registered.ID]; b.known != b.Incarnation {
			b.known = b.Incarnation
			s.write(SaveIncarnation{Broker: b.ID, Incarnation: b.Incarnation})
		}
	}
}

// doubted lists the members of the ISR that may have lost records since they joined it.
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

func (p *partition) lastKnown() []meta.BrokerID {
	return rules.LastKnown(p.Replicas, p.ISR, p.LastKnownELR)
}

func (s *State) minISR(p *partition) int { return s.policy.MinISR(p.ID.Topic) }

// nextELRState is what to remember once the partition has the next leadership.
func (s *State) nextELRState(p *partition, next meta.Leadership, reason Reason) (nextELRState meta.ELRState) {
	if next.Leader == meta.NoBroker {
		nextELRState.Doubted = s.doubted(p)
	}
	if rules.UnderMinISR(s.minISR(p), next.ISR) && s.allKlamm(p.Replicas) {
		nextELRState.LastKnownELR = meta.Without(p.lastKnown(), next.ISR...)
		nextELRState.ELR = s.nextELR(p, next, nextELRState.LastKnownELR, reason)
	}
	mayLack := reason == ReasonUnclean || reason == ReasonBestLog || reason == ReasonELR
	nextELRState.KeepTruncated = (p.KeepTruncated || mayLack) && slices.ContainsFunc(meta.Without(p.Replicas, next.ISR...), s.isKlamm)
	return nextELRState
}

// recoveryCandidates returns the last known replicas that are online, and whether there are enough of them.
// One whose log is missing has answered too, and counts towards the quorum, but cannot lead.
func (s *State) recoveryCandidates(p *partition) (recoveryCandidates []meta.BrokerID, enough bool) {
	recoveryCandidates = meta.Keep(p.lastKnown(), func(id meta.BrokerID) bool { return s.online(id, p) })
	return recoveryCandidates, len(recoveryCandidates) > 0 && len(recoveryCandidates) >= s.recoveryQuorum(p)
}

// recoveryQuorum is how many logs must be compared. The promise is that fewer than min ISR replicas lose records at
// once, so among min ISR logs one is whole. One log alone proves nothing, unless there was only one.
func (s *State) recoveryQuorum(p *partition) int {
	known := p.lastKnown()
	missing := meta.Keep(known, func(id meta.BrokerID) bool { return s.fault(id, p) == meta.LogMissing })
	return min(len(known), max(s.minISR(p), 2)) - len(missing)
}

// handleNoLiveISR deals with a partition that has no trusted member of its ISR online. It elects an eligible leader
// replica, or else the best log once enough have been compared, or else nobody. Without a leader the ISR stays whole,
// so that a trusted member may lead as soon as it is back.
func (s *State) handleNoLiveISR(p *partition, doubted []meta.BrokerID) {
	if leader := s.outline(p).FirstToLead(p.Replicas, s.electableELR(p)); leader != meta.NoBroker {
		s.newLeaderEpoch(p, leader, []meta.BrokerID{leader}, ReasonELR)
		return
	}
	if len(doubted) > 0 {
		if best, found := s.bestLog(p); found {
			s.newLeaderEpoch(p, best, []meta.BrokerID{best}, ReasonBestLog)
			return
		}
	}
	if p.Leader != meta.NoBroker || !slices.Equal(doubted, p.Doubted) {
		s.newLeaderEpoch(p, meta.NoBroker, p.ISR, ReasonLeaderLost)
	}
	s.noteUncleanCandidate(p)
}

// bestLog waits for every Klamm replica that is online, in sync or not, since more than the
// promised number may have lost records. It does not wait for ever once a quorum has answered.
func (s *State) bestLog(p *partition) (best meta.BrokerID, found bool) {
	candidates, enough := s.recoveryCandidates(p)
	if !enough {
		return meta.NoBroker, false
	}
	asked := meta.Keep(p.Replicas, func(id meta.BrokerID) bool { return s.online(id, p) && s.isKlamm(id) })
	if len(asked) == 1 && len(p.lastKnown()) == 1 {
		return candidates[0], true // there is nothing to compare it with
	}
	ends := s.logEnds(p)
	answered := func(id meta.BrokerID) bool { _, found := ends[id]; return found }
	heard := meta.Keep(asked, answered)
	if len(heard) < len(asked) && p.recoveryTicksLeft > 0 || len(meta.Keep(candidates, answered)) < max(s.recoveryQuorum(p), 1) {
		return meta.NoBroker, false
	}
	best = rules.BestLog(candidates, ends)
	for _, id := range meta.Without(heard, candidates...) {
		if ends[id].ProvesLossIn(ends[best]) {
			best = id
		}
	}
	return best, true
}

// logEnds returns the answers that still hold.
func (s *State) logEnds(p *partition) map[meta.BrokerID]rules.LogEnd {
	if p.logEndReports == nil {
		return nil
	}
	ends := map[meta.BrokerID]rules.LogEnd{}
	for id, report := range p.logEndReports {
		if report.brokerEpoch == s.brokers[id].Epoch {
			ends[id] = report.LogEnd
		}
	}
	return ends
}
