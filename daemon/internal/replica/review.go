package replica

import (
	"slices"
	"time"

	"klamm/daemon/internal/meta"
)

// Review applies what changes without a request: the passing of time, settings, and who is alive.
// None of that matters to a partition that is settled, so idle ones cost nothing.
func (m *Manager) Review() {
	m.reviewing.Lock()
	defer m.reviewing.Unlock()
	m.unsettledMu.Lock()
	due := m.unsettled
	m.unsettled = nil
	m.unsettledMu.Unlock()
	now := time.Now()
	for _, partition := range due {
		partition.review(now)
	}
}

// askForReview must follow whatever can unsettle a partition. The caller holds mu.
func (p *Partition) askForReview() {
	if p.reviewDue || p.settled() {
		return
	}
	p.reviewDue = true
	p.manager.unsettledMu.Lock()
	defer p.manager.unsettledMu.Unlock()
	p.manager.unsettled = append(p.manager.unsettled, p)
}

// settled reports whether there is nothing to commit, to propose or to wait for.
func (p *Partition) settled() bool {
	return p.tenure == nil ||
		p.tenure.proposal == nil && p.log.HighWatermark() >= p.log.EndOffset() && !slices.ContainsFunc(p.tenure.followers, p.trailsInISR)
}

func (p *Partition) trailsInISR(f *follower) bool {
	return f.end != p.log.EndOffset() && slices.Contains(p.state.ISR, f.id)
}

func (p *Partition) review(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reviewDue = false; p.tenure == nil {
		return
	}
	p.advanceHighWatermark(now)
	if pending := p.tenure.proposal; pending != nil {
		if now.Sub(pending.madeAt) > barTime {
			p.manager.proposer.submit(p)
		}
		return
	}
	var laggards []meta.BrokerID
	for _, f := range p.tenure.followers {
		if p.trailsInISR(f) && p.lags(f, now) {
			laggards = append(laggards, f.id)
		}
	}
	if len(laggards) > 0 {
		p.propose(meta.Without(p.state.ISR, laggards...), now)
	}
}
