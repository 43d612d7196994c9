package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/wire"
)

// producerIDWaitMax is how long a producer is held for the controller before it is told to try again.
const producerIDWaitMax = 2 * time.Second

func (h *Handler) initProducerID(ctx context.Context, _ *wire.Caller, request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	response := kmsg.NewPtrInitProducerIDResponse()
	response.ProducerID, response.ProducerEpoch = int64(meta.NoProducer), -1
	if request.TransactionalID != nil {
		response.ErrorCode = kerr.NotCoordinator.Code
		return response
	}
	ctx, cancel := context.WithTimeout(ctx, producerIDWaitMax)
	defer cancel()
	id, err := h.producerIDs.next(ctx)
	if err != nil {
		h.Log.Warn("cannot get producer ids from the controller", "error", err)
		response.ErrorCode = kerr.CoordinatorLoadInProgress.Code // which every client retries
		return response
	}
	response.ProducerID, response.ProducerEpoch = int64(id), 0
	return response
}

// producerIDs hands out ids from blocks that the controller reserves for this broker.
type producerIDs struct {
	replicas *replica.Manager
	link     *wire.ControllerLink
	turn     chan struct{} // a mutex that can be given up on

	first, end meta.ProducerID // what is left of the block
}

func newProducerIDs(replicas *replica.Manager, link *wire.ControllerLink) *producerIDs {
	return &producerIDs{replicas: replicas, link: link, turn: make(chan struct{}, 1)}
}

func (p *producerIDs) next(ctx context.Context) (meta.ProducerID, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return meta.NoProducer, ctx.Err()
	}
	if p.first == p.end {
		if err := p.reserve(ctx); err != nil {
			return meta.NoProducer, err
		}
	}
	p.first++
	return p.first - 1, nil
}

func (p *producerIDs) reserve(ctx context.Context) error {
	request := kmsg.NewPtrAllocateProducerIDsRequest()
	request.BrokerID, request.BrokerEpoch = int32(p.replicas.Self), int64(p.replicas.BrokerEpoch())
	answer, err := p.link.RequestUpTo(ctx, request, 0)
	if err != nil {
		return err
	}
	block := answer.(*kmsg.AllocateProducerIDsResponse)
	if err := kerr.ErrorForCode(block.ErrorCode); err != nil {
		return err
	}
	p.first = meta.ProducerID(block.ProducerIDStart)
	p.end = p.first + meta.ProducerID(block.ProducerIDLen)
	return nil
}
