package txn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// markerSender gets verdicts to the leaders of their partitions.
type markerSender struct {
	view      *meta.View
	log       *slog.Logger
	dial      func(meta.Broker) link
	isDeleted func(context.Context, meta.PartitionID) (bool, error)

	alive context.Context //nolint:containedctx // the lifetime of the couriers
	stop  context.CancelFunc

	mu       sync.Mutex
	couriers map[meta.BrokerID]*courier
	running  sync.WaitGroup
}

func newMarkerSender(view *meta.View, log *slog.Logger, dial func(meta.Broker) link, isDeleted func(context.Context, meta.PartitionID) (bool, error)) *markerSender {
	s := &markerSender{view: view, log: log, dial: dial, isDeleted: isDeleted, couriers: map[meta.BrokerID]*courier{}}
	s.alive, s.stop = context.WithCancel(context.Background())
	return s
}

// close stops the couriers, once nothing more is sent.
func (s *markerSender) close() {
	s.stop()
	s.running.Wait()
}

// send returns true once every partition that still exists has replicated its marker, or false if ctx ends first.
func (s *markerSender) send(ctx context.Context, v *verdict) bool {
	remaining := v.partitions
	for failures := 0; ctx.Err() == nil; failures++ {
		var why error
		if remaining, why = s.attempt(ctx, v, remaining); len(remaining) == 0 {
			return true
		}
		if ctx.Err() == nil && worthLogging(failures) {
			s.log.Warn("a transaction cannot end until its partitions take their markers", "transactional_id", v.id, "partitions", len(remaining), "error", why)
		}
		retryBackoff.Wait(ctx, failures)
	}
	return false
}

// attempt returns the partitions that must be tried again, and what is wrong with one of them.
func (s *markerSender) attempt(ctx context.Context, v *verdict, partitions []meta.PartitionID) (remaining []meta.PartitionID, why error) {
	retry := func(id meta.PartitionID, err error) {
		remaining, why = append(remaining, id), fmt.Errorf("%s: %w", id, err)
	}
	cluster, parcels := s.view.Cluster(), map[meta.BrokerID]*parcel{}
	var unknown []meta.PartitionID
	for _, id := range partitions {
		partition, known := cluster.Partition(id)
		switch _, led := cluster.Broker(partition.Leader); {
		case !known:
			unknown = append(unknown, id)
		case !led:
			retry(id, kerr.LeaderNotAvailable)
		default:
			if parcels[partition.Leader] == nil {
				parcels[partition.Leader] = &parcel{verdict: v, abandoned: ctx.Done(), answered: make(chan struct{})}
			}
			parcels[partition.Leader].partitions = append(parcels[partition.Leader].partitions, id)
		}
	}
	for leader, p := range parcels {
		s.post(leader, p)
	}
	var unsure error // one failure to ask will do for all
	for _, id := range unknown {
		deleted := false
		if unsure == nil {
			deleted, unsure = s.isDeleted(ctx, id)
		}
		if !deleted {
			retry(id, errors.Join(kerr.UnknownTopicOrPartition, unsure))
		}
	}
	for _, p := range parcels {
		select {
		case <-p.answered:
		case <-ctx.Done():
			return partitions, ctx.Err()
		}
		for _, id := range p.partitions {
			if err := p.outcome(id); !s.isFinal(v, id, err) {
				retry(id, err)
			}
		}
	}
	return sortedSet(remaining), why
}

// isFinal reports whether there is no point in sending a marker again. A coordinator that is
// told it has been replaced carries on until it hears so from the controller, which stops it.
func (s *markerSender) isFinal(v *verdict, id meta.PartitionID, err error) bool {
	switch {
	case errors.Is(err, kerr.InvalidProducerEpoch):
		s.log.Warn("a partition refuses a transaction's marker because it has seen a later epoch of the producer",
			"transactional_id", v.id, "partition", id, "producer", v.producer.ID, "epoch", v.producer.Epoch)
		return true
	case errors.Is(err, kerr.UnsupportedForMessageFormat): // so it cannot hold the transaction's records either
		return true
	}
	return err == nil
}
