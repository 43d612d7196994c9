package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) describeProducers(_ context.Context, _ *wire.Caller, request *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	response := kmsg.NewPtrDescribeProducersResponse()
	for _, topic := range request.Topics {
		answers := make([]kmsg.DescribeProducersResponseTopicPartition, len(topic.Partitions))
		for i, index := range topic.Partitions {
			producers, err := h.activeProducers(meta.PartitionID{Topic: topic.Topic, Index: index})
			answers[i] = kmsg.DescribeProducersResponseTopicPartition{
				Partition: index, ErrorCode: meta.ErrorCode(err), ErrorMessage: meta.ErrorMessage(err), ActiveProducers: producers,
			}
		}
		response.Topics = append(response.Topics, kmsg.DescribeProducersResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	return response
}

func (h *Handler) activeProducers(id meta.PartitionID) (described []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, err error) {
	partition, err := h.Replicas.Partition(id)
	if err != nil {
		return nil, err
	}
	producers, err := partition.ActiveProducers()
	for _, p := range producers {
		described = append(described, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: int64(p.ID), ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: int64(p.LastTimestamp),
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: int64(p.TransactionStart),
		})
	}
	return described, err
}
