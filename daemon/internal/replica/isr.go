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

// mayBeInISR counts both sides of an unanswered proposal, since either may be what the controller holds.
func (p *Partition) mayBeInISR(id meta.BrokerID) bool {
	return slices.Contains(p.state.ISR, id) || p.tenure.proposal != nil && slices.Contains(p.tenure.proposal.isr, id)
}

func (p *Partition) lags(f *follower, now time.Time) bool {
	return f.caughtUpAt.IsZero() || now.Sub(f.caughtUpAt) > p.manager.Settings.Broker().ReplicaLagTimeMax
}

func (p *Partition) admissible(f *follower, now time.Time) bool {
	_, alive := p.manager.View.Cluster().Broker(f.id)
	return alive && !now.Before(f.barredUntil)
}

// considerAdmitting proposes a follower that holds all that is committed. A new leader's
// high watermark may trail its predecessor's, but the start of its epoch does not.
// It must also have caught up, since below min ISR the high watermark says nothing of lag.
func (p *Partition) considerAdmitting(f *follower, now time.Time) {
	holdsCommitted := f.end >= max(p.log.HighWatermark(), p.tenure.epochStart)
	if holdsCommitted && !p.lags(f, now) && p.tenure.proposal == nil && !slices.Contains(p.state.ISR, f.id) && p.admissible(f, now) {
		p.propose(append(slices.Clone(p.state.ISR), f.id), now)
	}
}

func (p *Partition) propose(isr []meta.BrokerID, now time.Time) {
	brokerEpochs := make([]meta.BrokerEpoch, len(isr))
	for i, id := range isr {
		brokerEpochs[i] = meta.NoBrokerEpoch
		if f := p.tenure.follower(id); f != nil {
			brokerEpochs[i] = f.brokerEpoch
		}
	}
	p.tenure.proposal = &proposal{p.state.LeaderEpoch, p.state.PartitionEpoch, isr, brokerEpochs, now}
	p.manager.proposer.submit(p)
}

func (p *Partition) pendingProposal() *proposal {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tenure == nil {
		return nil
	}
	return p.tenure.proposal
}

// accepted takes the controller's answer to a proposal. It returns the ISR that it replaces, or nil if it is old news.
func (p *Partition) accepted(made *proposal, isr, elr []meta.BrokerID, epoch meta.PartitionEpoch) []meta.BrokerID {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tenure == nil || p.tenure.proposal != made {
		return nil
	}
	before := p.state.ISR
	p.tenure.proposal = nil
	p.learnISR(isr, elr, epoch)
	return before
}

// refused withdraws a proposal that the controller has not committed and never will.
func (p *Partition) refused(made *proposal, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tenure == nil || p.tenure.proposal != made {
		return
	}
	p.tenure.proposal = nil
	for _, f := range p.tenure.followers {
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
	if p.tenure != nil {
		p.tenure.proposal = nil // it names an older partition epoch, so it can no longer be committed
		p.advanceHighWatermark(time.Now())
		p.tenure.releaseAll() // to recheck min ISR
		p.stirCursors(wakeNone)
	}
}

// HasSuccessor reports whether a live follower is copying a partition that is led here.
func (m *Manager) HasSuccessor(id meta.PartitionID) bool {
	p := m.hosted(id)
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tenure != nil && slices.ContainsFunc(p.tenure.followers, func(f *follower) bool {
		return f.end != meta.NoOffset && p.admissible(f, time.Now())
	})
}
