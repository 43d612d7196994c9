package decide

import (
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

func nobody(meta.BrokerID) bool { return false }

// reconcile holds whatever leader election the partition needs, given the brokers as they are now, and finishes its
// move if it can. If it needs none, nothing changes. restarted tells which online brokers have restarted since the
// partition's state was saved.
func (s *State) reconcile(p *partition, restarted func(meta.BrokerID) bool) {
	switch {
	case p.damaged:
	case p.hasState():
		s.electFromISR(p, restarted)
		s.finishMove(p)
	case p.topic.idQuery == nil:
		if isr := s.outline(p).EligibleReplicas(); len(isr) > 0 {
			s.newLeaderEpoch(p, s.outline(p).FirstToLead(isr, isr), isr, ReasonNew)
			s.notify(p, creationNews)
			s.finishMove(p)
		}
	}
	s.noteOffline(p)
}

// electFromISR is the ordinary leader election, Kafka's offline and controlled shutdown elections in one: the first
// replica in the assignment that is in the ISR and online. Elections on request are in package rules.
func (s *State) electFromISR(p *partition, restarted func(meta.BrokerID) bool) {
	doubted := s.doubted(p)
	isr := meta.Keep(s.outline(p).InSync(), func(id meta.BrokerID) bool { return !slices.Contains(doubted, id) })
	if len(isr) == 0 {
		s.handleNoLiveISR(p, doubted)
		return
	}
	// A restart may have cost the end of the log, and a broker that is leaving or has a full
	// disk is about to fall behind. Each keeps its place only if nobody better is in sync.
	isr = prefer(isr, func(id meta.BrokerID) bool { return !restarted(id) })
	isr = prefer(isr, func(id meta.BrokerID) bool { return !s.brokers[id].shuttingDown })
	isr = prefer(isr, func(id meta.BrokerID) bool { return s.fault(id, p) != meta.DiskFull })

	// A broker in maintenance stays in the ISR, so that nothing is less safe until it really stops.
	candidates := prefer(isr, func(id meta.BrokerID) bool { return s.brokers[id].state != meta.Maintenance })

	leader, reason := p.Leader, ReasonFollowerLost
	switch {
	case leader == meta.NoBroker:
		reason = ReasonReturn
	case !s.online(leader, p) || !slices.Contains(p.Replicas, leader):
		reason = ReasonLeaderLost
	case restarted(leader) || slices.Contains(doubted, leader):
		reason = ReasonRestart // a new epoch even if it leads on, so that followers check their logs against its own
	case !slices.Contains(isr, leader) && s.brokers[leader].shuttingDown:
		reason = ReasonShutdown
	case !slices.Contains(isr, leader):
		reason = ReasonDiskFull
	case !slices.Contains(candidates, leader):
		reason = ReasonMaintenance
	case slices.ContainsFunc(p.Replicas, s.mayHaveLost) && !s.policy.FetchesNameEpochs:
		// A new epoch voids any proposal that was made for the log that it had before.
	case slices.ContainsFunc(isr, restarted):
		// A new epoch has the leader forget where that follower stood.
	case len(isr) == len(p.ISR):
		return
	case s.isKlamm(leader) && !slices.ContainsFunc(p.ISR, func(id meta.BrokerID) bool { return s.replica(id, p).Alive && !slices.Contains(isr, id) }):
		s.dropDeadFollowers(p, isr)
		return
	}
	if !slices.Contains(candidates, leader) {
		leader = rules.FirstOf(p.Replicas, candidates)
	}
	s.newLeaderEpoch(p, leader, isr, reason)
}

// dropDeadFollowers shrinks the ISR within the leader epoch, exactly as if the leader had proposed it. The other
// followers and the consumers carry on undisturbed, and most of a dead broker's partitions are of this kind.
// A follower that is alive needs a new epoch, or the leader would go on waiting for it as one that is about to rejoin.
func (s *State) dropDeadFollowers(p *partition, isr []meta.BrokerID) {
	next := p.Leadership
	next.ISR = isr
	s.saveLeadership(p.PartitionState, p, next, ReasonFollowerLost)
	s.notify(p, leaderNews)
}

// prefer returns the ids that pass, or all of them if none does.
func prefer(ids []meta.BrokerID, passes func(meta.BrokerID) bool) []meta.BrokerID {
	if preferred := meta.Keep(ids, passes); len(preferred) > 0 {
		return preferred
	}
	return ids
}

// newLeaderEpoch starts a new leader epoch. Every change that the controller makes for a Kafka leader takes
// one, because Kafka's older brokers ignore a LeaderAndIsr without it.
func (s *State) newLeaderEpoch(p *partition, leader meta.BrokerID, isr []meta.BrokerID, reason Reason) {
	s.newLeaderEpochSince(p.PartitionState, p, leader, isr, reason)
}

// newLeaderEpochSince is for a change that has begun already, from the former state.
func (s *State) newLeaderEpochSince(former *PartitionState, p *partition, leader meta.BrokerID, isr []meta.BrokerID, reason Reason) {
	next := p.Leadership
	next.Leader, next.ISR = leader, isr
	next.LeaderEpoch++
	if reason == ReasonUnclean {
		next.Recovering = s.policy.TrackRecovery
	}
	p.logEndReports = nil
	s.saveLeadership(former, p, next, reason)
	s.notify(p, roleNews)
}

func (s *State) saveLeadership(former *PartitionState, p *partition, next meta.Leadership, reason Reason) {
	write := SaveLeadership{Former: former, Reason: reason, Cause: s.cause, Actor: s.actor}
	if next.Leader != p.Leader {
		before := s.outline(p)
		before.Recovering = p.InDoubt()
		write.PassedOver = before.PassedOver(next.Leader)
	}
	if reason == ReasonMove {
		write.Job = s.jobMoving(p)
	}
	next.PartitionEpoch++
	next.ControllerEpoch = s.policy.Epoch
	elrState := s.nextELRState(p, next, reason)
	state := p.edit()
	state.Leadership, state.ELRState = next, elrState
	state.Offline = s.offlineReplicas(p) // which spares noteOffline another copy of the state
	s.indexELR(p)
	write.PartitionState = p.PartitionState
	s.write(write)
	s.notify(p, metadataNews)
}

func (s *State) offlineReplicas(p *partition) (offline []meta.BrokerID) {
	for _, id := range p.Replicas {
		if !s.online(id, p) {
			offline = append(offline, id)
		}
	}
	return offline
}

func (s *State) noteOffline(p *partition) {
	if offline := s.offlineReplicas(p); !slices.Equal(offline, p.Offline) {
		p.edit().Offline = offline
		s.notify(p, metadataNews)
	}
}

func (s *State) noteUncleanCandidate(p *partition) {
	if _, noted := s.pending.uncleanCandidates[p.topic]; noted || !s.needsUncleanElection(p) {
		return
	}
	if s.pending.uncleanCandidates == nil {
		s.pending.uncleanCandidates = map[*topic]struct{}{}
	}
	s.pending.uncleanCandidates[p.topic] = struct{}{}
	s.pending.UncleanCandidates = append(s.pending.UncleanCandidates, p.topic.name)
}

// needsUncleanElection reports whether the partition has no leader, though a replica outside its ISR could be one.
func (s *State) needsUncleanElection(p *partition) bool {
	return p.Leader == meta.NoBroker && p.hasRoles() && !p.topic.deleting && !s.awaitsLogEnds(p) && len(s.outline(p).EligibleReplicas()) > 0
}
