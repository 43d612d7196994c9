package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/txn"
	"klamm/daemon/internal/wire"
)

func (h *Handler) listTransactions(ctx context.Context, _ *wire.Caller, request *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	response := kmsg.NewPtrListTransactionsResponse()
	states, producers := map[txn.State]bool{}, map[meta.ProducerID]bool{}
	for _, name := range request.StateFilters {
		if state, known := txn.ParseState(name); known {
			states[state] = true
		} else {
			response.UnknownStateFilters = append(response.UnknownStateFilters, name)
		}
	}
	for _, id := range request.ProducerIDFilters {
		producers[meta.ProducerID(id)] = true
	}
	anyState, ageMinMillis, now := len(request.StateFilters) == 0, request.DurationFilterMillis, time.Now().UnixMilli()
	found, err := h.Transactions.List(ctx, func(t *txn.Transaction) bool {
		return (anyState || states[t.State]) && (len(producers) == 0 || producers[t.Producer.ID]) &&
			(ageMinMillis < 0 || now-int64(t.StartedAt) > ageMinMillis)
	})
	if response.ErrorCode = meta.ErrorCode(err); err != nil {
		return response
	}
	for _, t := range found {
		response.TransactionStates = append(response.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
			TransactionalID: t.ID, ProducerID: int64(t.Producer.ID), TransactionState: t.State.String(),
		})
	}
	return response
}
