package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/group"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) heartbeat(ctx context.Context, _ *wire.Caller, request *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	err := h.Groups.Heartbeat(ctx, request.Group, group.Identity{Member: request.MemberID, Instance: request.InstanceID, Generation: request.Generation})
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = nil // no session runs out during a load, and clients do not expect the code here
	}
	return &kmsg.HeartbeatResponse{ErrorCode: meta.ErrorCode(err)}
}
