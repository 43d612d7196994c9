package decide

import (
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
)

// Tools from before Kafka 2.8 drop the id when they rewrite a topic's znode, and Kafka's controller
// then invents another. The logs still have the true one. So when a topic with partitions has no id,
// or a replica that was in sync has another, the replicas are asked, and the id that they have is kept.
//
// Until then the topic's brokers are given no roles, and its partitions are shown without leaders.

// idQuery is the question to a topic's replicas.
type idQuery struct {
	lost    bool // the znode has no id, and the topic goes by its spare one
	warned  bool
	answers map[meta.BrokerID]idAnswer
}

// idAnswer holds for as long as the registration that gave it.
type idAnswer struct {
	brokerEpoch meta.BrokerEpoch
	logs        []LogID
}

// LogID is the topic id that a log on a broker's disk has.
type LogID struct {
	Partition meta.PartitionID
	TopicID   meta.TopicID // zero if it has none
	Empty     bool
}

func (s *State) queryID(t *topic, lost bool) {
	if t.idQuery != nil {
		return
	}
	t.idQuery = &idQuery{lost: lost, answers: map[meta.BrokerID]idAnswer{}}
	s.unsureIDs = append(s.unsureIDs, t)
	for _, p := range t.partitions {
		s.notify(p, metadataNews)
	}
}

// idQueries lists the partitions whose logs the broker has yet to identify.
func (s *State) idQueries(b *broker) (partitions []meta.PartitionID) {
	for _, t := range s.unsureIDs {
		if !s.isKlamm(b.ID) || t.idQuery.answers[b.ID].brokerEpoch == b.Epoch {
			continue
		}
		for _, p := range t.partitions {
			if p.hasState() && slices.Contains(p.Replicas, b.ID) {
				partitions = append(partitions, p.ID)
			}
		}
	}
	return partitions
}

// LogsIdentified takes in a broker's answer to Message.IDQueries: all the logs that it has of the topic.
func (s *State) LogsIdentified(id meta.BrokerID, epoch meta.BrokerEpoch, name string, logs []LogID) {
	if t := s.topics[name]; t != nil && t.idQuery != nil {
		t.idQuery.answers[id] = idAnswer{epoch, logs}
		s.resolveTopicID(t)
	}
}

// resolveTopicID ends the query once every live replica has answered, if the answers allow it.
func (s *State) resolveTopicID(t *topic) {
	query := t.idQuery
	memberIsAway := false
	for _, p := range t.partitions {
		for _, id := range meta.Keep(p.Replicas, s.isKlamm) {
			if b := s.brokers[id]; b.live && p.hasState() && query.answers[id].brokerEpoch != b.Epoch {
				return
			} else if !b.live && slices.Contains(p.lastKnown(), id) {
				memberIsAway = true
			}
		}
	}
	var ofMembers, ofOthers []LogID
	for id, answer := range query.answers {
		for _, log := range answer.logs {
			if p := s.partition(log.Partition); p != nil && slices.Contains(p.lastKnown(), id) {
				ofMembers = append(ofMembers, log)
			} else if p != nil {
				ofOthers = append(ofOthers, log)
			}
		}
	}
	// The replicas that were in sync decide, since any other may hold an earlier topic of the same name.
	// But they may have lost their disks, or be Kafka's brokers, which cannot be asked. A new id would
	// then displace every log that is left, so the other replicas decide.
	logs := ofMembers
	if query.lost && len(ofMembers) == 0 && !memberIsAway {
		logs = ofOthers
	}
	hasNoID := slices.ContainsFunc(logs, func(log LogID) bool { return log.TopicID.IsZero() })
	switch ids := distinctIDs(logs); {
	case len(ids) == 1 && s.topicsByID[ids[0]] == nil:
		s.warn("topic %s keeps the id %v that its replicas have", t.name, ids[0])
		s.endQuery(t, ids[0])
	case !query.lost, len(ids) == 1 && ids[0] == t.id, len(ids) == 0 && (hasNoID || !memberIsAway):
		s.endQuery(t, t.id)
	case len(ids) > 0 && !query.warned:
		query.warned = true
		s.warn("topic %s stays offline: its znode has no id, and its replicas do not agree on one of its own; klamm health says what to do", t.name)
	}
}

// distinctIDs lists the ids that the logs have. Empty logs count only if there are no others, since no record depends on their ids.
func distinctIDs(logs []LogID) []meta.TopicID {
	withRecords, without := map[meta.TopicID]bool{}, map[meta.TopicID]bool{}
	for _, log := range logs {
		switch {
		case log.TopicID.IsZero():
		case log.Empty:
			without[log.TopicID] = true
		default:
			withRecords[log.TopicID] = true
		}
	}
	if len(withRecords) == 0 {
		withRecords = without
	}
	return slices.Collect(maps.Keys(withRecords))
}

// endQuery puts the topic back in service under the given id.
func (s *State) endQuery(t *topic, id meta.TopicID) {
	query, former := t.idQuery, t.id
	s.dropQuery(t)
	delete(s.topicsByID, former)
	t.id, s.topicsByID[id] = id, t
	if query.lost || id != former {
		s.markUnsaved(t)
		s.saveTopics() // before anything is stored under the id
	}
	if id != former {
		for _, p := range t.partitions {
			p.edit().TopicID = id
			for _, replica := range p.Replicas {
				if s.fault(replica, p) == meta.OtherTopicID {
					delete(s.brokers[replica].faults, p)
				}
			}
		}
	}
	// Replicas with another id go offline together. One by one, each would leave the ISR to the next.
	for replica, answer := range query.answers {
		for _, log := range answer.logs {
			if p := s.partition(log.Partition); p != nil && !log.Empty && log.TopicID.Conflicts(id) && slices.Contains(p.Replicas, replica) {
				s.brokers[replica].faults[p] = meta.OtherTopicID
			}
		}
	}
	for _, p := range t.partitions {
		epoch := p.LeaderEpoch
		s.reconcile(p, nobody)
		if p.hasState() && p.LeaderEpoch == epoch {
			s.newLeaderEpoch(p, p.Leader, p.ISR, ReasonTopicID) // which stores its ELR state under the id
		}
		s.notify(p, metadataNews)
	}
	if id != former {
		s.write(RemoveELRStates{former})
	}
}

func (s *State) dropQuery(t *topic) {
	t.idQuery = nil
	s.unsureIDs = slices.DeleteFunc(s.unsureIDs, func(other *topic) bool { return other == t })
}

func (t *topic) idIsLost() bool { return t.idQuery != nil && t.idQuery.lost }

// savedID is the id for the topic's znode. A spare id must not get there before the replicas have answered.
func (t *topic) savedID() meta.TopicID {
	if t.idIsLost() {
		return meta.TopicID{}
	}
	return t.id
}

// published is the partition as brokers' metadata is to show it.
func (p *partition) published() *PartitionState {
	if p.topic.idQuery == nil {
		return p.PartitionState
	}
	state := *p.PartitionState
	state.TopicID, state.Leader = meta.TopicID{}, meta.NoBroker
	return &state
}
