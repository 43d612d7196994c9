package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) syncGroup(ctx context.Context, _ *wire.Caller, request *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	response, err := h.Groups.Sync(ctx, request)
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.RebalanceInProgress // clients expect the other code only from JoinGroup, where this one sends them
	}
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: meta.ErrorCode(err)}
	}
	return response
}
