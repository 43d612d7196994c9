package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/txn"
	"klamm/daemon/internal/wire"
)

const initProducerIDFencedVersion = 4

func (h *Handler) initProducerID(ctx context.Context, _ *wire.Caller, request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	var given txn.Producer
	var err error
	switch holds := producerOf(request.ProducerID, request.ProducerEpoch); {
	case (holds.ID == meta.NoProducer) != (holds.Epoch == meta.NoProducerEpoch):
		err = kerr.InvalidRequest
	case request.TransactionalID == nil:
		given.ID, err = h.Transactions.NewProducerID(ctx)
	default:
		given, err = h.Transactions.InitProducer(ctx, *request.TransactionalID, millis(request.TransactionTimeoutMillis), holds)
	}
	if err != nil {
		given = txn.NoProducer
	}
	response := kmsg.NewPtrInitProducerIDResponse()
	response.ErrorCode = fencedCode(err, request.Version >= initProducerIDFencedVersion)
	response.ProducerID, response.ProducerEpoch = int64(given.ID), int16(given.Epoch)
	return response
}

func producerOf(id int64, epoch int16) txn.Producer {
	return txn.Producer{ID: meta.ProducerID(id), Epoch: meta.ProducerEpoch(epoch)}
}

// fencedCode is meta.ErrorCode for a client that may be older than PRODUCER_FENCED.
func fencedCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return meta.ErrorCode(err)
}
