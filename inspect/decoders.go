package inspect

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/logdir"
)

// Decoder shows keys or values as Kafka 3.9's kafka-dump-log does. The zero Decoder shows nothing.
type Decoder string

// The decoders.
const (
	StringDecoder      Decoder = "string"
	IntegerDecoder     Decoder = "integer"
	LongDecoder        Decoder = "long"
	OffsetsDecoder     Decoder = "offsets"     // for __consumer_offsets
	TransactionDecoder Decoder = "transaction" // for __transaction_state
)

const tombstone = "<DELETE>"

// The first two bytes of a key in __consumer_offsets say what the record is.
const (
	offsetKeyTypeMax = 1
	groupKeyType     = 2
)

func (d Decoder) key(record *logdir.Record) *string {
	if d != OffsetsDecoder && d != TransactionDecoder {
		return d.plain(record.Key)
	}
	var offset kmsg.OffsetCommitKey
	var group kmsg.GroupMetadataKey
	var transaction kmsg.TxnMetadataKey
	switch keyType, known := d.keyType(record); {
	case keyType < 0:
	case !known && d == TransactionDecoder:
		return new(fmt.Sprintf("unknown::version=%d", keyType))
	case !known:
		return new(fmt.Sprintf("Unknown record type %d at offset %d, skipping.", keyType, record.Offset))
	case d == TransactionDecoder:
		if transaction.ReadFrom(record.Key) == nil {
			return new("transaction_metadata::transactionalId=" + transaction.TransactionalID)
		}
	case keyType == groupKeyType:
		if group.ReadFrom(record.Key) == nil {
			return envelope("type", keyType, object{"group", group.Group})
		}
	case offset.ReadFrom(record.Key) == nil:
		return envelope("type", keyType, object{"group", offset.Group, "topic", offset.Topic, "partition", offset.Partition})
	}
	return undecodable(record, "key")
}

// keyType is negative for a key that is too short to have one.
func (d Decoder) keyType(record *logdir.Record) (keyType int16, known bool) {
	if len(record.Key) < 2 {
		return -1, false
	}
	keyType = int16(binary.BigEndian.Uint16(record.Key))
	return keyType, keyType == 0 || d == OffsetsDecoder && keyType > 0 && keyType <= groupKeyType
}

func (d Decoder) value(record *logdir.Record) *string {
	if d != OffsetsDecoder && d != TransactionDecoder {
		return d.plain(record.Value)
	}
	var offset kmsg.OffsetCommitValue
	var group kmsg.GroupMetadataValue
	var transaction kmsg.TxnMetadataValue
	switch keyType, known := d.keyType(record); {
	case !known:
		return nil
	case record.Value == nil:
		return new(tombstone)
	case d == TransactionDecoder:
		if transaction.ReadFrom(record.Value) == nil {
			return new(transactionText(transaction))
		}
	case keyType <= offsetKeyTypeMax:
		if offset.ReadFrom(record.Value) == nil {
			return envelope("version", offset.Version, offsetObject(offset))
		}
	case group.ReadFrom(record.Value) == nil:
		return envelope("version", group.Version, groupObject(group))
	}
	return undecodable(record, "value")
}

func undecodable(record *logdir.Record, part string) *string {
	return new(fmt.Sprintf("Error at offset %d, skipping. The %s is not in this decoder's format.", record.Offset, part))
}

func (d Decoder) plain(data []byte) *string {
	switch {
	case d == "" || data == nil:
		return nil
	case d == StringDecoder:
		return new(strings.ToValidUTF8(string(data), "\uFFFD"))
	case d == IntegerDecoder && len(data) >= 4:
		return new(strconv.Itoa(int(int32(binary.BigEndian.Uint32(data)))))
	case d == LongDecoder && len(data) >= 8:
		return new(strconv.FormatInt(int64(binary.BigEndian.Uint64(data)), 10))
	}
	return new(fmt.Sprintf("<%d bytes that are no %s>", len(data), d))
}

