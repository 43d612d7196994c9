package api

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/group"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

const (
	offsetFetchGroupErrorVersion = 2
	offsetFetchBatchVersion      = 8
)

func (h *Handler) offsetFetch(ctx context.Context, _ *wire.Caller, request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	ctx, cancel := h.withRequestTimeout(ctx, 0) // for all its groups together
	defer cancel()
	response := kmsg.NewPtrOffsetFetchResponse()
	if request.Version >= offsetFetchBatchVersion {
		for _, asked := range request.Groups {
			response.Groups = append(response.Groups, h.offsetsOf(ctx, asked, request))
		}
		return response
	}

	asked := kmsg.OffsetFetchRequestGroup{Group: request.Group}
	if request.Topics != nil || request.Version < offsetFetchGroupErrorVersion { // null asks for all, and empty for none
		asked.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, topic := range request.Topics {
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	answer := h.offsetsOf(ctx, asked, request)
	response.ErrorCode = answer.ErrorCode
	for _, topic := range answer.Topics {
		converted := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			converted.Partitions = append(converted.Partitions, kmsg.OffsetFetchResponseTopicPartition(partition))
		}
		response.Topics = append(response.Topics, converted)
	}
	return response
}

func (h *Handler) offsetsOf(ctx context.Context, asked kmsg.OffsetFetchRequestGroup, request *kmsg.OffsetFetchRequest) kmsg.OffsetFetchResponseGroup {
	var partitions []meta.PartitionID
	if asked.Topics != nil {
		partitions = []meta.PartitionID{}
	}
	for _, topic := range asked.Topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, meta.PartitionID{Topic: topic.Topic, Index: index})
		}
	}
	fetched, err := h.Groups.Fetch(ctx, asked.Group, partitions, request.RequireStable)
	if errors.Is(err, kerr.CoordinatorNotAvailable) {
		err = kerr.CoordinatorLoadInProgress // replication is slow, and older Java consumers give up on the other code
	}
	if err != nil && request.Version < offsetFetchGroupErrorVersion {
		for _, partition := range partitions {
			fetched = append(fetched, group.Fetched{Partition: partition, Offset: group.NoOffset})
		}
	}

	answer := kmsg.OffsetFetchResponseGroup{Group: asked.Group, ErrorCode: meta.ErrorCode(err)}
	for i, f := range fetched {
		if i == 0 || fetched[i-1].Partition.Topic != f.Partition.Topic {
			answer.Topics = append(answer.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: f.Partition.Topic})
		}
		topic := &answer.Topics[len(answer.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: f.Partition.Index, Offset: int64(f.Next), LeaderEpoch: int32(f.LeaderEpoch), Metadata: &f.Metadata,
			ErrorCode: meta.ErrorCode(cmp.Or(err, f.Err)),
		})
	}
	return answer
}
