// Package meta is the vocabulary that the rest of the broker shares: typed ids, the state of a partition, the
// MetadataCache and Kafka's error codes.
//
// A value's slices are shared once it has been passed on, and are never modified. Nothing here does I/O or takes a
// lock.
package meta

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"
)

type (
	// BrokerID names a broker for as long as its disk lives.
	BrokerID int32
	// BrokerEpoch names one registration of a broker: the zxid that created its znode.
	BrokerEpoch int64
	// ControllerEpoch names one controller's term.
	ControllerEpoch int32
	// LeaderEpoch rises whenever the controller changes a partition's leader or replicas.
	LeaderEpoch int32
	// PartitionEpoch is the version of a partition's state znode. It rises on every change.
	PartitionEpoch int32
	// Offset is a record's place in its partition.
	Offset int64
	// Timestamp counts milliseconds since 1970, as records do.
	Timestamp int64
	// ProducerID names an idempotent producer.
	ProducerID int64
	// ProducerEpoch fences earlier holders of a ProducerID.
	ProducerEpoch int16
)

// Kafka writes -1 wherever a value is absent.
const (
	NoBroker      BrokerID    = -1
	NoBrokerEpoch BrokerEpoch = -1
	NoLeaderEpoch LeaderEpoch = -1
	NoOffset      Offset      = -1
	NoTimestamp   Timestamp   = -1
	NoProducer    ProducerID  = -1
)

// EpochOfDeletion is the leader epoch in a StopReplica for a deleted topic. It overrides every other.
const EpochOfDeletion LeaderEpoch = -2

// BrokerIDs converts ids as they come off the wire.
func BrokerIDs(ids []int32) []BrokerID { return ConvertIDs[BrokerID](ids) }

// Int32s converts ids for the wire. The result is never nil, which would encode as null.
func Int32s(ids []BrokerID) []int32 { return ConvertIDs[int32](ids) }

// ConvertIDs converts ids to or from the integers of a tagged field.
func ConvertIDs[To, From ~int32 | ~int64](ids []From) []To {
	return Map(ids, func(id From) To { return To(id) })
}

// TopicID tells a topic from an earlier one of the same name. Zero means unknown.
type TopicID [16]byte

// NewTopicID returns a random id whose text does not look like a flag.
func NewTopicID() TopicID { return DeriveTopicID(rand.Text()) }

// DeriveTopicID is NewTopicID, but gives the same id for the same seed.
func DeriveTopicID(seed string) TopicID {
	for digest := sha256.Sum256([]byte(seed)); ; digest = sha256.Sum256(digest[:]) {
		if id := TopicID(digest[:len(TopicID{})]); !strings.HasPrefix(id.String(), "-") {
			return id
		}
	}
}

// ParseTopicID reads the form that String writes.
func ParseTopicID(text string) (TopicID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(TopicID{}) {
		return TopicID{}, fmt.Errorf("%q is not a topic id: expected 22 characters of URL-safe base64", text)
	}
	return TopicID(raw), nil
}

// Halves splits the id into two integers, as Kafka's Uuid does.
func (id TopicID) Halves() (high, low int64) {
	return int64(binary.BigEndian.Uint64(id[:8])), int64(binary.BigEndian.Uint64(id[8:]))
}

// TopicIDOf undoes Halves.
func TopicIDOf(high, low int64) TopicID {
	return TopicID(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(high)), uint64(low)))
}

// IsZero reports whether the id is unknown.
func (id TopicID) IsZero() bool { return id == TopicID{} }

// Conflicts reports whether both ids are known and differ.
func (id TopicID) Conflicts(other TopicID) bool {
	return id != other && !id.IsZero() && !other.IsZero()
}

func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// PartitionID names one partition of a topic.
type PartitionID struct {
	Topic string
	Index int32
}

// ParsePartitionID reads the form that String writes, which is also the name of the partition's folder.
func ParsePartitionID(text string) (PartitionID, bool) {
	dash := strings.LastIndexByte(text, '-')
	if dash <= 0 {
		return PartitionID{}, false
	}
	index, err := strconv.ParseUint(text[dash+1:], 10, 31)
	if err != nil {
		return PartitionID{}, false
	}
	// A topic's partitions share its name, which makes tables of very many smaller and faster to search.
	return PartitionID{Topic: unique.Make(text[:dash]).Value(), Index: int32(index)}, true
}

// Compare orders partitions by topic, then index.
func (p PartitionID) Compare(other PartitionID) int {
	return cmp.Or(strings.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

func (p PartitionID) String() string { return p.Topic + "-" + strconv.Itoa(int(p.Index)) }

// GroupBy keeps the order of the items, and of the keys' first appearances.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	places := map[K]int{}
	for len(items) > 0 {
		// Most lists are grouped already, so whole runs are copied.
		k, run := key(items[0]), 1
		for run < len(items) && key(items[run]) == k {
			run++
		}
		place, seen := places[k]
		if !seen {
			place = len(groups)
			places[k], groups = place, append(groups, nil)
		}
		groups[place], items = append(groups[place], items[:run]...), items[run:]
	}
	return groups
}

// ByTopic lists the partitions in order, one slice for each topic, as requests and responses name them.
func ByTopic[V any](partitions map[PartitionID]V) [][]PartitionID {
	return GroupBy(slices.SortedFunc(maps.Keys(partitions), PartitionID.Compare), func(id PartitionID) string { return id.Topic })
}

// Map converts each item. The result is never nil, which would encode as null.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
