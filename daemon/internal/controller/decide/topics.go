package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Topic is a topic's znodes as read.
type Topic struct {
	Name        string
	ID          meta.TopicID // zero if whoever wrote it gave none
	SpareID     meta.TopicID // for a topic that needs an id; every controller derives the same from the znode
	Created     int64        // the zxid that created its znode
	Version     int32
	Assignments []meta.Assignment // empty if the znode is unreadable
	States      []SavedState      // by partition, as far as there are any; needed only if IsNew
}

// SavedState is a partition's state znode. The zero value is a missing one.
type SavedState struct {
	meta.Leadership
	meta.ELRState
	Written int64 // the zxid that last wrote it
	Damaged bool
}

// IsNew reports whether the znode is not that of a known topic, though the name may be.
func (s *State) IsNew(name string, created int64) bool {
	t := s.topics[name]
	return t == nil || t.created != created
}

// TopicChanged takes in a new topic, or a known one's new partitions.
func (s *State) TopicChanged(read Topic) {
	if !s.IsNew(read.Name, read.Created) {
		s.updateTopic(s.topics[read.Name], read)
		return
	}
	s.TopicVanished(read.Name)
	s.addTopic(read)
	s.adopt(read)
}

// TopicVanished forgets a topic whose znode was removed behind the controller's
// back. That may have been a slip, so its replicas stop but keep their logs.
func (s *State) TopicVanished(name string) {
	t := s.topics[name]
	if t == nil {
		return
	}
	s.warn("the znode of topic %s was removed by hand; its replicas stop and keep their data", name)
	if t.deleting {
		s.write(DropDeletionRequest{name})
	} else {
		s.retire(t, false)
	}
	s.forget(t)
	s.announce() // before a successor of the same name is
}

func (s *State) addTopic(read Topic) {
	if len(read.Assignments) == 0 {
		return
	}
	if err := checkAssignments(read.Assignments); err != nil {
		s.warn("ignoring topic %s until its znode is corrected: %v", read.Name, err)
		return
	}
	if other := s.topicsByID[read.ID]; other != nil {
		s.warn("ignoring topic %s until its znode is corrected: its id %v belongs to topic %s", read.Name, read.ID, other.name)
		return
	}
	if read.ID.IsZero() && topicBytes(read.Assignments) > s.policy.TopicBytesMax {
		s.warn("ignoring topic %s: its znode has no id, and no room for one", read.Name)
		return
	}
	t := &topic{name: read.Name, id: read.ID, created: read.Created, version: read.Version}
	if t.id.IsZero() {
		t.id = read.SpareID
	}
	s.topics[t.name], s.topicsByID[t.id] = t, t
	for index, assignment := range read.Assignments {
		p := s.addPartition(t, assignment)
		switch saved := read.state(index); {
		case saved.Damaged:
			p.damaged = true
			s.warn("leaving %v alone because its state znode is unreadable; repair it, then delete /controller", p.ID)
		case saved.Written != 0:
			p.Leadership, p.ELRState = saved.Leadership, saved.ELRState
			s.indexELR(p)
		}
	}
}

func (t Topic) state(index int) SavedState {
	if index < len(t.States) {
		return t.States[index]
	}
	return SavedState{}
}

func (s *State) addPartition(t *topic, assignment meta.Assignment) *partition {
	id := meta.PartitionID{Topic: t.name, Index: int32(len(t.partitions))}
	p := &partition{topic: t, PartitionState: &PartitionState{ID: id, TopicID: t.id, Leadership: noState}}
	t.partitions = append(t.partitions, p)
	s.place(p, assignment)
	return p
}

