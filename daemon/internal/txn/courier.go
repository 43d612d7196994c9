package txn

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
)

const (
	markersVersionMax = 1
	// partitionsPerRequest is where a courier stops adding parcels to a request.
	partitionsPerRequest = 5000
	courierIdleMax       = time.Minute
)

var errUnanswered = errors.New("the response leaves the partition out")

// link is a connection to a broker.
type link interface {
	RequestUpTo(ctx context.Context, request kmsg.Request, versionMax int16) (kmsg.Response, error)
	Close()
}

// parcel is one attempt at the markers of one transaction on one broker.
type parcel struct {
	verdict    *verdict
	partitions []meta.PartitionID
	abandoned  <-chan struct{}

	answered chan struct{} // closed once the rest is set
	failure  error
	codes    map[meta.PartitionID]int16
}

func (p *parcel) outcome(id meta.PartitionID) error {
	code, found := p.codes[id]
	switch {
	case p.failure != nil:
		return p.failure
	case !found:
		return errUnanswered
	}
	return kerr.ErrorForCode(code)
}

func (p *parcel) isAbandoned() bool {
	select {
	case <-p.abandoned:
		return true
	default:
		return false
	}
}

// courier takes parcels to one broker, in each request all that gathered during the last.
type courier struct {
	broker meta.Broker
	link   link
	wake   chan struct{}
	queue  []*parcel // at most one for each transaction that is ending; guarded by markerSender.mu
}

func (s *markerSender) post(leader meta.BrokerID, p *parcel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.couriers[leader]
	if c == nil {
		c = &courier{broker: meta.Broker{ID: leader}, wake: make(chan struct{}, 1)}
		s.couriers[leader] = c
		s.running.Go(func() { s.runCourier(s.alive, c) })
	}
	c.queue = append(c.queue, p)
	routine.Signal(c.wake)
}

func (s *markerSender) runCourier(ctx context.Context, c *courier) {
	defer c.hangUp()
	for ctx.Err() == nil {
		if load := s.load(c); len(load) > 0 {
			s.carry(ctx, c, load)
			continue
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
		case <-time.After(courierIdleMax):
			if s.retire(c) {
				return
			}
		}
	}
}

func (s *markerSender) retire(c *courier) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(c.queue) == 0 {
		delete(s.couriers, c.broker.ID)
	}
	return len(c.queue) == 0
}

// load takes the parcels for the next request. A response tells them apart only by producer.
func (s *markerSender) load(c *courier) map[meta.ProducerID]*parcel {
	s.mu.Lock()
	defer s.mu.Unlock()
	load, partitions := map[meta.ProducerID]*parcel{}, 0
	var later []*parcel
	for _, p := range c.queue {
		switch producer := p.verdict.producer.ID; {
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

func (s *markerSender) carry(ctx context.Context, c *courier, load map[meta.ProducerID]*parcel) {
	request := kmsg.NewPtrWriteTxnMarkersRequest()
	for producer, p := range load {
		marker := kmsg.NewWriteTxnMarkersRequestMarker()
		marker.ProducerID, marker.ProducerEpoch = int64(producer), int16(p.verdict.producer.Epoch)
		marker.Committed, marker.CoordinatorEpoch = p.verdict.marker.Commit, p.verdict.marker.CoordinatorEpoch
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

func (s *markerSender) exchange(ctx context.Context, c *courier, request *kmsg.WriteTxnMarkersRequest) ([]kmsg.WriteTxnMarkersResponseMarker, error) {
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

func (c *courier) hangUp() {
	if c.link != nil {
		c.link.Close()
	}
}

// whileAlive returns a context that ends when the broker leaves the cluster, so that nobody waits for a hung one.
func whileAlive(ctx context.Context, view *meta.View, broker meta.Broker) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		view.Await(ctx, func(cluster *meta.Cluster) bool {
			current, alive := cluster.Broker(broker.ID)
			return !alive || !current.SameAddresses(broker)
		})
	})
	return ctx, func() {
		cancel()
		watcher.Wait()
	}
}
