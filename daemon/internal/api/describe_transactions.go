package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/txn"
	"klamm/daemon/internal/wire"
)

func (h *Handler) describeTransactions(ctx context.Context, _ *wire.Caller, request *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	response := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range request.TransactionalIDs {
		t, err := h.Transactions.Describe(ctx, id)
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: meta.ErrorCode(err)}
		if err == nil {
			answer.State, answer.TimeoutMillis, answer.StartTimestamp = t.State.String(), int32(t.Timeout.Milliseconds()), int64(t.StartedAt)
			answer.ProducerID, answer.ProducerEpoch = int64(t.Producer.ID), int16(t.Producer.Epoch)
			for _, topic := range txn.ByTopic(t.Partitions) {
				answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic.Name, Partitions: topic.Indexes})
			}
		}
		response.TransactionStates = append(response.TransactionStates, answer)
	}
	return response
}
