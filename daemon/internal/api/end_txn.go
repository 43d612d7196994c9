package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/wire"
)

const endTxnFencedVersion = 2

func (h *Handler) endTxn(ctx context.Context, _ *wire.Caller, request *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	err := h.Transactions.End(ctx, request.TransactionalID, producerOf(request.ProducerID, request.ProducerEpoch), request.Commit)
	response := kmsg.NewPtrEndTxnResponse()
	response.ErrorCode = fencedCode(err, request.Version >= endTxnFencedVersion)
	return response
}
