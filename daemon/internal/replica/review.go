package replica

import (
	"slices"
	"time"

	"klamm/daemon/internal/meta"
)

// Review applies what changes without a request: the passing of time, settings, and who is alive.
// None of that matters to a partition that is quiet, so idle ones cost nothing.
func (m *Manager) Review() {
	m.reviewing.Lock()
	defer m.reviewing.Unlock()
	m.toReviewMu.Lock()
	due := m.toReview
	m.toReview = nil
	m.toReviewMu.Unlock()
	now := time.Now()
	for _, partition := range due {
		partition.maybeShrinkISR(now)
	}
}

// askForReview must follow whatever can give a quiet partition something to do. The caller holds mu.
func (p *Partition) askForReview() {
	if p.reviewDue || p.isQuiet() {
		return
	}
	p.reviewDue = true
	p.manager.toReviewMu.Lock()
	defer p.manager.toReviewMu.Unlock()
	p.manager.toReview = append(p.manager.toReview, p)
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
	if p.reviewDue = false; p.leader == nil {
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
