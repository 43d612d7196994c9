package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// writeTransactionOrAnyTopic gives an idempotent producer its id if there is anything that it may write to.
func writeTransactionOrAnyTopic(a access, request *kmsg.InitProducerIDRequest) authorization {
	switch {
	case request.TransactionalID != nil:
		return refuseIf(request, a.need(opWrite, aTransaction, *request.TransactionalID))
	case a.Authorizer.AllowsSome(a.client, opWrite, aTopic):
		return authorization{}
	}
	return refuseIf(request, a.needOnCluster(opIdempotentWrite))
}

// writeTransactionAndTopics adds all of the partitions or none. Newer versions are only for brokers.
func writeTransactionAndTopics(a access, request *kmsg.AddPartitionsToTxnRequest) authorization {
	if request.Version >= addPartitionsBrokersVersion {
		return refuseIf(request, a.needOnCluster(opClusterAction))
	}
	if err := a.need(opWrite, aTransaction, request.TransactionalID); err != nil {
		return refuseIf(request, err)
	}
	v := sift(request, &request.Topics, "Topics", func(t *kmsg.AddPartitionsToTxnRequestTopic) error {
		if meta.IsInternalTopic(t.Topic) {
			return kerr.TopicAuthorizationFailed
		}
		return a.need(opWrite, aTopic, t.Topic)
	})
	if v.amend != nil {
		v.refusal = refuseIf(request, kerr.OperationNotAttempted).refusal
	}
	return v
}

func writeTransactionAndReadGroup(a access, request *kmsg.AddOffsetsToTxnRequest) authorization {
	return refuseIf(request, cmp.Or(a.need(opWrite, aTransaction, request.TransactionalID), a.need(opRead, aGroup, request.Group)))
}

func writeTransactionAndReadOffsets(a access, request *kmsg.TxnOffsetCommitRequest) authorization {
	if err := cmp.Or(a.need(opWrite, aTransaction, request.TransactionalID), a.need(opRead, aGroup, request.Group)); err != nil {
		return refuseIf(request, err)
	}
	return sift(request, &request.Topics, "Topics", func(t *kmsg.TxnOffsetCommitRequestTopic) error { return a.need(opRead, aTopic, t.Topic) })
}

func writeTransaction(a access, request *kmsg.EndTxnRequest) authorization {
	return refuseIf(request, a.need(opWrite, aTransaction, request.TransactionalID))
}

// alterOrActOnCluster lets an operator, too, abort a transaction that hangs.
func alterOrActOnCluster(a access, request *kmsg.WriteTxnMarkersRequest) authorization {
	if a.mayOnCluster(opAlter) {
		return authorization{}
	}
	return refuseIf(request, a.needOnCluster(opClusterAction))
}

func describeNamedTransactions(a access, request *kmsg.DescribeTransactionsRequest) authorization {
	v := sift(request, &request.TransactionalIDs, "TransactionStates", func(id *string) error { return a.need(opDescribe, aTransaction, *id) })
	return thenAmend(v, func(response *kmsg.DescribeTransactionsResponse) {
		for i := range response.TransactionStates {
			state := &response.TransactionStates[i]
			state.Topics = slices.DeleteFunc(state.Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
				return !a.may(opDescribe, aTopic, t.Topic)
			})
		}
	})
}

func describeListedTransactions(a access, _ *kmsg.ListTransactionsRequest) authorization {
	return thenAmend(authorization{}, func(response *kmsg.ListTransactionsResponse) {
		response.TransactionStates = slices.DeleteFunc(response.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
			return !a.may(opDescribe, aTransaction, t.TransactionalID)
		})
	})
}
