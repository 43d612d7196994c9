package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/txn"
)

// verification is the conditions on which a batch may be written. The zero value sets none.
type verification struct {
	guard   *replica.VerificationGuard
	refusal error
}

// verifications belong to the batches of a Produce.
type verifications map[*kmsg.ProduceRequestTopicPartition]verification

// verifyTransactional asks the coordinator, once, about every batch that would open a transaction in its partition.
// The connection reads nothing meanwhile, so the producer's next request cannot overtake this one.
func (h *Handler) verifyTransactional(ctx context.Context, request *kmsg.ProduceRequest) verifications {
	if request.TransactionID == nil || !h.Settings.Broker().Transactions.VerifyPartitions {
		return nil
	}
	cleared, producer := verifications{}, txn.NoProducer
	var writes []txn.Write
	var asking []*kmsg.ProduceRequestTopicPartition
	for _, topic := range request.Topics {
		for i := range topic.Partitions {
			sent := &topic.Partitions[i]
			batch, _, err := record.Next(sent.Records)
			if err != nil || !batch.Transactional() || batch.ProducerID() < 0 {
				continue // it needs no verification, or is refused for what it is
			}
			id, author := meta.PartitionID{Topic: topic.Topic, Index: sent.Partition}, txn.Producer{ID: batch.ProducerID(), Epoch: batch.ProducerEpoch()}
			if producer == txn.NoProducer {
				producer = author
			}
			guard, err := h.guardWrite(id, author, producer)
			cleared[sent] = verification{&guard, err}
			if err == nil && !guard.Open {
				writes, asking = append(writes, txn.Write{Partition: id, Sequence: batch.BaseSequence(), Ordered: guard.Known}), append(asking, sent)
			}
		}
	}
	if len(writes) > 0 {
		for i, refusal := range h.Transactions.VerifyWrites(ctx, *request.TransactionID, producer, writes) {
			cleared[asking[i]] = verification{cleared[asking[i]].guard, refusal}
		}
	}
	return cleared
}

func (h *Handler) guardWrite(id meta.PartitionID, author, firstAuthor txn.Producer) (replica.VerificationGuard, error) {
	if author != firstAuthor {
		return replica.VerificationGuard{}, meta.Refuse(kerr.InvalidProducerIDMapping, "The request's transactional batches differ in producer id or epoch; send them separately.")
	}
	partition, err := h.Replicas.Partition(id)
	if err != nil {
		return replica.VerificationGuard{}, err
	}
	return partition.Guard(author.ID, author.Epoch)
}
