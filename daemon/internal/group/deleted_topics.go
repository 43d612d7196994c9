package group

import (
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// The offsets of a deleted topic would mislead the readers of a new topic of the same name. While the topic can still
// return they are kept under a name made of its id, which no topic can have, and no client is shown them.
const (
	keptPrefix = "deleted#"
	// keptMarginMillis is how much longer than the topic they are kept: its time starts when its deletion has ended.
	keptMarginMillis = 60_000
)

func keptName(id meta.TopicID) string { return keptPrefix + id.String() }

func isKept(partition meta.PartitionID) bool { return strings.HasPrefix(partition.Topic, keptPrefix) }

// renamed is the record that stores a committed offset under another topic's name, as of now.
func (g *group) renamed(partition meta.PartitionID, topic string) []record.Record {
	offset, committed := g.offsets.Get(partition)
	if !committed {
		return nil
	}
	offset.CommittedAt, offset.ExpiresAt = meta.Timestamp(g.host.Now().UnixMilli()), meta.NoTimestamp
	return []record.Record{offsetRecord(g.id, meta.PartitionID{Topic: topic, Index: partition.Index}, offset)}
}

// forgetTopics removes the offsets of deleted topics, and keeps those of the topics that come with an id.
func (m *machine) forgetTopics(deleted map[string]meta.TopicID) {
	m.forgetOffsetsUpTo(deleted, m.applied)
}

// forgetOffsetsUpTo keeps trying, and spares what is committed in the meantime.
func (m *machine) forgetOffsetsUpTo(deleted map[string]meta.TopicID, position meta.Offset) {
	var records []record.Record
	for _, g := range m.sortedGroups() {
		for _, partition := range g.offsets.Partitions() {
			id, goes := deleted[partition.Topic]
			if !goes || g.offsets.LastPosition(partition) > position {
				continue
			}
			if !id.IsZero() {
				records = append(records, g.renamed(partition, keptName(id))...)
			}
			records = append(records, offsetTombstone(g.id, partition))
		}
	}
	if m.erase(records) != nil {
		m.host.After(retryDelay, func() { m.forgetOffsetsUpTo(m.stillDeleted(deleted), position) })
	}
}

// stillDeleted leaves out the topics that have returned.
func (m *machine) stillDeleted(deleted map[string]meta.TopicID) map[string]meta.TopicID {
	still := map[string]meta.TopicID{}
	for name, id := range deleted {
		if m.nameOf == nil || m.nameOf(id) == "" {
			still[name] = id
		}
	}
	return still
}

// returnOffsets gives topics that have returned their kept offsets. It keeps trying, and what was committed since stays.
func (m *machine) returnOffsets(topics map[string]meta.TopicID) {
	names := map[string]string{}
	for name, id := range topics {
		if m.keptNames[keptName(id)] {
			names[keptName(id)] = name
		}
	}
	if len(names) == 0 {
		return
	}
	var records []record.Record
	for _, g := range m.sortedGroups() {
		for _, kept := range g.offsets.Committed() {
			if name, returned := names[kept.Topic]; returned {
				if _, newer := g.offsets.Get(meta.PartitionID{Topic: name, Index: kept.Index}); !newer {
					records = append(records, g.renamed(kept, name)...)
				}
				records = append(records, offsetTombstone(g.id, kept))
			}
		}
	}
	if m.erase(records) != nil {
		m.host.After(retryDelay, func() { m.returnOffsets(topics) })
	}
}

// returnOffsetsOfLiveTopics catches up on the returns that no coordinator of this partition acted on.
func (m *machine) returnOffsetsOfLiveTopics() {
	live := map[string]meta.TopicID{}
	for name := range m.keptNames {
		if id, err := meta.ParseTopicID(strings.TrimPrefix(name, keptPrefix)); err == nil && m.nameOf != nil && m.nameOf(id) != "" {
			live[m.nameOf(id)] = id
		}
	}
	m.returnOffsets(live)
}

// onlyKeeps reports whether the group would be gone but for kept offsets.
func (g *group) onlyKeeps() bool {
	if len(g.keptNames) == 0 || g.state != empty || g.stored != nil || g.offsets.IsEmpty() {
		return false
	}
	return !slices.ContainsFunc(g.offsets.Partitions(), func(p meta.PartitionID) bool { return !isKept(p) })
}