func transactionText(value kmsg.TxnMetadataValue) string {
	var partitions []string
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, fmt.Sprintf("%s-%d", topic.Topic, index))
		}
	}
	return fmt.Sprintf("producerId:%d,producerEpoch:%d,state=%s,partitions=[%s],txnLastUpdateTimestamp=%d,txnTimeoutMs=%d",
		value.ProducerID, value.ProducerEpoch, value.State, strings.Join(partitions, ","), value.LastUpdateTimestamp, value.TimeoutMillis)
}

func offsetObject(value kmsg.OffsetCommitValue) object {
	return object{"offset", value.Offset}.
		with(value.Version >= 3, "leaderEpoch", value.LeaderEpoch).
		with(true, "metadata", value.Metadata, "commitTimestamp", value.CommitTimestamp).
		with(value.Version == 1, "expireTimestamp", value.ExpireTimestamp)
}

func groupObject(value kmsg.GroupMetadataValue) object {
	members := []object{}
	for _, member := range value.Members {
		var subscription, assignment any = member.Subscription, member.Assignment
		if value.ProtocolType == "consumer" {
			subscription, assignment = subscriptionOf(member.Subscription), assignmentOf(member.Assignment)
		}
		members = append(members, object{"memberId", member.MemberID}.
			with(value.Version >= 3, "groupInstanceId", member.InstanceID).
			with(true, "clientId", member.ClientID, "clientHost", member.ClientHost).
			with(value.Version >= 1, "rebalanceTimeout", member.RebalanceTimeoutMillis).
			with(true, "sessionTimeout", member.SessionTimeoutMillis, "subscription", subscription, "assignment", assignment))
	}
	return object{"protocolType", value.ProtocolType, "generation", value.Generation, "protocol", value.Protocol, "leader", value.Leader}.
		with(value.Version >= 2, "currentStateTimestamp", value.CurrentStateTimestamp).
		with(true, "members", members)
}

// subscriptionOf and assignmentOf leave as they are the bytes that are not in the consumers' format.
func subscriptionOf(data []byte) any {
	var value kmsg.ConsumerMemberMetadata
	if value.ReadFrom(data) != nil {
		return data
	}
	owned := []object{}
	for _, topic := range value.OwnedPartitions {
		owned = append(owned, object{"topic", topic.Topic, "partitions", append([]int32{}, topic.Partitions...)})
	}
	return object{"topics", append([]string{}, value.Topics...), "userData", value.UserData}.
		with(value.Version >= 1, "ownedPartitions", owned).
		with(value.Version >= 2, "generationId", value.Generation).
		with(value.Version >= 3, "rackId", value.Rack)
}

func assignmentOf(data []byte) any {
	var value kmsg.ConsumerMemberAssignment
	if value.ReadFrom(data) != nil {
		return data
	}
	assigned := []object{}
	for _, topic := range value.Topics {
		assigned = append(assigned, object{"topic", topic.Topic, "partitions", append([]int32{}, topic.Partitions...)})
	}
	return object{"assignedPartitions", assigned, "userData", value.UserData}
}

// object is a JSON object that keeps its order: a name, a value, a name, and so on.
type object []any

func (o object) with(present bool, fields ...any) object {
	if present {
		return append(o, fields...)
	}
	return o
}

// MarshalJSON leaves <, > and & as they are, as Kafka does.
func (o object) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	separator := "{"
	for field := range slices.Chunk(o, 2) {
		fmt.Fprintf(&text, "%s%q:", separator, field[0])
		if err := encoder.Encode(field[1]); err != nil {
			return nil, err
		}
		text.Truncate(text.Len() - len("\n"))
		separator = ","
	}
	return append(text.Bytes(), '}'), nil
}

func envelope(name string, version int16, data object) *string {
	text, err := object{name, strconv.Itoa(int(version)), "data", data}.MarshalJSON()
	if err != nil {
		return new(err.Error())
	}
	return new(string(text))
}
