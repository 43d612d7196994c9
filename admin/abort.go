package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// AbortOptions name an open transaction in a partition. Set either StartOffset or Marker.
type AbortOptions struct {
	StartOffset *int64
	// Marker names it by its producer. This marker is written even if the coordinators cannot be asked, as on Kafka 2.8.
	Marker *AbortMarker
	DryRun bool
}

// AbortMarker is what a marker says of who ends a transaction.
type AbortMarker struct {
	ProducerID       int64
	ProducerEpoch    int16
	CoordinatorEpoch int32
}

// TransactionAbort is the result of AbortTransaction.
type TransactionAbort struct {
	Producer // as it was before
	// Fenced is the transactional id whose producer was fenced, or empty if a marker was written to this partition alone.
	Fenced     string             `json:"fenced,omitempty"`
	Partitions []client.Partition `json:"partitions"` // in which it is aborted
	DryRun     bool               `json:"dry_run"`
	Warnings   []string           `json:"warnings,omitempty"`
}

// AbortTransaction aborts an open transaction, so that read_committed consumers go on.
//
// One that hangs gets a marker. One that its coordinator still has is aborted there, in all its partitions, by fencing
// its producer: after a marker in one partition alone, that producer could still commit in the others.
func AbortTransaction(ctx context.Context, cluster *client.Cluster, partition client.Partition, options AbortOptions) (TransactionAbort, error) {
	if (options.StartOffset == nil) == (options.Marker == nil) {
		return TransactionAbort{}, errors.New("name the transaction either by its start offset or by its producer, and not by both")
	}
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return TransactionAbort{}, err
	}
	defer brokers.Close()
	abort, end, err := brokers.planAbort(ctx, partition, options)
	if err != nil {
		return TransactionAbort{}, err
	}
	// Asking the coordinators took time, in which it may have ended and the producer's next one begun.
	producers, err := brokers.producersOf(ctx, []client.Partition{partition}, nil)
	if err == nil && !slices.ContainsFunc(producers, abort.isInSameTransaction) {
		err = abort.endedByItself()
	}
	if err == nil && !options.DryRun {
		err = end()
	}
	if err != nil {
		return TransactionAbort{}, err
	}
	for _, other := range producers {
		if other.TransactionStart != nil && *other.TransactionStart < *abort.TransactionStart {
			abort.Warnings = append(abort.Warnings, fmt.Sprintf("the transaction of producer %d at offset %d holds back readers of %s too",
				other.ID, *other.TransactionStart, partition))
		}
	}
	return abort, nil
}

// planAbort returns what would be aborted, and the step that does it.
func (b liveBrokers) planAbort(ctx context.Context, partition client.Partition, options AbortOptions) (abort TransactionAbort, end func() error, err error) {
	abort = TransactionAbort{Partitions: []client.Partition{partition}, DryRun: options.DryRun}
	if abort.Producer, err = b.findOpen(ctx, partition, options); err != nil {
		return abort, nil, err
	}
	marker := AbortMarker{abort.ID, abort.Epoch, abort.CoordinatorEpoch}
	known, err := b.transactionsOf(ctx, []int64{abort.ID})
	if options.Marker != nil {
		marker = *options.Marker
	} else if err != nil {
		return abort, nil, fmt.Errorf("nothing was aborted, since its producer may still commit: %w\nIf you know that it cannot, give these in place of --start-offset: "+
			"--producer-id %d --producer-epoch %d --coordinator-epoch %d", err, marker.ProducerID, marker.ProducerEpoch, marker.CoordinatorEpoch)
	}
	if err != nil {
		abort.Warnings = append(abort.Warnings, "if its producer still commits, the transaction will stand in its other partitions; that could not be ruled out: "+err.Error())
	}
	switch transaction := known[abort.ID]; {
	case !slices.Contains(transaction.Partitions, partition):
		return abort, func() error { return b.writeAbortMarker(ctx, partition, marker) }, nil
	case transaction.State != "Ongoing":
		return abort, nil, refusal(kerr.InvalidTxnState, "transactional.id %q is in %s, so its outcome is decided and only its marker is late; klamm health "+
			"says whether %s takes writes, and the log of broker %d why the marker waits", transaction.ID, transaction.State, partition, transaction.Coordinator)
	default:
		abort.Fenced, abort.Partitions = transaction.ID, transaction.Partitions
		return abort, func() error { return b.fence(ctx, transaction, abort.Producer) }, nil
	}
}

