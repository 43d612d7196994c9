package api

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

const (
	addPartitionsFencedVersion    = 2
	addPartitionsBrokersVersion   = 4 // from here on the request is a broker's, for any number of transactions
	addPartitionsAbortableVersion = 5
)

func (h *Handler) addPartitionsToTxn(ctx context.Context, _ *wire.Caller, request *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	response := kmsg.NewPtrAddPartitionsToTxnResponse()
	if request.Version >= addPartitionsBrokersVersion {
		for _, asked := range request.Transactions {
			response.Transactions = append(response.Transactions, h.addToTransaction(ctx, asked, request.Version))
		}
		return response
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: request.TransactionalID, ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch}
	for _, topic := range request.Topics {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	for _, topic := range h.addToTransaction(ctx, asked, request.Version).Topics {
		answers := make([]kmsg.AddPartitionsToTxnResponseTopicPartition, len(topic.Partitions))
		for i, answer := range topic.Partitions {
			answers[i] = kmsg.AddPartitionsToTxnResponseTopicPartition(answer)
		}
		response.Topics = append(response.Topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	return response
}

func (h *Handler) addToTransaction(ctx context.Context, asked kmsg.AddPartitionsToTxnRequestTransaction, version int16) kmsg.AddPartitionsToTxnResponseTransaction {
	var partitions []meta.PartitionID
	for _, topic := range asked.Topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, meta.PartitionID{Topic: topic.Topic, Index: index})
		}
	}
	var outcomes []error
	switch producer := producerOf(asked.ProducerID, asked.ProducerEpoch); {
	case asked.VerifyOnly:
		outcomes = h.Transactions.VerifyHere(ctx, asked.TransactionalID, producer, partitions)
	default:
		if outcomes = h.refuseUnknown(partitions); outcomes == nil {
			outcomes = slices.Repeat([]error{h.Transactions.AddPartitions(ctx, asked.TransactionalID, producer, partitions)}, len(partitions))
		}
	}

	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
	for _, topic := range asked.Topics {
		answers := make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(topic.Partitions))
		for i, index := range topic.Partitions {
			err := outcomes[i]
			if errors.Is(err, kerr.TransactionAbortable) && version < addPartitionsAbortableVersion {
				err = kerr.InvalidTxnState
			}
			answers[i].Partition, answers[i].ErrorCode = index, fencedCode(err, version >= addPartitionsFencedVersion)
		}
		outcomes = outcomes[len(answers):]
		answer.Topics = append(answer.Topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic, Partitions: answers})
	}
	return answer
}

// refuseUnknown returns nil if all the partitions exist. Otherwise none is added, and it says why for each.
func (h *Handler) refuseUnknown(partitions []meta.PartitionID) []error {
	cluster, outcomes := h.View.Cluster(), slices.Repeat([]error{kerr.OperationNotAttempted}, len(partitions))
	refused := false
	for i, id := range partitions {
		if _, exists := cluster.Partition(id); !exists {
			outcomes[i], refused = kerr.UnknownTopicOrPartition, true
		}
	}
	if !refused {
		return nil
	}
	return outcomes
}
