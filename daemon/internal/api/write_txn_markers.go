package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/wire"
)

func (h *Handler) writeTxnMarkers(ctx context.Context, _ *wire.Caller, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	return h.Transactions.WriteMarkers(ctx, request)
}