// adopt takes charge of a topic that addTopic has just taken in.
func (s *State) adopt(read Topic) {
	t := s.topics[read.Name]
	if t == nil || t.deleting {
		return
	}
	if read.ID.IsZero() && slices.ContainsFunc(t.partitions, (*partition).hasState) {
		defer s.resolveTopicID(t) // a topic with no Klamm broker among its replicas has nobody to wait for
		s.queryID(t, true)
	} else if read.ID.IsZero() {
		s.markUnsaved(t)
	}
	for index, p := range t.partitions {
		// A broker that registered after the state was written has restarted since, unnoticed. The write may also have
		// landed just after the restart; an incarnation that has yet to be acted on shows that.
		written, epoch := read.state(index).Written, p.LeaderEpoch
		s.reconcile(p, func(id meta.BrokerID) bool { return int64(s.brokers[id].Epoch) > written || s.mayHaveLost(id) })
		if p.Moving() && p.hasState() && p.LeaderEpoch == epoch {
			// Kafka's controller saves a move before the epoch that makes brokers act on it.
			s.newLeaderEpoch(p, p.Leader, p.ISR, ReasonMove)
		}
		s.notify(p, roleNews)
	}
}

func (s *State) updateTopic(t *topic, read Topic) {
	if read.Version <= t.version {
		return
	}
	t.version = read.Version
	if t.deleting {
		return
	}
	if len(read.Assignments) < len(t.partitions) || checkAssignments(read.Assignments) != nil {
		s.warn("restoring the znode of topic %s, which was overwritten with something unusable or with fewer partitions", t.name)
		s.markUnsaved(t)
		return
	}
	known := len(t.partitions)
	if !slices.EqualFunc(t.partitions, read.Assignments[:known], func(p *partition, a meta.Assignment) bool { return slices.Equal(p.Replicas, a.Replicas) }) {
		s.warn("ignoring replicas edited in the znode of topic %s; reassign them instead", t.name)
	}
	for _, assignment := range read.Assignments[known:] {
		p := s.addPartition(t, assignment)
		s.reconcile(p, nobody)
		s.notify(p, metadataNews)
	}
	switch {
	case t.idIsLost() && !read.ID.IsZero() && s.topicsByID[read.ID] == nil:
		s.endQuery(t, read.ID) // an operator has chosen it
	case read.ID != t.savedID():
		s.warn("restoring the id of topic %s, which was overwritten", t.name)
		s.markUnsaved(t)
	}
}

func (s *State) markUnsaved(t *topic) {
	if !t.unsaved {
		t.unsaved = true
		s.pending.unsavedTopics = append(s.pending.unsavedTopics, t)
	}
}

// saveTopics writes each changed topic once, however many of its partitions changed.
func (s *State) saveTopics() {
	for _, t := range s.pending.unsavedTopics {
		t.unsaved = false
		if s.topics[t.name] != t {
			continue
		}
		assignments := meta.Map(t.partitions, func(p *partition) meta.Assignment { return p.Assignment })
		s.write(SaveTopic{Name: t.name, ID: t.savedID(), Assignments: assignments, Version: t.version, Deletions: t.takeDropped()})
		t.version++
	}
	s.pending.unsavedTopics = nil
}

func checkAssignments(assignments []meta.Assignment) error {
	for index, a := range assignments {
		if err := rules.CheckReplicas(a.Replicas); err != nil {
			return meta.Refuse(kerr.InvalidReplicaAssignment, "partition %d: %v", index, err)
		}
		if a.Moving() && len(a.Target()) == 0 {
			return meta.Refuse(kerr.InvalidReplicaAssignment, "partition %d is removing all its replicas", index)
		}
	}
	return nil
}

func topicBytes(assignments []meta.Assignment) int {
	size := 0
	for index, assignment := range assignments {
		size += assignmentBytes(int32(index), assignment)
	}
	return size
}

// assignmentBytes is what the partition adds to its topic's znode: "index":[id,id], for each list.
func assignmentBytes(index int32, a meta.Assignment) int {
	size := 0
	for _, ids := range [...][]meta.BrokerID{a.Replicas, a.Adding, a.Removing} {
		if len(ids) > 0 {
			size += digits(index) + len(`"":[]`)
		}
		for _, id := range ids {
			size += digits(int32(id)) + len(",")
		}
	}
	return size
}

func digits(n int32) int {
	count := 1
	for ; n >= 10; n /= 10 {
		count++
	}
	return count
}
