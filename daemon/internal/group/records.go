package group

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/group/offsets"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// A key's version says what kind of record it is. Later ones belong to the protocols of Kafka 4.
const (
	offsetKeyVersion     = 1 // 0 is the same
	generationKeyVersion = 2
)

// Every inter.broker.protocol.version from 2.3 to 3.9 writes the same versions of the values.
const (
	valueVersion         = 3
	valueWithExpiry      = 1 // the only version of an offset that has room for its own expiry
	valueWithLeaderEpoch = 3
	valueVersionMax      = 4

	// stringBytesMax is the longest string that these versions can hold.
	stringBytesMax = math.MaxInt16
)

type kind int8

const (
	unknownKind kind = iota
	offsetKind
	generationKind
)

func versionOf(data []byte) int16 {
	if len(data) < 2 {
		return -1
	}
	return int16(binary.BigEndian.Uint16(data))
}

func kindOf(key []byte) kind {
	switch versionOf(key) {
	case 0, offsetKeyVersion:
		return offsetKind
	case generationKeyVersion:
		return generationKind
	}
	return unknownKind
}

type decoder interface{ ReadFrom([]byte) error }

// decode leaves value alone if the record is a tombstone.
func decode(r record.Record, key, value decoder) error {
	if err := key.ReadFrom(r.Key); err != nil {
		return fmt.Errorf("the key of record %d is malformed: %w", r.Offset, err)
	}
	if r.Value == nil {
		return nil
	}
	if version := versionOf(r.Value); version < 0 || version > valueVersionMax {
		return fmt.Errorf("record %d has a value of version %d, and only 0 to %d are known", r.Offset, version, valueVersionMax)
	}
	if err := value.ReadFrom(r.Value); err != nil {
		return fmt.Errorf("the value of record %d is malformed: %w", r.Offset, err)
	}
	return nil
}

func decodeOffset(r record.Record) (id string, partition meta.PartitionID, offset *offsets.Stored, err error) {
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if err = decode(r, &key, &value); err == nil && r.Value != nil {
		offset = &offsets.Stored{
			Offset:      Offset{Next: meta.Offset(value.Offset), LeaderEpoch: meta.NoLeaderEpoch, Metadata: value.Metadata},
			CommittedAt: meta.Timestamp(value.CommitTimestamp), ExpiresAt: meta.NoTimestamp, Position: r.Offset,
		}
		if value.Version >= valueWithLeaderEpoch {
			offset.LeaderEpoch = meta.LeaderEpoch(value.LeaderEpoch)
		}
		if value.Version == valueWithExpiry {
			offset.ExpiresAt = meta.Timestamp(value.ExpireTimestamp)
		}
	}
	return key.Group, meta.PartitionID{Topic: key.Topic, Index: key.Partition}, offset, err
}

func offsetTombstone(id string, partition meta.PartitionID) record.Record {
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: id, Topic: partition.Topic, Partition: partition.Index}
	return record.Record{Key: key.AppendTo(nil)}
}

func offsetRecord(id string, partition meta.PartitionID, offset offsets.Stored) record.Record {
	value := kmsg.OffsetCommitValue{
		Version: valueVersion, Offset: int64(offset.Next), LeaderEpoch: int32(offset.LeaderEpoch), Metadata: offset.Metadata,
		CommitTimestamp: int64(offset.CommittedAt), ExpireTimestamp: int64(offset.ExpiresAt),
	}
	if offset.ExpiresAt != meta.NoTimestamp {
		value.Version = valueWithExpiry
	}
	r := offsetTombstone(id, partition)
	r.Value = value.AppendTo(nil)
	return r
}

func decodeGeneration(r record.Record) (id string, stored *kmsg.GroupMetadataValue, err error) {
	var key kmsg.GroupMetadataKey
	if r.Value != nil {
		// The decoded value refers to these bytes.
		r.Value, stored = append([]byte{}, r.Value...), new(kmsg.NewGroupMetadataValue())
	}
	err = decode(r, &key, stored)
	return key.Group, stored, err
}

func generationTombstone(id string) record.Record {
	key := kmsg.GroupMetadataKey{Version: generationKeyVersion, Group: id}
	return record.Record{Key: key.AppendTo(nil)}
}

// generationRecord states the group's generation as having these members and this leader.
func (g *group) generationRecord(leader string, members []*member, assignment func(*member) []byte) record.Record {
	value := kmsg.GroupMetadataValue{
		Version: valueVersion, ProtocolType: g.protocolType, Generation: g.generation, CurrentStateTimestamp: g.host.Now().UnixMilli(),
	}
	if len(members) > 0 {
		value.Protocol, value.Leader = &g.protocol, &leader
	}
	for _, m := range members {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instance, ClientID: m.client.ID, ClientHost: m.client.Host,
			RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()), SessionTimeoutMillis: int32(m.sessionTimeout.Milliseconds()),
			Subscription: m.subscription(g.protocol), Assignment: assignment(m),
		})
	}
	r := generationTombstone(g.id)
	r.Value = value.AppendTo(nil)
	return r
}

// restore makes the stored generation the current one.
func (g *group) restore() {
	g.state, g.protocol, g.leader = stable, text(g.stored.Protocol), text(g.stored.Leader)
	for _, stored := range g.stored.Members {
		m := &member{id: stored.MemberID, instance: stored.InstanceID, assignment: stored.Assignment, synced: true}
		m.memberMetadata = newMemberMetadata(Client{stored.ClientID, stored.ClientHost}, stored.SessionTimeoutMillis, stored.RebalanceTimeoutMillis,
			[]protocol{{Name: g.protocol, Metadata: stored.Subscription}})
		g.add(m)
		g.renewSession(m)
	}
	if len(g.members) > g.settings().Groups.MembersMax {
		g.beginRebalance("it has more members than group.max.size")
	}
}

func text(nullable *string) string {
	if nullable == nil {
		return ""
	}
	return *nullable
}
