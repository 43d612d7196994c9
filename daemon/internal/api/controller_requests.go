package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/wire"
)

func (h *Handler) leaderAndISR(ctx context.Context, _ *wire.Caller, request *kmsg.LeaderAndISRRequest) (wire.Reply, error) {
	response, err := h.Roles.LeaderAndISR(ctx, request)
	if err != nil {
		return wire.Reply{}, err
	}
	return wire.Reply{Response: response}, nil
}

func (h *Handler) stopReplica(_ context.Context, _ *wire.Caller, request *kmsg.StopReplicaRequest) *kmsg.StopReplicaResponse {
	return h.Roles.StopReplica(request)
}

func (h *Handler) updateMetadata(ctx context.Context, _ *wire.Caller, request *kmsg.UpdateMetadataRequest) *kmsg.UpdateMetadataResponse {
	return h.Roles.UpdateMetadata(ctx, request)
}
