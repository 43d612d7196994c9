package decide

import (
	"fmt"
	"slices"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
)

// Snapshot is what ZooKeeper holds when a term begins. The plan follows as an event of its own.
type Snapshot struct {
	Brokers      []meta.Broker
	Topics       []Topic
	Deletions    []Deletion
	Incarnations map[meta.BrokerID]string // as last saved
	States       StoredStates
}

// Load begins a term. Its first decision repairs whatever happened while
// nobody was in charge, and tells every broker everything.
func Load(policy Policy, snapshot Snapshot) *State {
	return load(policy, snapshot, nil, "became the controller")
}

// Reload replaces a state whose writes failed. It keeps only what ZooKeeper
// does not record: who is leaving, who still holds a dropped replica, and what the balancer has yet to hear.
func (s *State) Reload(snapshot Snapshot) *State {
	next := load(s.policy, snapshot, s.brokers, "read ZooKeeper again as controller")
	next.unreported = s.unreported
	return next
}

func load(policy Policy, snapshot Snapshot, remembered map[meta.BrokerID]*broker, deed string) *State {
	s := &State{
		policy:     policy,
		brokers:    map[meta.BrokerID]*broker{},
		topics:     make(map[string]*topic, len(snapshot.Topics)),
		topicsByID: make(map[meta.TopicID]*topic, len(snapshot.Topics)),
		moving:     map[*partition]struct{}{},
		withELR:    map[*partition]struct{}{},
	}
	defer s.because(s.newCause(events.Controller, []meta.BrokerID{policy.Self}, fmt.Sprintf("broker %d %s", policy.Self, deed)))()
	for id, incarnation := range snapshot.Incarnations {
		s.broker(id).known = incarnation
	}
	s.StatesRead(snapshot.States)
	s.BrokersChanged(snapshot.Brokers)
	s.returnsDue = true
	for _, read := range snapshot.Topics {
		s.addTopic(read)
	}
	for id, before := range remembered {
		b := s.broker(id)
		b.shuttingDown = b.live && before.shuttingDown && before.Epoch == b.Epoch
		for _, stop := range before.unconfirmedDeletions {
			p := s.partition(stop.Partition)
			dropSaved := p != nil && p.TopicID == stop.TopicID && !slices.Contains(p.Replicas, id)
			if dropSaved && stop.LeaderEpoch != meta.EpochOfDeletion {
				b.unconfirmedDeletions[stop.Partition] = stop
			}
		}
	}
	s.blameMissingBrokers()
	// Deletions come before elections, which would recreate the znodes of a half-removed topic.
	s.DeletionsRequested(snapshot.Deletions)
	for _, read := range snapshot.Topics {
		s.adopt(read)
	}
	return s
}
