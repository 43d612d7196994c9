package txn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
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

const (
	markersVersionMax = 1
	// partitionsPerRequest is where a channel stops adding markers to a request.
	partitionsPerRequest = 5000
	channelIdleMax       = time.Minute
)

var errUnanswered = errors.New("the response leaves the partition out")

// link is a connection to a broker.
type link interface {
	RequestUpTo(ctx context.Context, request kmsg.Request, versionMax int16) (kmsg.Response, error)
	Close()
}

// pendingMarker is one attempt at the markers of one transaction on one broker.
type pendingMarker struct {
	decision   *decision
	partitions []meta.PartitionID
	abandoned  <-chan struct{}

	answered chan struct{} // closed once the rest is set
	failure  error
	codes    map[meta.PartitionID]int16
}

func (p *pendingMarker) outcome(id meta.PartitionID) error {
	code, found := p.codes[id]
	switch {
	case p.failure != nil:
		return p.failure
	case !found:
		return errUnanswered
	}
	return kerr.ErrorForCode(code)
}

func (p *pendingMarker) isAbandoned() bool {
	select {
	case <-p.abandoned:
		return true
	default:
		return false
	}
}

// markerChannel takes markers to one broker, in each request all that gathered during the last.
type markerChannel struct {
	broker meta.Broker
	link   link
	wake   chan struct{}
	queue  []*pendingMarker // at most one for each transaction that is ending; guarded by markerSender.mu
}

func (s *markerSender) post(leader meta.BrokerID, p *pendingMarker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.channels[leader]
	if c == nil {
		c = &markerChannel{broker: meta.Broker{ID: leader}, wake: make(chan struct{}, 1)}
		s.channels[leader] = c
		s.running.Go(func() { s.runChannel(s.alive, c) })
	}
	c.queue = append(c.queue, p)
	routine.Signal(c.wake)
}

func (s *markerSender) runChannel(ctx context.Context, c *markerChannel) {
	defer c.hangUp()
	for ctx.Err() == nil {
		if load := s.load(c); len(load) > 0 {
			s.carry(ctx, c, load)
			continue
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
		case <-time.After(channelIdleMax):
			if s.retire(c) {
				return
			}
		}
	}
}

func (s *markerSender) retire(c *markerChannel) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(c.queue) == 0 {
		delete(s.channels, c.broker.ID)
	}
	return len(c.queue) == 0
}

// load takes the markers for the next request. A response tells them apart only by producer.
func (s *markerSender) load(c *markerChannel) map[meta.ProducerID]*pendingMarker {
	s.mu.Lock()
	defer s.mu.Unlock()
	load, partitions := map[meta.ProducerID]*pendingMarker{}, 0
	var later []*pendingMarker
	for _, p := range c.queue {
		switch producer := p.decision.producer.ID; {
		case p.isAbandoned():
		case load[producer] != nil || partitions >= partitionsPerRequest:
			later = append(later, p)
		default:
			load[producer], p.codes = p, map[meta.PartitionID]int16{}
			partitions += len(p.partitions)
		}
	}
	c.queue = later
	return load
}

func (s *markerSender) carry(ctx context.Context, c *markerChannel, load map[meta.ProducerID]*pendingMarker) {
	request := kmsg.NewPtrWriteTxnMarkersRequest()
	for producer, p := range load {
		marker := kmsg.WriteTxnMarkersRequestMarker{ProducerID: int64(producer), ProducerEpoch: int16(p.decision.producer.Epoch)}
		marker.Committed, marker.CoordinatorEpoch = p.decision.marker.Commit, p.decision.marker.CoordinatorEpoch
		for _, topic := range ByTopic(p.partitions) {
			marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic.Name, Partitions: topic.Indexes})
		}
		request.Markers = append(request.Markers, marker)
	}
	var answers []kmsg.WriteTxnMarkersResponseMarker
	err := routine.Contain(func() (err error) {
		answers, err = s.exchange(ctx, c, request)
		return err
	})
	for _, answer := range answers {
		if p := load[meta.ProducerID(answer.ProducerID)]; p != nil {
			for _, topic := range answer.Topics {
				for _, partition := range topic.Partitions {
					p.codes[meta.PartitionID{Topic: topic.Topic, Index: partition.Partition}] = partition.ErrorCode
				}
			}
		}
	}
	for _, p := range load {
		p.failure = err
		close(p.answered)
	}
}

func (s *markerSender) exchange(ctx context.Context, c *markerChannel, request *kmsg.WriteTxnMarkersRequest) ([]kmsg.WriteTxnMarkersResponseMarker, error) {
	broker, alive := s.view.Cluster().Broker(c.broker.ID)
	if !alive {
		return nil, kerr.BrokerNotAvailable
	}
	if c.link == nil || !c.broker.SameAddresses(broker) {
		c.hangUp()
		c.broker, c.link = broker, s.dial(broker)
	}
	ctx, done := whileAlive(ctx, s.view, broker)
	defer done()
	response, err := c.link.RequestUpTo(ctx, request, markersVersionMax)
	if err != nil {
		return nil, err
	}
	return response.(*kmsg.WriteTxnMarkersResponse).Markers, nil
}

func (c *markerChannel) hangUp() {
	if c.link != nil {
		c.link.Close()
	}
}

// whileAlive returns a context that ends when the broker leaves the cluster, so that nobody waits for a hung one.
func whileAlive(ctx context.Context, view *meta.MetadataCache, broker meta.Broker) (_ context.Context, done func()) {
	return view.Until(ctx, func(cluster *meta.Cluster) bool {
		current, alive := cluster.Broker(broker.ID)
		return !alive || !current.SameAddresses(broker)
	})
}
