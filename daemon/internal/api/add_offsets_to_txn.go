package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

const addOffsetsFencedVersion = 2

func (h *Handler) addOffsetsToTxn(ctx context.Context, _ *wire.Caller, request *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	// A producer looks for the group's coordinator, which creates the topic, only after this.
	home := meta.PartitionID{Topic: meta.OffsetsTopic, Index: coordinator.PartitionAmong(h.Settings.Broker().Offsets.Partitions, request.Group)}
	if partition, exists := coordinator.Locate(h.View.Cluster(), meta.OffsetsTopic, request.Group); exists {
		home.Index = partition.Index
	}
	err := h.Transactions.AddPartitions(ctx, request.TransactionalID, producerOf(request.ProducerID, request.ProducerEpoch), []meta.PartitionID{home})
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: fencedCode(err, request.Version >= addOffsetsFencedVersion)}
}
