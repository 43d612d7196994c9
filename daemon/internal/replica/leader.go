package replica

import (
	"slices"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// leaderState is an unbroken period as leader, which may span several epochs. The
// log only grows during one, so an offset handed out in it keeps its record.
// Partition.mu guards it.
type leaderState struct {
	epochStart meta.Offset
	followers  []*follower
	proposal   *proposal // the ISR change that the controller has yet to answer
	waiters    []commitWaiter
}

// follower is what the leader has learned of another replica in the current epoch.
type follower struct {
	id          meta.BrokerID
	brokerEpoch meta.BrokerEpoch
	start       meta.Offset // 0 until it fetches
	end         meta.Offset // NoOffset until it fetches
	caughtUpAt  time.Time   // when it last held everything that the leader did

	// A follower of a busy leader is never level with it. One that reaches
	// where the log ended when it was last served was caught up as of then.
	servedEnd meta.Offset
	servedAt  time.Time

	barredUntil time.Time // the controller has just refused to admit it
}

// makeLeader begins an epoch. Positions from earlier epochs are forgotten: a follower may have truncated since.
func (p *Partition) makeLeader(epochStart meta.Offset, now time.Time) {
	if p.leader == nil {
		p.leader = &leaderState{}
	}
	p.leader.epochStart, p.leader.followers, p.leader.proposal = epochStart, nil, nil
	p.leader.track(p.assignment.Replicas, p.manager.Self)
	p.log.TrackFollowers(p.state.LeaderEpoch, p.assignment.Replicas, p.manager.alive)
	for _, f := range p.leader.followers {
		if slices.Contains(p.state.ISR, f.id) {
			f.caughtUpAt = now
		}
	}
	p.advanceHighWatermark(now)
	p.leader.releaseAll() // to recheck min ISR
}

func (p *Partition) stepDown() {
	if p.leader != nil {
		p.leader.releaseAll()
		p.leader = nil
		p.log.ForgetFollowers()
	}
}

// track makes the followers match the replicas, keeping what is known of those that stay.
func (t *leaderState) track(replicas []meta.BrokerID, self meta.BrokerID) {
	t.followers = slices.DeleteFunc(t.followers, func(f *follower) bool { return !slices.Contains(replicas, f.id) })
	for _, id := range replicas {
		if id != self && t.follower(id) == nil {
			t.followers = append(t.followers, &follower{id: id, brokerEpoch: meta.NoBrokerEpoch, end: meta.NoOffset})
		}
	}
}

// forgetDropped forgets the positions of the followers that the controller has left out of the next ISR. One that returns
// may hold less than it did, and the high watermark must not wait for it before it has caught up.
func (p *Partition) forgetDropped(next []meta.BrokerID) {
	for _, f := range p.leader.followers {
		if p.inMaximalISR(f.id) && !slices.Contains(next, f.id) {
			*f = follower{id: f.id, brokerEpoch: f.brokerEpoch, end: meta.NoOffset}
		}
	}
}

func (t *leaderState) follower(id meta.BrokerID) *follower {
	for _, f := range t.followers {
		if f.id == id {
			return f
		}
	}
	return nil
}

// fetched notes that the follower holds everything below offset.
func (f *follower) fetched(offset, leaderEnd meta.Offset, now time.Time) {
	f.end = offset
	if offset >= leaderEnd {
		f.caughtUpAt = now
	} else if offset >= f.servedEnd && f.servedAt.After(f.caughtUpAt) {
		f.caughtUpAt = f.servedAt
	}
}

// advanceHighWatermark commits what every replica that could be elected holds: the high watermark becomes the lowest
// log end offset in the ISR. It follows every append, fetch and change of ISR or epoch. Kafka calls it
// maybeIncrementLeaderHW.
func (p *Partition) advanceHighWatermark(now time.Time) {
	defer p.scheduleISRCheck()
	committed, next := p.log.HighWatermark(), p.log.LogEndOffset()
	// Below min ISR nothing is committed, so a replica that left on the way down still holds all that is.
	// The ELR says the same, and holds until the controller too has heard of a lower min ISR.
	if next <= committed || len(p.elr) > 0 || len(p.state.ISR) < rules.EffectiveMinISR(p.settings().MinISR, p.assignment) {
		return
	}
	for _, f := range p.leader.followers {
		// Waiting for one that is about to join lets it reach the high watermark of a busy log.
		if f.end < next && (p.inMaximalISR(f.id) || !p.lags(f, now) && p.mayJoinISR(f, now)) {
			next = f.end
		}
	}
	if next > committed {
		p.log.SetHighWatermark(next)
		p.leader.release(next)
		woken := wakeConsumers
		if p.manager.Settings.Broker().RackAwareFetching {
			woken = wakeAll // the followers have consumers too
		}
		p.markCursorsDirty(woken)
	}
}
