package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) alterReplicaLogDirs(_ context.Context, _ *wire.Caller, request *kmsg.AlterReplicaLogDirsRequest) *kmsg.AlterReplicaLogDirsResponse {
	response := kmsg.NewPtrAlterReplicaLogDirsResponse()
	for _, dir := range request.Dirs {
		for _, topic := range dir.Topics {
			answers := kmsg.AlterReplicaLogDirsResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				err := h.moveLog(meta.PartitionID{Topic: topic.Topic, Index: index}, dir.Dir)
				answers.Partitions = append(answers.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: meta.ErrorCode(err)})
			}
			response.Topics = append(response.Topics, answers)
		}
	}
	return response
}

func (h *Handler) moveLog(id meta.PartitionID, dir string) error {
	err := h.Store.Move(id, dir)
	if _, exists := h.View.Cluster().Partition(id); !exists && errors.Is(err, kerr.ReplicaNotAvailable) {
		return kerr.UnknownTopicOrPartition
	}
	// The response has no room for the reason.
	if errors.Is(err, kerr.KafkaStorageError) || errors.Is(err, kerr.InvalidTopicException) {
		h.Log.Warn("refused to move a log", "partition", id, "to", dir, "error", err)
	}
	return err
}
