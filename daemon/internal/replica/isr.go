package replica

import (
	"slices"
	"time"

	"klamm/daemon/internal/meta"
)

// barTime is how long a follower that the controller refused goes unproposed.
const barTime = time.Second

// proposal is an ISR change on its way to the controller, which alone may commit one. It is immutable.
type proposal struct {
	leaderEpoch    meta.LeaderEpoch
	partitionEpoch meta.PartitionEpoch
	isr            []meta.BrokerID
	brokerEpochs   []meta.BrokerEpoch // of isr's members, when they last fetched
	madeAt         time.Time
}

// inMaximalISR is Kafka's maximal ISR (KIP-497). It counts both sides of an unanswered proposal, since either may be what
// the controller holds. Otherwise the controller could elect a replica that lacks committed records.
func (p *Partition) inMaximalISR(id meta.BrokerID) bool {
	return slices.Contains(p.state.ISR, id) || p.leader.proposal != nil && slices.Contains(p.leader.proposal.isr, id)
}

func (p *Partition) lags(f *follower, now time.Time) bool {
	return f.caughtUpAt.IsZero() || now.Sub(f.caughtUpAt) > p.manager.Settings.Broker().ReplicaLagTimeMax
}

func (p *Partition) mayJoinISR(f *follower, now time.Time) bool {
	return p.manager.alive(f.id) && !now.Before(f.barredUntil)
}

// maybeExpandISR proposes a follower that holds all that is committed. A new leader's high watermark may trail its
// predecessor's, so the follower must also have reached the start of this leader epoch. And it must have caught up
// lately, since below min ISR the high watermark stands still and says nothing of lag.
func (p *Partition) maybeExpandISR(f *follower, now time.Time) {
	holdsCommitted := f.end >= max(p.log.HighWatermark(), p.leader.epochStart)
	if holdsCommitted && !p.lags(f, now) && p.leader.proposal == nil && !slices.Contains(p.state.ISR, f.id) && p.mayJoinISR(f, now) {
		p.propose(append(slices.Clone(p.state.ISR), f.id), now)
	}
}

func (p *Partition) propose(isr []meta.BrokerID, now time.Time) {
	brokerEpochs := make([]meta.BrokerEpoch, len(isr))
	for i, id := range isr {
		brokerEpochs[i] = meta.NoBrokerEpoch
		if f := p.leader.follower(id); f != nil {
			brokerEpochs[i] = f.brokerEpoch
		}
	}
	p.leader.proposal = &proposal{p.state.LeaderEpoch, p.state.PartitionEpoch, isr, brokerEpochs, now}
	p.manager.alterPartitions.submit(p)
}

func (p *Partition) pendingProposal() *proposal {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader == nil {
		return nil
	}
	return p.leader.proposal
}

// accepted takes the controller's answer to a proposal. It returns the ISR that it replaces, or nil if it is old news.
func (p *Partition) accepted(made *proposal, isr, elr []meta.BrokerID, epoch meta.PartitionEpoch) []meta.BrokerID {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader == nil || p.leader.proposal != made {
		return nil
	}
	before := p.state.ISR
	p.leader.proposal = nil
	p.learnISR(isr, elr, epoch)
	return before
}

// refused withdraws a proposal that the controller has not committed and never will.
func (p *Partition) refused(made *proposal, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader == nil || p.leader.proposal != made {
		return
	}
	p.leader.proposal = nil
	for _, f := range p.leader.followers {
		if slices.Contains(made.isr, f.id) && !slices.Contains(p.state.ISR, f.id) {
			f.barredUntil = now.Add(barTime)
		}
	}
	p.advanceHighWatermark(now)
}

// learnISR takes a state that the controller committed within the current leader epoch.
func (p *Partition) learnISR(isr, elr []meta.BrokerID, epoch meta.PartitionEpoch) {
	if epoch <= p.state.PartitionEpoch {
		return
	}
	p.state.ISR, p.elr, p.state.PartitionEpoch = isr, elr, epoch
	if p.leader != nil {
		p.leader.proposal = nil // it names an older partition epoch, so it can no longer be committed
		p.advanceHighWatermark(time.Now())
		p.leader.releaseAll() // to recheck min ISR
		for _, c := range p.cursors {
			if !slices.Contains(isr, c.reader.follower) { // Nothing has changed for the members.
				c.reader.markDirty(c, false)
			}
		}
	}
}

// HasLiveFollower reports whether a live follower is copying a partition that is led here.
func (m *Manager) HasLiveFollower(id meta.PartitionID) bool {
	p := m.hosted(id)
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leader != nil && slices.ContainsFunc(p.leader.followers, func(f *follower) bool {
		return f.end != meta.NoOffset && p.mayJoinISR(f, time.Now())
	})
}

// CheckISRs applies what changes without a request: the passing of time, settings, and who is alive.
// None of that matters to a partition that is quiet, so idle ones cost nothing.
func (m *Manager) CheckISRs() {
	m.checkingISRs.Lock()
	defer m.checkingISRs.Unlock()
	m.toCheckMu.Lock()
	due := m.toCheck
	m.toCheck = nil
	m.toCheckMu.Unlock()
	now := time.Now()
	for _, partition := range due {
		partition.maybeShrinkISR(now)
	}
}

// scheduleISRCheck must follow whatever can give a quiet partition something to do. The caller holds mu.
func (p *Partition) scheduleISRCheck() {
	if p.isrCheckDue || p.isQuiet() {
		return
	}
	p.isrCheckDue = true
	p.manager.toCheckMu.Lock()
	defer p.manager.toCheckMu.Unlock()
	p.manager.toCheck = append(p.manager.toCheck, p)
}

// isQuiet reports whether there is nothing to commit, to propose or to wait for.
func (p *Partition) isQuiet() bool {
	return p.leader == nil ||
		p.leader.proposal == nil && p.log.HighWatermark() >= p.log.LogEndOffset() && !slices.ContainsFunc(p.leader.followers, p.trailsInISR)
}

func (p *Partition) trailsInISR(f *follower) bool {
	return f.end != p.log.LogEndOffset() && slices.Contains(p.state.ISR, f.id)
}

// maybeShrinkISR proposes to drop the followers that have not caught up within replica.lag.time.max.ms, or repeats a
// proposal that is unanswered.
func (p *Partition) maybeShrinkISR(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isrCheckDue = false; p.leader == nil {
		return
	}
	p.advanceHighWatermark(now)
	if pending := p.leader.proposal; pending != nil {
		if now.Sub(pending.madeAt) > barTime {
			p.manager.alterPartitions.submit(p)
		}
		return
	}
	var laggards []meta.BrokerID
	for _, f := range p.leader.followers {
		if p.trailsInISR(f) && p.lags(f, now) {
			laggards = append(laggards, f.id)
		}
	}
	if len(laggards) > 0 {
		p.propose(meta.Without(p.state.ISR, laggards...), now)
	}
}