func (b liveBrokers) findOpen(ctx context.Context, partition client.Partition, options AbortOptions) (Producer, error) {
	producers, err := b.producersOf(ctx, []client.Partition{partition}, nil)
	if err != nil {
		return Producer{}, err
	}
	var starts []int64
	for _, p := range producers {
		switch {
		case p.TransactionStart == nil:
		case options.Marker == nil && *p.TransactionStart == *options.StartOffset,
			options.Marker != nil && p.ID == options.Marker.ProducerID && p.Epoch == options.Marker.ProducerEpoch:
			return p, nil
		default:
			starts = append(starts, *p.TransactionStart)
		}
	}
	if slices.Sort(starts); len(starts) == 0 {
		return Producer{}, refusal(kerr.InvalidTxnState, "%s has no open transaction", partition)
	}
	return Producer{}, refusal(kerr.InvalidTxnState, "%s has no such transaction; the open ones start at %v, and kafka-transactions describe-producers shows them", partition, starts)
}

func (b liveBrokers) writeAbortMarker(ctx context.Context, partition client.Partition, marker AbortMarker) error {
	request := kmsg.NewPtrWriteTxnMarkersRequest()
	request.Markers = []kmsg.WriteTxnMarkersRequestMarker{{
		// A producer that has had no marker shows -1, which no coordinator writes. No coordinator's epoch is below 0.
		ProducerID: marker.ProducerID, ProducerEpoch: marker.ProducerEpoch, CoordinatorEpoch: max(marker.CoordinatorEpoch, 0),
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: partition.Topic, Partitions: []int32{partition.Index}}},
	}}
	response, err := request.RequestWith(ctx, b.Client)
	if err == nil {
		err = errUnanswered
		for _, answer := range response.Markers {
			for _, topic := range answer.Topics {
				for _, written := range topic.Partitions {
					err = client.Refusal(written.ErrorCode, nil)
				}
			}
		}
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return refusal(kerr.ClusterAuthorizationFailed, "this client may not write markers; allow it Alter on the cluster")
	default:
		return fmt.Errorf("the marker for %s was not acknowledged: %w", partition, err)
	}
}

// fence takes the transactional id, as a restarted producer would, and waits for the marker in the producer's partition.
func (b liveBrokers) fence(ctx context.Context, transaction Transaction, open Producer) error {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &transaction.ID, transaction.TimeoutMillis
	response, err := request.RequestWith(ctx, b.Client)
	if err == nil && response.ErrorCode != kerr.ConcurrentTransactions.Code { // which means that markers are on their way
		err = client.Refusal(response.ErrorCode, nil)
	}
	if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		err = refusal(kerr.TransactionalIDAuthorizationFailed, "allow this client Write on that id, or restart the producer")
	}
	if err != nil {
		return fmt.Errorf("cannot fence the producer of transactional.id %q: %w", transaction.ID, err)
	}
	err = client.Poll(ctx, func() (bool, error) {
		producers, err := b.producersOf(ctx, []client.Partition{open.Partition}, nil)
		if err != nil || slices.ContainsFunc(producers, open.isInSameTransaction) {
			return false, err
		}
		// Only the markers of a fencing have a higher epoch.
		if slices.ContainsFunc(producers, func(p Producer) bool { return p.ID == open.ID && p.Epoch == open.Epoch }) {
			return false, open.endedByItself()
		}
		return true, nil
	})
	if errors.Is(err, client.ErrPending) {
		return fmt.Errorf("the coordinator was told to abort, but %s has no marker yet; klamm health says whether it takes writes: %w", open.Partition, err)
	}
	return err
}

func (p Producer) endedByItself() error {
	return refusal(kerr.InvalidTxnState, "the transaction at offset %d of %s ended by itself meanwhile, and may be committed", *p.TransactionStart, p.Partition)
}
