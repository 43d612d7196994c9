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

// markerSender gets decisions to the leaders of their partitions.
type markerSender struct {
	view      *meta.MetadataCache
	log       *slog.Logger
	dial      func(meta.Broker) link
	isDeleted func(context.Context, meta.PartitionID) (bool, error)

	alive context.Context //nolint:containedctx // the lifetime of the channels
	stop  context.CancelFunc

	mu       sync.Mutex
	channels map[meta.BrokerID]*markerChannel
	running  sync.WaitGroup
}

func newMarkerSender(view *meta.MetadataCache, log *slog.Logger, dial func(meta.Broker) link, isDeleted func(context.Context, meta.PartitionID) (bool, error)) *markerSender {
	s := &markerSender{view: view, log: log, dial: dial, isDeleted: isDeleted, channels: map[meta.BrokerID]*markerChannel{}}
	s.alive, s.stop = context.WithCancel(context.Background())
	return s
}

// close stops the channels, once nothing more is sent.
func (s *markerSender) close() {
	s.stop()
	s.running.Wait()
}

// send returns true once every partition that still exists has replicated its marker, or false if ctx ends first.
func (s *markerSender) send(ctx context.Context, v *decision) bool {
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
func (s *markerSender) attempt(ctx context.Context, v *decision, partitions []meta.PartitionID) (remaining []meta.PartitionID, why error) {
	retry := func(id meta.PartitionID, err error) {
		remaining, why = append(remaining, id), fmt.Errorf("%s: %w", id, err)
	}
	cluster, markers := s.view.Cluster(), map[meta.BrokerID]*pendingMarker{}
	var unknown []meta.PartitionID
	for _, id := range partitions {
		partition, known := cluster.Partition(id)
		switch _, led := cluster.Broker(partition.Leader); {
		case !known:
			unknown = append(unknown, id)
		case !led:
			retry(id, kerr.LeaderNotAvailable)
		default:
			if markers[partition.Leader] == nil {
				markers[partition.Leader] = &pendingMarker{decision: v, abandoned: ctx.Done(), answered: make(chan struct{})}
			}
			markers[partition.Leader].partitions = append(markers[partition.Leader].partitions, id)
		}
	}
	for leader, p := range markers {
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
	for _, p := range markers {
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
func (s *markerSender) isFinal(v *decision, id meta.PartitionID, err error) bool {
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
