package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) offsetForLeaderEpoch(_ context.Context, _ *wire.Caller, request *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	response := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range request.Topics {
		answers := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(topic.Partitions))
		for i, query := range topic.Partitions {
			found := wire.EpochEnd{Epoch: meta.NoLeaderEpoch, End: meta.NoOffset}
			partition, err := h.Replicas.Partition(meta.PartitionID{Topic: topic.Topic, Index: query.Partition})
			if err == nil {
				found, err = partition.EndOfEpoch(meta.LeaderEpoch(query.LeaderEpoch), meta.LeaderEpoch(query.CurrentLeaderEpoch))
			}
			answers[i] = kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: query.Partition, ErrorCode: meta.ErrorCode(err), LeaderEpoch: int32(found.Epoch), EndOffset: int64(found.End),
			}
		}
		response.Topics = append(response.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	return response
}
