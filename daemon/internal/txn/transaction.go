package txn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// State is how far a transactional id's latest transaction has got. The values are those in the log.
type State int8

// A transaction is Ongoing from its first partition on. Once a Prepare state is
// committed its outcome is certain, and a Complete state says that every partition knows.
const (
	Empty State = iota
	Ongoing
	PrepareCommit
	PrepareAbort
	CompleteCommit
	CompleteAbort
)

// stateNames ends with two that Kafka has only in memory. A filter may name them.
var stateNames = []string{"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence"}

// ParseState reads the form that String writes.
func ParseState(name string) (State, bool) {
	at := slices.Index(stateNames, name)
	return State(at), at >= 0
}

func (s State) String() string { return stateNames[s] }

func (s State) prepared() bool { return s == PrepareCommit || s == PrepareAbort }

// Producer is one holder of a transactional id.
type Producer struct {
	ID    meta.ProducerID
	Epoch meta.ProducerEpoch
}

// NoProducer is what a producer holds before it is initialised.
var NoProducer = Producer{meta.NoProducer, meta.NoProducerEpoch}

// lastEpoch is never given to a producer, so that every producer can be fenced.
const lastEpoch = math.MaxInt16

// Transaction is all that is stored about a transactional id.
type Transaction struct {
	ID         string
	Producer   Producer
	State      State
	Partitions []meta.PartitionID // sorted, and never modified
	Timeout    time.Duration
	StartedAt  meta.Timestamp // NoTimestamp while Empty
	UpdatedAt  meta.Timestamp
}

func (t *Transaction) includes(id meta.PartitionID) bool {
	_, found := slices.BinarySearchFunc(t.Partitions, id, meta.PartitionID.Compare)
	return found
}

func sortedSet(partitions []meta.PartitionID) []meta.PartitionID {
	slices.SortFunc(partitions, meta.PartitionID.Compare)
	return slices.Compact(partitions)
}

// Topic is some partitions of one topic, as requests and records list them.
type Topic struct {
	Name    string
	Indexes []int32
}

// ByTopic gathers the partitions of each topic.
func ByTopic(partitions []meta.PartitionID) []Topic {
	return meta.Map(meta.GroupBy(partitions, func(id meta.PartitionID) string { return id.Topic }), func(ids []meta.PartitionID) Topic {
		return Topic{ids[0].Topic, meta.Map(ids, func(id meta.PartitionID) int32 { return id.Index })}
	})
}

// Keys and values are written in version 0, which every Kafka reads. Version 1 of a value adds only tags.
const (
	idBytesMax      = math.MaxInt16
	valueVersionMax = 1
)

func encodeKey(id string) []byte { return (&kmsg.TxnMetadataKey{TransactionalID: id}).AppendTo(nil) }

func (t *Transaction) encode() record.Record {
	value := kmsg.TxnMetadataValue{
		ProducerID: int64(t.Producer.ID), ProducerEpoch: int16(t.Producer.Epoch), TimeoutMillis: int32(t.Timeout.Milliseconds()),
		State: kmsg.TransactionState(t.State), LastUpdateTimestamp: int64(t.UpdatedAt), StartTimestamp: int64(t.StartedAt),
	}
	if t.State != Empty { // in any other, Kafka fails to load a null list
		value.Topics = []kmsg.TxnMetadataValueTopic{}
	}
	for _, topic := range ByTopic(t.Partitions) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic.Name, Partitions: topic.Indexes})
	}
	return record.Record{Key: encodeKey(t.ID), Value: value.AppendTo(nil)}
}

// errOtherRecord is a kind of record that a later Kafka wrote, and that earlier ones are meant to pass over.
var errOtherRecord = errors.New("the record is not about a transactional id")

func decodeKey(data []byte) (string, error) {
	if len(data) >= 2 && binary.BigEndian.Uint16(data) != 0 {
		return "", errOtherRecord
	}
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(data); err != nil {
		return "", fmt.Errorf("malformed transactional id: %w", err)
	}
	return key.TransactionalID, nil
}

func decodeValue(id string, data []byte) (Transaction, error) {
	var value kmsg.TxnMetadataValue
	switch err := value.ReadFrom(data); {
	case value.Version < 0 || value.Version > valueVersionMax:
		return Transaction{}, fmt.Errorf("the state of transactional id %q has the unknown version %d", id, value.Version)
	case err != nil:
		return Transaction{}, fmt.Errorf("the state of transactional id %q is malformed: %w", id, err)
	case State(value.State) < Empty || State(value.State) > CompleteAbort:
		return Transaction{}, fmt.Errorf("transactional id %q is in the unknown state %d", id, value.State)
	}
	var partitions []meta.PartitionID
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, meta.PartitionID{Topic: topic.Topic, Index: index})
		}
	}
	return Transaction{
		ID: id, Producer: Producer{meta.ProducerID(value.ProducerID), meta.ProducerEpoch(value.ProducerEpoch)},
		State: State(value.State), Partitions: sortedSet(partitions), Timeout: time.Duration(value.TimeoutMillis) * time.Millisecond,
		StartedAt: meta.Timestamp(value.StartTimestamp), UpdatedAt: meta.Timestamp(value.LastUpdateTimestamp),
	}, nil
}
