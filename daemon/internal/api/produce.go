package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/wire"
)

const (
	produceBatchesVersion      = 3 // earlier ones carry the record formats before v2
	produceStorageErrorVersion = 4
	produceZstdVersion         = 7
	produceAbortableVersion    = 11
)

// uncommitted is a written batch whose part of the response waits for replication.
type uncommitted struct {
	write  replica.PendingWrite
	answer *kmsg.ProduceResponseTopicPartition
}

func (h *Handler) produce(ctx context.Context, caller *wire.Caller, request *kmsg.ProduceRequest) (wire.Reply, error) {
	if request.Version < produceBatchesVersion {
		h.Log.Warn("refusing records in a format from before Kafka 0.11; upgrade the client, or let it ask for API versions",
			"client", caller.Address, "client_id", caller.ClientID, "produce_version", request.Version)
	}
	response := &kmsg.ProduceResponse{Version: request.Version, Topics: make([]kmsg.ProduceResponseTopic, len(request.Topics))}
	acks, cleared := replica.Acks(request.Acks), h.verifyTransactional(ctx, request)
	var waiting []uncommitted
	var refusal error
	namesLeft := record.NamedMax
	for t, topic := range request.Topics {
		answers := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		response.Topics[t] = kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: answers}
		for p, partition := range topic.Partitions {
			id, answer := meta.PartitionID{Topic: topic.Topic, Index: partition.Partition}, &answers[p]
			answer.Default()
			answer.Partition = id.Index
			write, err := h.append(request, id, partition.Records, cleared[&topic.Partitions[p]])
			if err != nil {
				refusal = fmt.Errorf("%s: %w", id, err)
				refuseBatch(answer, err, request.Version)
				answer.ErrorRecords = recordErrors(err, namesLeft)
				namesLeft -= len(answer.ErrorRecords)
				continue
			}
			answer.BaseOffset, answer.LogStartOffset = int64(write.BaseOffset), int64(write.StartOffset)
			answer.LogAppendTime = int64(write.AppendTime)
			if acks == replica.AcksAll {
				if known, err := write.Committed(); !known || err != nil {
					waiting = append(waiting, uncommitted{write, answer})
				}
			}
		}
	}

	switch {
	case acks == replica.AcksNone:
		return wire.Reply{}, refusal // hanging up is the only way to tell this producer
	case len(waiting) == 0:
		return wire.Reply{Response: response}, nil
	}
	deadline := time.Now().Add(millis(request.TimeoutMillis))
	return wire.Reply{Response: response, Await: func(ctx context.Context) {
		for _, batch := range waiting {
			if err := batch.write.AwaitCommit(ctx, deadline); err != nil {
				refuseBatch(batch.answer, err, response.Version)
			}
		}
	}}, nil
}

func (h *Handler) append(request *kmsg.ProduceRequest, id meta.PartitionID, records []byte, cleared verification) (replica.PendingWrite, error) {
	if err := checkProduce(request, id, records); err != nil {
		return replica.PendingWrite{}, err
	}
	partition, err := h.Replicas.Partition(id)
	if err != nil {
		return replica.PendingWrite{}, err
	}
	if cleared.refusal != nil {
		return replica.PendingWrite{}, cleared.refusal
	}
	write, err := partition.AppendGuarded(records, replica.Acks(request.Acks), cleared.guard)
	if errors.Is(err, kerr.OutOfOrderSequenceNumber) && !h.Roles.AreCurrent() {
		// The batches that seem to be missing may be on a newer leader. A producer takes this error for a loss, and
		// either stops or begins a new epoch, in which its retries are stored twice.
		return write, meta.Refuse(kerr.NotLeaderForPartition, "This broker lacks the producer's earlier batches, and may no longer be the leader.")
	}
	if errors.Is(err, kerr.KafkaStorageError) && !errors.Is(err, storage.ErrDiskFull) { // That is logged once.
		h.Log.Error("cannot write to a log", "partition", id, "error", err)
	}
	return write, err
}

// checkProduce makes the checks that depend on the request. Those that depend on the topic are the partition's.
func checkProduce(request *kmsg.ProduceRequest, id meta.PartitionID, records []byte) error {
	acks := replica.Acks(request.Acks)
	switch {
	case request.Version < produceBatchesVersion:
		return kerr.UnsupportedVersion
	case acks != replica.AcksNone && acks != replica.AcksLeader && acks != replica.AcksAll:
		return meta.Refuse(kerr.InvalidRequiredAcks, "acks is %d; use 0, 1 or all.", acks)
	case meta.IsInternalTopic(id.Topic):
		return meta.Refuse(kerr.InvalidTopicException, "Only brokers may write to the internal topic %s.", id.Topic)
	}
	batch, _, err := record.Next(records)
	switch {
	case err != nil:
		return nil //nolint:nilerr // the partition's check names the fault
	case batch.Codec() == record.Zstd && request.Version < produceZstdVersion:
		return meta.Refuse(kerr.UnsupportedCompressionType, "zstd needs Produce v%d; upgrade the client or choose another codec.", produceZstdVersion)
	case batch.Transactional() && request.TransactionID == nil:
		return meta.Refuse(kerr.TransactionalIDAuthorizationFailed, "The batch is transactional, but the request names no transactional.id.")
	}
	return nil
}

func refuseBatch(answer *kmsg.ProduceResponseTopicPartition, err error, version int16) {
	if errors.Is(err, kerr.KafkaStorageError) && version < produceStorageErrorVersion {
		err = kerr.NotLeaderForPartition
	}
	if errors.Is(err, kerr.TransactionAbortable) && version < produceAbortableVersion {
		err = meta.Refuse(kerr.InvalidTxnState, "%v", err)
	}
	answer.BaseOffset, answer.ErrorCode, answer.ErrorMessage = int64(meta.NoOffset), meta.ErrorCode(err), meta.ErrorMessage(err)
}

// recordErrors names at most countMax of the records for which a batch was refused (KIP-467).
func recordErrors(refusal error, countMax int) (named []kmsg.ProduceResponseTopicPartitionErrorRecord) {
	if rejection, ok := errors.AsType[*record.RejectionError](refusal); ok {
		for _, bad := range rejection.Records[:min(len(rejection.Records), countMax)] {
			named = append(named, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: bad.Index, ErrorMessage: &bad.Reason})
		}
	}
	return named
}
