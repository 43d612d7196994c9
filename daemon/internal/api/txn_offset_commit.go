package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/group"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/txn"
	"klamm/daemon/internal/wire"
)

const (
	txnOffsetCommitLoadingVersion   = 2
	txnOffsetCommitAbortableVersion = 4
)

func (h *Handler) txnOffsetCommit(ctx context.Context, _ *wire.Caller, request *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	draft := commitDraft{Commit: group.Commit{
		Group: request.Group, RetentionMillis: -1,
		From: group.Identity{Member: request.MemberID, Instance: request.InstanceID, Generation: request.Generation},
	}}
	response := &kmsg.TxnOffsetCommitResponse{Topics: make([]kmsg.TxnOffsetCommitResponseTopic, len(request.Topics))}
	for t, topic := range request.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		response.Topics[t] = kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, Partitions: answers}
		for p, asked := range topic.Partitions {
			answers[p].Partition = asked.Partition
			h.draftOffset(&draft, &answers[p].ErrorCode, group.Committed{
				Partition: meta.PartitionID{Topic: topic.Topic, Index: asked.Partition},
				Offset:    readOffset(asked.Offset, asked.LeaderEpoch, asked.Metadata), Time: meta.NoTimestamp,
			})
		}
	}
	if len(draft.Offsets) == 0 {
		return response
	}

	var err error
	if draft.Transaction, err = h.offsetsTransaction(ctx, request); err == nil {
		err = h.Groups.Commit(ctx, draft.Commit)
	}
	switch {
	case errors.Is(err, kerr.ProducerFenced):
		err = kerr.InvalidProducerEpoch
	case errors.Is(err, kerr.TransactionAbortable) && request.Version < txnOffsetCommitAbortableVersion:
		err = kerr.InvalidTxnState
	case errors.Is(err, kerr.CoordinatorLoadInProgress) && request.Version < txnOffsetCommitLoadingVersion:
		err = kerr.CoordinatorNotAvailable
	}
	draft.answer(err)
	return response
}

// offsetsTransaction makes sure that a marker will follow the offsets, which would otherwise stay pending for ever.
func (h *Handler) offsetsTransaction(ctx context.Context, request *kmsg.TxnOffsetCommitRequest) (*coordinator.Transaction, error) {
	producer := txn.Producer{ID: meta.ProducerID(request.ProducerID), Epoch: meta.ProducerEpoch(request.ProducerEpoch)}
	if producer.ID < 0 || producer.Epoch < 0 {
		return nil, kerr.InvalidProducerIDMapping
	}
	transaction := &coordinator.Transaction{Producer: producer.ID, Epoch: producer.Epoch}
	if !h.Settings.Broker().Transactions.VerifyPartitions {
		return transaction, nil
	}
	id := meta.PartitionID{Topic: meta.OffsetsTopic, Index: h.Groups.AwaitPartitionOf(ctx, request.Group)}
	guard, err := h.guardWrite(id, producer, producer)
	if err != nil {
		return nil, kerr.NotCoordinator
	}
	if transaction.Guard = &guard; !guard.Open {
		err = h.Transactions.Verify(ctx, request.TransactionalID, producer, []meta.PartitionID{id})[0]
	}
	if txn.IsUndecided(err) {
		err = kerr.CoordinatorLoadInProgress
	}
	return transaction, err
}
