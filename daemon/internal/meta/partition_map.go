package meta

import (
	"iter"
	"maps"
	"slices"
)

// PartitionMap is a map for as many partitions as a broker has. Bulk work goes through them topic by topic, and a small
// map for each topic then stays in the CPU's cache, where one large map would miss it on every lookup.
// The zero value is empty. A copy shares its contents, so only one of the two may be used.
type PartitionMap[V any] struct {
	topics map[string]map[int32]V
	count  int
}

// CollectPartitions is maps.Collect.
func CollectPartitions[V any](entries iter.Seq2[PartitionID, V]) (m PartitionMap[V]) {
	for id, value := range entries {
		m.Set(id, value)
	}
	return m
}

// Len counts the partitions.
func (m *PartitionMap[V]) Len() int { return m.count }

// Get returns the zero value for a partition that is not there.
func (m *PartitionMap[V]) Get(id PartitionID) V { return m.topics[id.Topic][id.Index] }

// Lookup is Get, and also says whether the partition is there.
func (m *PartitionMap[V]) Lookup(id PartitionID) (value V, found bool) {
	value, found = m.topics[id.Topic][id.Index]
	return value, found
}

// Set reports whether the partition is new to the map.
func (m *PartitionMap[V]) Set(id PartitionID, value V) (added bool) {
	topic := m.topics[id.Topic]
	if topic == nil {
		if topic = map[int32]V{}; m.topics == nil {
			m.topics = map[string]map[int32]V{}
		}
		m.topics[id.Topic] = topic
	}
	before := len(topic)
	topic[id.Index] = value
	m.count += len(topic) - before
	return len(topic) > before
}

// Delete removes a partition, if it is there.
func (m *PartitionMap[V]) Delete(id PartitionID) {
	topic := m.topics[id.Topic]
	before := len(topic)
	delete(topic, id.Index)
	if m.count -= before - len(topic); len(topic) == 0 {
		delete(m.topics, id.Topic)
	}
}

// Clear empties the map, and keeps its room for the same topics until the next Clear.
func (m *PartitionMap[V]) Clear() {
	for name, topic := range m.topics {
		if len(topic) == 0 {
			delete(m.topics, name)
		}
		clear(topic)
	}
	m.count = 0
}

// All goes through the partitions in no order.
func (m *PartitionMap[V]) All() iter.Seq2[PartitionID, V] {
	return func(yield func(PartitionID, V) bool) {
		for name, topic := range m.topics {
			for index, value := range topic {
				if !yield(PartitionID{name, index}, value) {
					return
				}
			}
		}
	}
}

// IDs lists the partitions in no order.
func (m *PartitionMap[V]) IDs() []PartitionID {
	ids := make([]PartitionID, 0, m.count)
	for id := range m.All() {
		ids = append(ids, id)
	}
	return ids
}

// Sorted lists the values in order of partition.
func (m *PartitionMap[V]) Sorted() []V {
	values := make([]V, 0, m.count)
	var indexes []int32
	for _, name := range slices.Sorted(maps.Keys(m.topics)) {
		topic := m.topics[name]
		indexes = slices.AppendSeq(indexes[:0], maps.Keys(topic))
		slices.Sort(indexes)
		for _, index := range indexes {
			values = append(values, topic[index])
		}
	}
	return values
}

// OfTopic goes through the values of one topic, in no order.
func (m *PartitionMap[V]) OfTopic(name string) iter.Seq[V] { return maps.Values(m.topics[name]) }
