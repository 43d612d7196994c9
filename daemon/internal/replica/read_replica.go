package replica

import (
	"cmp"
	"slices"

	"klamm/daemon/internal/meta"
)

// preferredReadReplica picks a follower in a consumer's rack (KIP-392), or nil if this broker is to serve the consumer.
// The follower must be in sync and hold the offset, or the consumer would fall behind with it, or be sent straight back.
// The caller holds mu.
func (p *Partition) preferredReadReplica(rack string, offset meta.Offset) *meta.BrokerID {
	settings := p.manager.Settings.Broker()
	if p.leader == nil || !settings.RackAwareFetching || rack == "" || rack == settings.Rack {
		return nil
	}
	cluster := p.manager.View.Cluster()
	nearby := slices.DeleteFunc(slices.Clone(p.leader.followers), func(f *follower) bool {
		broker, alive := cluster.Broker(f.id)
		return !alive || broker.Rack != rack || !slices.Contains(p.state.ISR, f.id) || offset < f.start || offset > f.end
	})
	if len(nearby) == 0 {
		return nil
	}
	return new(slices.MaxFunc(nearby, func(a, b *follower) int { return cmp.Compare(a.end, b.end) }).id)
}

// checkServes is checkLeads for a read, which a follower may answer too if the reader allows that. A follower shows
// only what its leader has reported as committed. The caller holds mu.
func (p *Partition) checkServes(epoch meta.LeaderEpoch, anyReplica bool) error {
	if anyReplica && p.following && !p.restored && (epoch == meta.NoLeaderEpoch || epoch == p.state.LeaderEpoch) {
		return nil
	}
	return p.checkLeads(epoch)
}

// learnHighWatermark is a follower's advanceHighWatermark.
func (p *Partition) learnHighWatermark(leaders meta.Offset) {
	if leaders <= p.log.HighWatermark() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.SetHighWatermark(leaders)
	p.markCursorsDirty(wakeConsumers)
}
