package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) offsetDelete(ctx context.Context, _ *wire.Caller, request *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	cluster, response := h.View.Cluster(), kmsg.NewPtrOffsetDeleteResponse()
	var partitions []meta.PartitionID
	var codes []*int16
	for _, topic := range request.Topics {
		answers := make([]kmsg.OffsetDeleteResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic, Partitions: answers})
		for p, asked := range topic.Partitions {
			id := meta.PartitionID{Topic: topic.Topic, Index: asked.Partition}
			answers[p].Partition = id.Index
			if _, exists := cluster.Partition(id); exists {
				partitions, codes = append(partitions, id), append(codes, &answers[p].ErrorCode)
			} else {
				answers[p].ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
		}
	}
	deletion, err := h.Groups.DeleteOffsets(ctx, request.Group, partitions)
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: meta.ErrorCode(err)}
	}
	h.recordOffsets(ctx, events.Event{Kind: events.Offsets, Group: request.Group, Summary: "deleted offsets of group " + request.Group}, offsetsOf(deletion.Deleted), nil)
	for i, id := range partitions {
		if deletion.Spared[id] {
			*codes[i] = kerr.GroupSubscribedToTopic.Code
		}
	}
	return response
}
