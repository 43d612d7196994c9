package wire

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// Tag is a tagged field (KIP-482) that Klamm adds to a message between brokers. Kafka skips
// the tags that it does not know, and these numbers are far above any that it will reach.
// Each holds a list of 64-bit integers. Brokers of different releases must agree, so never renumber them.
type Tag uint32

// The tags in the controller's requests and their answers.
const (
	// TagELR, on a partition in LeaderAndIsr or in the answer to AlterPartition, lists its eligible leader replicas.
	TagELR Tag = 10000
	// TagKeepTruncated, on a partition in LeaderAndIsr, has followers set aside whatever they cut.
	TagKeepTruncated Tag = 10001
	// TagReplicaFault, on a partition in the answer to LeaderAndIsr, holds a meta.ReplicaFault and a leader epoch.
	TagReplicaFault Tag = 10002
	// TagLogReport, on ListOffsets, asks about logs whether or not they are served. On a partition
	// in the answer it holds the high watermark and the two halves of the topic id.
	TagLogReport Tag = 10003
	// TagBrokerStatus, on DescribeLogDirs, asks what is wrong with the broker. In the answer it holds
	// not integers but a meta.BrokerStatus as JSON.
	TagBrokerStatus Tag = 10004
	// TagHiddenTopics, on Metadata, asks how many topics the caller may not describe. The answer is -1 for
	// a caller who may not describe the cluster either.
	TagHiddenTopics Tag = 10005
	// TagBrokerStates, on Metadata, asks which brokers are not active. The answer has each one's id and meta.BrokerState.
	TagBrokerStates Tag = 10006
	// TagLogDir, on a directory in the answer to DescribeLogDirs, holds 1 if it is cordoned, and a number for its volume.
	TagLogDir Tag = 10007
)

// The tags by which compaction keeps replicas in agreement. Each belongs to one partition of a Fetch.
const (
	// TagCopyID, in a request, names the follower's log while it is being filled from empty.
	TagCopyID Tag = 10010
	// TagRemovedBelow, in a response, is the offset below which the leader may lack tombstones and transaction markers.
	TagRemovedBelow Tag = 10011
	// TagStartAfresh, in a response, has no values. It says that the diverging epoch stands for no lost records, and that the follower is to copy the log anew.
	TagStartAfresh Tag = 10012
)

// Set adds the field.
func (t Tag) Set(tags *kmsg.Tags, values ...int64) { tags.Set(uint32(t), t.Encode(values...)) }

// Encode returns the field's contents.
func (Tag) Encode(values ...int64) (data []byte) {
	for _, value := range values {
		data = kbin.AppendInt64(data, value)
	}
	return data
}

// Bytes returns the field's contents, or nil.
func (t Tag) Bytes(tags *kmsg.Tags) (contents []byte) {
	tags.Each(func(tag uint32, data []byte) {
		if tag == uint32(t) {
			contents = data
		}
	})
	return contents
}

// Get reads the field. A Kafka broker or an earlier Klamm sends none.
func (t Tag) Get(tags *kmsg.Tags) (values []int64, found bool) {
	tags.Each(func(tag uint32, data []byte) {
		if tag != uint32(t) {
			return
		}
		found = true
		for reader := (kbin.Reader{Src: data}); len(reader.Src) >= 8; {
			values = append(values, reader.Int64())
		}
	})
	return values, found
}

// GetOr reads a field of one value.
func (t Tag) GetOr(tags *kmsg.Tags, absent int64) int64 {
	if values, _ := t.Get(tags); len(values) > 0 {
		return values[0]
	}
	return absent
}

// AnswerBrokerStates adds the states to the response, if the request asks for them.
func AnswerBrokerStates(request *kmsg.MetadataRequest, response *kmsg.MetadataResponse, states meta.BrokerStates) {
	if _, asked := TagBrokerStates.Get(&request.UnknownTags); asked {
		var values []int64
		for id, state := range states {
			values = append(values, int64(id), int64(state))
		}
		TagBrokerStates.Set(&response.UnknownTags, values...)
	}
}

// BrokerStatesIn is empty in an answer of Kafka's.
func BrokerStatesIn(response *kmsg.MetadataResponse) meta.BrokerStates {
	states := meta.BrokerStates{}
	for values, _ := TagBrokerStates.Get(&response.UnknownTags); len(values) >= 2; values = values[2:] {
		states[meta.BrokerID(values[0])] = meta.BrokerState(values[1])
	}
	return states
}
