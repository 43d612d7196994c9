package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
)

// BrokersChanged takes in the brokers that are registered now. One whose epoch differs has restarted.
func (s *State) BrokersChanged(registered []meta.Broker) {
	registered = slices.SortedFunc(slices.Values(registered), func(a, b meta.Broker) int { return cmp.Compare(a.ID, b.ID) })
	var affected []*broker
	done := map[meta.BrokerID]string{}
	for _, before := range s.registered {
		if !slices.ContainsFunc(registered, func(now meta.Broker) bool { return now.ID == before.ID }) {
			b := s.brokers[before.ID]
			if done[b.ID] = "stopped answering"; b.shuttingDown {
				done[b.ID] = "finished shutting down"
			}
			b.live, b.shuttingDown = false, false
			affected = append(affected, b)
			s.skipDeadBroker(b)
		}
	}
	var started []meta.BrokerID
	for _, now := range registered {
		b := s.broker(now.ID)
		switch {
		case !b.live || b.Epoch != now.Epoch:
			if done[b.ID] = "joined"; b.live {
				done[b.ID] = "restarted"
			}
			b.live, b.shuttingDown = true, false
			clear(b.faults)
			affected, started = append(affected, b), append(started, b.ID)
		case b.Rack != now.Rack || !slices.Equal(b.Endpoints, now.Endpoints):
			// Messages queued for its old address are lost.
			s.pending.toldEverything, s.pending.brokersChanged = append(s.pending.toldEverything, b.ID), true
		}
		b.Broker = now
	}
	s.registered = registered
	s.pending.toldEverything = append(s.pending.toldEverything, started...)
	s.pending.brokersChanged = s.pending.brokersChanged || len(affected) > 0
	s.pending.WakeBalancer = s.pending.WakeBalancer || len(affected) > 0

	restarted := func(id meta.BrokerID) bool { return slices.Contains(started, id) }
	causes, outer := s.brokerCauses(done), s.cause
	hosted := hostedByAny(affected)
	s.pending.Writes, s.pending.changed = slices.Grow(s.pending.Writes, len(hosted)), slices.Grow(s.pending.changed, len(hosted))
	for _, p := range hosted {
		s.cause = causeAmong(causes, p)
		s.reconcile(p, restarted)
	}
	s.cause = outer
	for _, t := range slices.Clone(s.unsureIDs) {
		s.resolveTopicID(t) // it may have been waiting for a broker that has died
	}
}

// hostedByAny lists each of the brokers' partitions once, in a list that finishing a move leaves alone.
func hostedByAny(brokers []*broker) []*partition {
	var partitions []*partition
	seen := map[meta.BrokerID]bool{}
	for _, b := range brokers {
		partitions = slices.Grow(partitions, len(b.hosted))
		for _, p := range b.hosted {
			if !slices.ContainsFunc(p.Replicas, func(id meta.BrokerID) bool { return seen[id] }) {
				partitions = append(partitions, p)
			}
		}
		seen[b.ID] = true
	}
	return partitions
}

// Brokers lists the registered brokers by id. The list is shared, so never modify it.
func (s *State) Brokers() []meta.Broker { return s.registered }

// CheckBroker refuses a request that does not come from the broker's current registration.
func (s *State) CheckBroker(id meta.BrokerID, epoch meta.BrokerEpoch) error {
	switch b := s.brokers[id]; {
	case b == nil || !b.live:
		return meta.Refuse(kerr.StaleBrokerEpoch, "Broker %d is not registered.", id)
	case b.Epoch != epoch:
		return meta.Refuse(kerr.StaleBrokerEpoch, "Broker %d is registered with epoch %d, not %d.", id, b.Epoch, epoch)
	}
	return nil
}

// Shutdown takes a broker out of every ISR that can spare it, until it
// registers again. It returns the replicated partitions that it must still lead.
func (s *State) Shutdown(id meta.BrokerID, epoch meta.BrokerEpoch) ([]meta.PartitionID, error) {
	b := s.brokers[id]
	if b == nil || !b.live {
		return nil, meta.Refuse(kerr.BrokerNotAvailable, "Broker %d is not registered.", id)
	}
	if epoch != meta.NoBrokerEpoch { // the oldest requests carry none
		if err := s.CheckBroker(id, epoch); err != nil {
			return nil, err
		}
	}
	if !b.shuttingDown { // it asks again and again while partitions remain
		b.shuttingDown = true
		defer s.because(s.newCause(events.Broker, []meta.BrokerID{id}, fmt.Sprintf("broker %d began to shut down", id)))()
		for _, p := range slices.Clone(b.hosted) {
			s.reconcile(p, nobody)
			if p.Leader != id {
				s.notify(p, roleNews) // even where it was only catching up, so that it stops
			}
		}
	}
	var remaining []meta.PartitionID
	for _, p := range b.hosted {
		if p.Leader == id && len(p.Replicas) > 1 {
			remaining = append(remaining, p.ID)
		}
	}
	return remaining, nil
}
