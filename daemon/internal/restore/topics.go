package restore

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"klamm/daemon/internal/backup"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

// heldLog is a log, and whose it is.
type heldLog struct {
	backup.Log
	broker meta.BrokerID
}

// frozen keeps every record until the operator says what a topic's settings were.
var frozen = map[string]string{"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}

// internalSettings are those that brokers give their own topics by default.
var internalSettings = map[string]map[string]string{
	meta.OffsetsTopic:      {"cleanup.policy": "compact", "segment.bytes": "104857600", "compression.type": "producer"},
	meta.TransactionsTopic: {"cleanup.policy": "compact", "segment.bytes": "104857600", "compression.type": "uncompressed", "unclean.leader.election.enable": "false"},
}

func (p *planner) note(certainty Certainty, subject, name, detail string) {
	n := note{certainty, subject, detail}
	p.notes[n] = append(p.notes[n], name)
}

func (p *planner) restoreTopics() {
	saved, logs := p.saved.Topics(), map[string][]heldLog{}
	for _, disk := range p.disks {
		for _, log := range disk.Logs {
			logs[log.Topic] = append(logs[log.Topic], heldLog{log, disk.Broker})
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(saved)), maps.Keys(logs))))) {
		id, own := p.chooseID(name, saved[name], logs[name])
		topic := saved[name]
		if topic.ID.Conflicts(id) {
			topic = zkstore.Topic{}
		}
		if len(own) == 0 && (len(topic.Partitions) == 0 || p.isKept(id)) {
			p.note(Inferred, "topics", name, "deleted, and so left out")
			continue
		}
		topic.ID = id
		p.restoreSettings(name, len(topic.Partitions) > 0)
		p.restoreTopic(name, topic, own)
	}
}

// isKept reports whether some disk has a log that a deletion of the topic has left.
func (p *planner) isKept(id meta.TopicID) bool {
	return slices.ContainsFunc(p.disks, func(disk backup.Disk) bool { return slices.Contains(disk.Deleted, id.String()) })
}

// chooseID picks, of the topics that have had a name, the last. It returns the logs that are that topic's.
func (p *planner) chooseID(name string, saved zkstore.Topic, logs []heldLog) (meta.TopicID, []heldLog) {
	written := map[meta.TopicID]time.Time{}
	for _, log := range logs {
		id, _ := meta.ParseTopicID(log.TopicID) // zero before Kafka 2.8
		// The topic's znode outranks a record of its deletion: it has been undeleted.
		if deleted := id != saved.ID && p.saved.Has(zkstore.DeletedTopicPath(zkstore.DeletedID(id))); !deleted && !id.IsZero() && !log.WrittenAt.Before(written[id]) {
			written[id] = log.WrittenAt
		}
	}
	if !saved.ID.IsZero() && written[saved.ID].Before(p.copy.TakenAt) {
		written[saved.ID] = p.copy.TakenAt // It was the topic then, so only what was written since can be a successor's.
	}
	var id meta.TopicID
	if len(written) > 0 {
		id = slices.MaxFunc(slices.Collect(maps.Keys(written)), func(a, b meta.TopicID) int {
			return cmp.Or(written[a].Compare(written[b]), cmp.Compare(a.String(), b.String()))
		})
	}
	if len(written) > 1 {
		p.note(Inferred, "topics", name, "several topics have had the name, and the last written is taken; the others' logs are kept aside")
	}
	return id, slices.DeleteFunc(logs, func(log heldLog) bool { return log.TopicID != "" && log.TopicID != id.String() })
}

func (p *planner) restoreSettings(name string, inCopy bool) {
	path := zkstore.TopicEntity(name).Path()
	switch {
	case inCopy && p.saved.Has(path):
		p.Znodes[path] = zkstore.WithoutThrottles(p.saved[path])
		p.note(Known, "topics", name, "with their settings")
	case meta.IsInternalTopic(name):
		p.Znodes[path] = zkstore.EncodeConfig(internalSettings[name])
		p.note(Inferred, "topics", name, "with the settings that brokers give them by default")
	default:
		p.Znodes[path] = zkstore.EncodeConfig(frozen)
		p.note(Lost, "topic settings", name, "nothing expires or is compacted until you set retention.ms, retention.bytes and cleanup.policy")
	}
	if inCopy && p.saved.Has(zkstore.DeleteTopicPath(name)) {
		p.note(Inferred, "topics", name, "their deletion had not ended, and is not replayed")
	}
}

// restoreTopic takes the topic as the copy has it, which may be without partitions.
func (p *planner) restoreTopic(name string, topic zkstore.Topic, logs []heldLog) {
	byIndex, count := map[int32][]heldLog{}, len(topic.Partitions)
	for _, log := range logs {
		byIndex[log.Partition], count = append(byIndex[log.Partition], log), max(count, int(log.Partition)+1)
	}
	assignments := make([]meta.Assignment, count)
	for i := range assignments {
		var saved meta.Assignment
		if i < len(topic.Partitions) {
			saved = topic.Partitions[i]
		} else if len(byIndex[int32(i)]) == 0 {
			saved.Replicas = []meta.BrokerID{logs[0].broker} // It has to be somewhere.
		}
		partition := p.place(meta.PartitionID{Topic: name, Index: int32(i)}, saved, byIndex[int32(i)])
		state := meta.Leadership{Leader: partition.Leader, LeaderEpoch: p.leaderEpoch, ISR: partition.ISR, ControllerEpoch: p.ControllerEpoch}
		p.Znodes[zkstore.StatePath(partition.ID)] = zkstore.EncodeState(state)
		if len(partition.ISR) < len(partition.Replicas) && !topic.ID.IsZero() {
			// Should the choice of leader be wrong, what the others have beyond it is set aside and not erased.
			p.Znodes[zkstore.ELRStatePath(topic.ID, int32(i))] = zkstore.EncodeELRState(name, meta.ELRState{KeepTruncated: true}, 0)
		}
		assignments[i].Replicas, p.Partitions = partition.Replicas, append(p.Partitions, partition)
	}
	p.Znodes[zkstore.TopicPath(name)] = zkstore.EncodeTopic(zkstore.Topic{ID: topic.ID, Partitions: assignments})
	for _, stale := range []string{zkstore.DeletedTopicPath(name), zkstore.DeletedTopicPath(zkstore.DeletedID(topic.ID)), zkstore.KeptTopicPath(topic.ID.String())} {
		delete(p.Znodes, stale)
	}
}
