package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// Moment is a place in a log: milliseconds since 1970, or one of the constants.
type Moment int64

// The places that are not times, by Kafka's numbers.
const (
	Latest       Moment = -1
	Earliest     Moment = -2
	MaxTimestamp Moment = -3 // the record with the highest timestamp
)

// maxTimestampVersion is the first version of ListOffsets that knows MaxTimestamp.
const maxTimestampVersion = 7

// Offset is a position in a partition.
type Offset struct {
	client.Partition
	Offset int64 `json:"offset"`
}

// Offsets is the result of GetOffsets.
type Offsets struct {
	Partitions []Offset `json:"partitions"`
}

// PartitionRange picks the partitions numbered First to Last, both included, of some topics.
type PartitionRange struct {
	Topics      Selection
	First, Last int32
}

// GetOffsets finds the first offset at or after a moment in each partition that a range picks.
// A partition with no record so late is left out. If some partitions cannot be asked, it
// returns the others along with the error.
func GetOffsets(ctx context.Context, cluster *client.Cluster, ranges []PartitionRange, at Moment) (Offsets, error) {
	var partitions []client.Partition
	for _, picked := range ranges {
		picked.Topics.IfExists = len(ranges) > 1
		layout, err := picked.Topics.resolve(ctx, cluster)
		if err != nil {
			return Offsets{}, err
		}
		partitions = append(partitions, slices.DeleteFunc(partitionsOf(layout.Topics...), func(p client.Partition) bool {
			return p.Index < picked.First || p.Index > picked.Last
		})...)
	}
	if len(partitions) == 0 {
		return Offsets{}, refusal(kerr.UnknownTopicOrPartition, "Could not match any topic-partitions with the specified filters")
	}
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return Offsets{}, err
	}
	defer brokers.Close()
	found, err := brokers.offsetsAt(ctx, partitions, at)
	maps.DeleteFunc(found, func(_ client.Partition, offset int64) bool { return offset < 0 })
	if len(found) == 0 && err != nil {
		return Offsets{}, err
	}
	return Offsets{Partitions: sortedOffsets(found)}, err
}

func partitionsOf(topics ...client.Topic) []client.Partition {
	var partitions []client.Partition
	for _, topic := range topics {
		for _, placement := range topic.Partitions {
			partitions = append(partitions, client.Partition{Topic: topic.Name, Index: placement.Index})
		}
	}
	return partitions
}

func sortedPartitions[T any](byPartition map[client.Partition]T) []client.Partition {
	return slices.SortedFunc(maps.Keys(byPartition), client.Partition.Compare)
}

func sortedOffsets(byPartition map[client.Partition]int64) []Offset {
	offsets := []Offset{}
	for _, partition := range sortedPartitions(byPartition) {
		offsets = append(offsets, Offset{partition, byPartition[partition]})
	}
	return offsets
}

// offsetsAt asks the partitions' leaders. The offset is -1 where no record is so late. The error
// names each partition that is missing from the result.
func (b liveBrokers) offsetsAt(ctx context.Context, partitions []client.Partition, at Moment) (map[client.Partition]int64, error) {
	return askLeaders(ctx, b, partitions, func(led []client.Partition) map[client.Partition]offsetAnswer { return b.listOffsets(ctx, led, at) })
}

type offsetAnswer = partitionAnswer[int64]

func (b liveBrokers) listOffsets(ctx context.Context, partitions []client.Partition, at Moment) map[client.Partition]offsetAnswer {
	answers := map[client.Partition]offsetAnswer{}
	for _, partition := range partitions {
		answers[partition] = offsetAnswer{err: errUnanswered}
	}
	request := offsetsRequest(sortedPartitions(answers), at)
	if len(request.Topics) == 0 {
		return nil
	}
	for _, shard := range b.RequestSharded(ctx, request) {
		if shard.Err == nil && at == MaxTimestamp && shard.Resp.GetVersion() < maxTimestampVersion {
			shard.Err = refusal(kerr.UnsupportedVersion, "broker %d is too old to find the highest timestamp", shard.Meta.NodeID)
		}
		if shard.Err != nil {
			for _, topic := range shard.Req.(*kmsg.ListOffsetsRequest).Topics {
				for _, p := range topic.Partitions {
					answers[client.Partition{Topic: topic.Topic, Index: p.Partition}] = offsetAnswer{err: shard.Err}
				}
			}
			continue
		}
		for _, topic := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range topic.Partitions {
				answers[client.Partition{Topic: topic.Topic, Index: p.Partition}] = offsetAnswer{p.Offset, client.Refusal(p.ErrorCode, nil)}
			}
		}
	}
	return answers
}

func offsetsRequest(partitions []client.Partition, at Moment) *kmsg.ListOffsetsRequest {
	request := kmsg.NewPtrListOffsetsRequest()
	for _, ofTopic := range groupBy(partitions, func(p client.Partition) string { return p.Topic }) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: ofTopic[0].Topic, Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, len(ofTopic))}
		for i, partition := range ofTopic {
			topic.Partitions[i].Default()
			topic.Partitions[i].Partition, topic.Partitions[i].Timestamp = partition.Index, int64(at)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// endsAt asks one leader, once, where some logs end. It leaves out those that the broker refuses.
func endsAt(ctx context.Context, cluster *client.Cluster, leader int32, partitions []client.Partition) (map[client.Partition]int64, error) {
	ends := make(map[client.Partition]int64, len(partitions))
	if len(partitions) == 0 {
		return ends, nil
	}
	response, err := cluster.RequestBroker(ctx, leader, offsetsRequest(partitions, Latest))
	if err != nil {
		return nil, err
	}
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode == 0 {
				ends[client.Partition{Topic: topic.Topic, Index: p.Partition}] = p.Offset
			}
		}
	}
	return ends, nil
}
