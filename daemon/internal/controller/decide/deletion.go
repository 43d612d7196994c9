package decide

import (
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
)

// Deletion is a request to delete a topic.
type Deletion struct {
	Name    string
	Created int64 // the zxid that created its znode
}

// DeletionsRequested takes in what is under /admin/delete_topics. A topic
// leaves the metadata at once, and ZooKeeper when every replica is confirmed gone, or its broker is down and will find the deletion recorded.
func (s *State) DeletionsRequested(requests []Deletion) {
	for _, request := range requests {
		name := request.Name
		switch t := s.topics[name]; {
		case t == nil:
			s.warn("dismissing the request to delete topic %s, which does not exist or is unreadable", name)
			s.write(DropDeletionRequest{name})
		case request.Created < t.created:
			s.warn("dismissing the request to delete topic %s, which was made before this topic of that name", name)
			s.write(DropDeletionRequest{name})
		case !s.policy.DeleteTopics:
			s.warn("dismissing the request to delete topic %s, because delete.topic.enable is false", name)
			s.write(DropDeletionRequest{name})
		case !t.deleting:
			s.retire(t, true)
			s.removeIfGone(t)
		}
	}
}

// retire takes a topic that is deleted or has vanished out of the metadata, and stops its replicas and its moves.
func (s *State) retire(t *topic, deleteLogs bool) {
	t.deleting = true
	epoch := meta.NoLeaderEpoch
	if deleteLogs {
		epoch = meta.EpochOfDeletion
	}
	for _, p := range t.partitions {
		s.unindex(p)
		s.plan.remove(p.ID)
		s.pending.tombstones = append(s.pending.tombstones, p.tombstone(epoch))
		for _, id := range p.Replicas {
			delete(s.brokers[id].faults, p)
			if !s.maySkip(id) {
				s.stop(id, Stop{Partition: p.ID, TopicID: t.id, LeaderEpoch: meta.EpochOfDeletion, Delete: deleteLogs})
				t.undeleted++
			}
		}
	}
	s.dropQuery(t)
}

// ReplicasDeleted takes in a broker's confirmation of the stops it was sent.
func (s *State) ReplicasDeleted(id meta.BrokerID, stops []Stop) {
	b := s.broker(id)
	for _, stop := range stops {
		if b.unconfirmedDeletions[stop.Partition] != stop {
			continue
		}
		delete(b.unconfirmedDeletions, stop.Partition)
		t := s.topicsByID[stop.TopicID]
		if t == nil || !t.deleting || stop.LeaderEpoch != meta.EpochOfDeletion {
			continue
		}
		t.undeleted--
		s.removeIfGone(t)
	}
}

// maySkip reports whether a topic's deletion may finish without the broker. A Klamm broker that is down finds the
// deletion recorded when it returns. A Kafka broker would keep its logs, so it must be waited for.
func (s *State) maySkip(id meta.BrokerID) bool { return !s.brokers[id].live && s.isKlamm(id) }

// skipDeadBroker lets the deletions that waited for a broker finish, now that it has died.
func (s *State) skipDeadBroker(b *broker) {
	if s.maySkip(b.ID) {
		stops := slices.SortedFunc(maps.Values(b.unconfirmedDeletions), func(x, y Stop) int { return x.Partition.Compare(y.Partition) })
		s.ReplicasDeleted(b.ID, slices.DeleteFunc(stops, func(stop Stop) bool { return stop.LeaderEpoch != meta.EpochOfDeletion }))
	}
}

func (s *State) removeIfGone(t *topic) {
	if t.undeleted == 0 {
		last := meta.Map(t.partitions, func(p *partition) *PartitionState { return p.PartitionState })
		s.write(RemoveTopic{Name: t.name, ID: t.id, Idle: s.idleWithout(t), Deletions: s.deletionsOfTopic(t), Partitions: last})
		s.forget(t)
	}
}

// deletionsOfTopic makes a record for each Klamm broker that has had a replica. One that has
// deleted its logs already needs it too, for the copies that it may have set aside.
func (s *State) deletionsOfTopic(t *topic) (deletions []meta.ReplicaDeletion) {
	holders := slices.Collect(maps.Keys(t.dropped))
	for _, p := range t.partitions {
		holders = append(holders, p.Replicas...)
	}
	slices.Sort(holders)
	for _, id := range meta.Keep(slices.Compact(holders), s.isKlamm) {
		deletions = append(deletions, meta.ReplicaDeletion{Broker: id, Topic: t.name, TopicID: t.id})
	}
	return deletions
}

// noteDropped has the drop of a replica recorded with the topic's next save. The order to
// delete it is not enough: the broker may be away, and the next controller would not know of it.
func (s *State) noteDropped(p *partition, id meta.BrokerID) {
	t := p.topic
	if !s.isKlamm(id) {
		return
	}
	if t.dropped == nil {
		t.dropped = map[meta.BrokerID]map[int32]meta.LeaderEpoch{}
	}
	if t.dropped[id] == nil {
		t.dropped[id] = map[int32]meta.LeaderEpoch{}
	}
	t.dropped[id][p.ID.Index] = p.LeaderEpoch
}

func (t *topic) takeDropped() (deletions []meta.ReplicaDeletion) {
	for _, id := range slices.Sorted(maps.Keys(t.dropped)) {
		deletions = append(deletions, meta.ReplicaDeletion{Broker: id, Topic: t.name, TopicID: t.id, Moved: t.dropped[id]})
	}
	t.dropped = nil
	return deletions
}

func (s *State) forget(t *topic) {
	delete(s.topics, t.name)
	delete(s.topicsByID, t.id)
}

// idleWithout lists the brokers that took part in the retired topic's moves and take part in no other.
// It leaves out those whose throttles are a job's to lift.
func (s *State) idleWithout(t *topic) []meta.BrokerID {
	idle := map[meta.BrokerID]struct{}{}
	for _, p := range t.partitions {
		if p.Moving() {
			for _, id := range p.Replicas {
				idle[id] = struct{}{}
			}
		}
	}
	if len(idle) == 0 || t.inJob {
		return nil
	}
	for p := range s.moving {
		for _, id := range p.Replicas {
			delete(idle, id)
		}
	}
	for hold := range s.jobs.held {
		if hold.Topic == "" {
			delete(idle, hold.Broker)
		}
	}
	return slices.Sorted(maps.Keys(idle))
}

// HasTopic reports whether a topic with that id exists, and is not being deleted.
func (s *State) HasTopic(id meta.TopicID) bool {
	return s.topicsByID[id] != nil && !s.topicsByID[id].deleting
}
