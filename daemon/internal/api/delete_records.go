package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/wire"
)

// deleteRecords moves every start offset before it waits for any, so that the followers hear of them together.
func (h *Handler) deleteRecords(ctx context.Context, _ *wire.Caller, request *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	deadline := time.Now().Add(millis(request.TimeoutMillis))
	response := kmsg.NewPtrDeleteRecordsResponse()
	var trimmed []*replica.Partition
	var answers []*kmsg.DeleteRecordsResponseTopicPartition
	for _, topic := range request.Topics {
		before, after := offsetsByPartition{}, offsetsByPartition{}
		partitions := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			id := meta.PartitionID{Topic: topic.Topic, Index: asked.Partition}
			earlier := meta.NoOffset
			if log := h.Store.Log(id); log != nil {
				earlier = log.LogStartOffset()
			}
			partition, start, err := h.trim(id, meta.Offset(asked.Offset))
			partitions[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: asked.Partition, LowWatermark: int64(start), ErrorCode: meta.ErrorCode(err)}
			if err == nil {
				before[id], after[id] = earlier, max(earlier, start)
				trimmed, answers = append(trimmed, partition), append(answers, &partitions[i])
			}
		}
		h.recordOffsets(ctx, events.Event{Kind: events.Records, Summary: "deleted the first records of topic " + topic.Topic}, before, after)
		response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: partitions})
	}
	for i, err := range h.Replicas.SyncStartOffsets(trimmed) {
		lowest := meta.NoOffset
		if err == nil {
			lowest, err = trimmed[i].AwaitStart(ctx, meta.Offset(answers[i].LowWatermark), deadline)
		}
		answers[i].LowWatermark, answers[i].ErrorCode = int64(lowest), meta.ErrorCode(err)
	}
	return response
}

func (h *Handler) trim(id meta.PartitionID, before meta.Offset) (*replica.Partition, meta.Offset, error) {
	if meta.IsInternalTopic(id.Topic) {
		return nil, meta.NoOffset, kerr.InvalidTopicException
	}
	partition, err := h.Replicas.Partition(id)
	if err != nil {
		return nil, meta.NoOffset, err
	}
	start, err := partition.DeleteRecords(before)
	return partition, start, err
}
