// Package offsets holds one group's committed offsets, and those that are pending in open transactions (KIP-447).
//
// It knows nothing of members or generations, so any membership protocol can share it. A Store changes only as the
// offsets topic is applied, in order, and so always equals what a replay of that log would give. It has no lock; its
// group's goroutine owns it.
package offsets

import (
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
)

// Offset is a group's place in a partition.
type Offset struct {
	Next        meta.Offset
	LeaderEpoch meta.LeaderEpoch
	Metadata    string
}

// Stored is an offset as the log has it.
type Stored struct {
	Offset
	CommittedAt meta.Timestamp
	ExpiresAt   meta.Timestamp // NoTimestamp unless an old client chose its own retention
	Position    meta.Offset    // of its record in the offsets topic
}

// Store is one group's offsets. The zero value is empty, and only for reading.
type Store struct {
	committed map[meta.PartitionID]Stored
	pending   map[meta.ProducerID]map[meta.PartitionID]Stored
}

// NewStore returns a Store that can be changed.
func NewStore() Store {
	return Store{map[meta.PartitionID]Stored{}, map[meta.ProducerID]map[meta.PartitionID]Stored{}}
}

// Put applies an offset's record. It counts at once, unless it is part of a producer's transaction.
func (s Store) Put(producer meta.ProducerID, partition meta.PartitionID, offset Stored) {
	switch {
	case producer == meta.NoProducer:
		s.committed[partition] = offset
	case s.pending[producer] == nil:
		s.pending[producer] = map[meta.PartitionID]Stored{partition: offset}
	default:
		s.pending[producer][partition] = offset
	}
}

// Remove applies a tombstone. Pending offsets go too: compaction keeps only a key's last record, so a later replay would not find them.
func (s Store) Remove(partition meta.PartitionID) {
	delete(s.committed, partition)
	for producer, pending := range s.pending {
		if delete(pending, partition); len(pending) == 0 {
			delete(s.pending, producer)
		}
	}
}

// EndTransaction applies a marker. Of two commits the one later in the log wins, wherever their markers are, since that is the one that compaction keeps.
func (s Store) EndTransaction(producer meta.ProducerID, commit bool) {
	for partition, pending := range s.pending[producer] {
		if current, exists := s.committed[partition]; commit && (!exists || current.Position < pending.Position) {
			s.committed[partition] = pending
		}
	}
	delete(s.pending, producer)
}

// Get finds a committed offset.
func (s Store) Get(partition meta.PartitionID) (Stored, bool) {
	offset, exists := s.committed[partition]
	return offset, exists
}

// IsEmpty reports whether nothing is committed or pending.
func (s Store) IsEmpty() bool { return len(s.committed)+len(s.pending) == 0 }

// IsPending reports whether an open transaction may replace the partition's offset.
func (s Store) IsPending(partition meta.PartitionID) bool {
	for _, pending := range s.pending {
		if _, exists := pending[partition]; exists {
			return true
		}
	}
	return false
}

// Committed lists the partitions that have a committed offset, in order.
func (s Store) Committed() []meta.PartitionID {
	return slices.SortedFunc(maps.Keys(s.committed), meta.PartitionID.Compare)
}

// Partitions lists those that have an offset, committed or pending, in order.
func (s Store) Partitions() []meta.PartitionID {
	partitions := slices.Collect(maps.Keys(s.committed))
	for _, pending := range s.pending {
		partitions = slices.AppendSeq(partitions, maps.Keys(pending))
	}
	slices.SortFunc(partitions, meta.PartitionID.Compare)
	return slices.Compact(partitions)
}

// LastPosition is where the partition's latest record is in the offsets topic.
func (s Store) LastPosition(partition meta.PartitionID) meta.Offset {
	last := s.committed[partition].Position
	for _, pending := range s.pending {
		last = max(last, pending[partition].Position)
	}
	return last
}
