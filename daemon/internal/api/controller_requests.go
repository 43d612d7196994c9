package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/undelete"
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

func (h *Handler) updateMetadata(ctx context.Context, caller *wire.Caller, request *kmsg.UpdateMetadataRequest) *kmsg.UpdateMetadataResponse {
	h.controllerClient.Store(new(h.accessOf(caller).client))
	return h.Roles.UpdateMetadata(ctx, request)
}

func (h *Handler) undeleteLogs(ctx context.Context, _ *wire.Caller, request *wire.DocumentRequest) *wire.DocumentResponse {
	var order undelete.Order
	if err := request.Read(&order); err != nil {
		return request.Answer(nil, err)
	}
	return request.Answer(h.Roles.Undelete(ctx, order))
}

func (h *Handler) probeBroker(ctx context.Context, _ *wire.Caller, request *wire.DocumentRequest) *wire.DocumentResponse {
	return h.Controller.ProbeBroker(ctx, request, h.View.Cluster())
}
