package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkstore"
)

// producerIDWaitMax is how long a producer is held for a block before it is told to try again.
const producerIDWaitMax = 2 * time.Second

// block is producer ids that only this broker may hand out.
type block struct{ first, end meta.ProducerID }

// producerIDs hands out one block while its supplier holds the next, so that an outage of ZooKeeper stops no new producer.
type producerIDs struct {
	current chan block // holds what is left, unless somebody is taking from it
	reserve chan block
}

func newProducerIDs() *producerIDs {
	ids := &producerIDs{current: make(chan block, 1), reserve: make(chan block)}
	ids.current <- block{}
	return ids
}

func (ids *producerIDs) next(ctx context.Context) (meta.ProducerID, bool) {
	var left block
	select {
	case left = <-ids.current:
		defer func() { ids.current <- left }()
	case <-ctx.Done():
		return meta.NoProducer, false
	}
	if left.first == left.end {
		select {
		case left = <-ids.reserve:
		case <-ctx.Done():
			return meta.NoProducer, false
		}
	}
	left.first++
	return left.first - 1, true
}

// supply keeps a block ready until ctx ends.
func (ids *producerIDs) supply(ctx context.Context, allocate func(context.Context) (block, error), report func(error)) {
	for failures := 0; ctx.Err() == nil; {
		var next block
		err := routine.Contain(func() (err error) {
			next, err = allocate(ctx)
			return err
		})
		if err != nil {
			if ctx.Err() == nil && worthLogging(failures) {
				report(err)
			}
			retryBackoff.Wait(ctx, failures)
			failures++
			continue
		}
		failures = 0
		select {
		case ids.reserve <- next:
		case <-ctx.Done():
		}
	}
}

// NewProducerID returns an id that no producer has had.
func (c *Coordinator) NewProducerID(ctx context.Context) (meta.ProducerID, error) {
	ctx, cancel := context.WithTimeout(ctx, producerIDWaitMax)
	defer cancel()
	if id, ok := c.ids.next(ctx); ok {
		return id, nil
	}
	return meta.NoProducer, kerr.CoordinatorLoadInProgress // which every client retries
}

func (c *Coordinator) supplyProducerIDs(ctx context.Context) {
	c.options.View.Await(ctx, func(cluster *meta.Cluster) bool {
		_, joined := cluster.Broker(c.options.Self)
		return joined
	})
	controller := c.options.Peers.ControllerLink(c.options.View)
	defer controller.Close()
	c.ids.supply(ctx, func(ctx context.Context) (block, error) { return c.allocate(ctx, controller) }, func(err error) {
		c.options.Log.Warn("cannot reserve producer ids; new producers will wait once this broker's run out", "error", err)
	})
}

func (c *Coordinator) allocate(ctx context.Context, controller *wire.ControllerLink) (block, error) {
	settings := c.options.Settings.Broker()
	ctx, cancel := context.WithTimeout(ctx, settings.RequestTimeout)
	defer cancel()
	take := func() (block, error) {
		first, err := c.options.Session().TakeProducerIDs(ctx, c.options.Self)
		return block{first, first + zkstore.ProducerIDBlockSize}, err
	}
	if settings.InterBrokerProtocol < config.Kafka30 { // the controller may not know the request
		return take()
	}
	request := &kmsg.AllocateProducerIDsRequest{BrokerID: int32(c.options.Self), BrokerEpoch: int64(c.options.Replicas.BrokerEpoch())}
	response, err := controller.RequestUpTo(ctx, request, 0)
	if errors.Is(err, kerr.UnsupportedVersion) { // Under Kafka 2.8's controller, every broker takes its own.
		return take()
	}
	if err != nil {
		return block{}, err
	}
	given := response.(*kmsg.AllocateProducerIDsResponse)
	if err := kerr.ErrorForCode(given.ErrorCode); err != nil {
		return block{}, err
	}
	first := meta.ProducerID(given.ProducerIDStart)
	if first < 0 || given.ProducerIDLen <= 0 {
		return block{}, fmt.Errorf("the controller gave %d ids from %d on", given.ProducerIDLen, first)
	}
	return block{first, first + meta.ProducerID(given.ProducerIDLen)}, nil
}
