package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// takes reports whether a broker knows one of Klamm's own requests. Apache Kafka would hang up on it.
func (c *Cluster) takes(ctx context.Context, broker int32, key kmsg.Key) (supported bool, err error) {
	addresses, err := c.route.Addresses(ctx, meta.BrokerID(broker))
	for _, address := range addresses {
		if supported, err = c.connections.Supports(ctx, address, key); err == nil {
			break
		}
	}
	return supported, err
}

// brokersTaking yields the brokers that know a request, the quickest to say so first, and with an error those that do not answer.
func (c *Cluster) brokersTaking(ctx context.Context, brokers []int32, key kmsg.Key) iter.Seq2[int32, error] {
	type answer struct {
		broker int32
		takes  bool
		err    error
	}
	return func(yield func(int32, error) bool) {
		answers := make(chan answer, len(brokers))
		for _, broker := range brokers {
			// Cancelling a request would close its connection, so one that is no longer wanted is left to finish.
			go func() {
				takes, err := c.takes(ctx, broker, key)
				answers <- answer{broker, takes, err}
			}()
		}
		for range brokers {
			if got := <-answers; (got.takes || got.err != nil) && !yield(got.broker, got.err) {
				return
			}
		}
	}
}

// askDocument sends one of Klamm's own requests to a broker that takes it, and decodes the answer.
func (c *Cluster) askDocument(ctx context.Context, broker int32, key kmsg.Key, question, answer any) error {
	document, err := json.Marshal(question)
	if err != nil {
		return err
	}
	response, err := c.RequestBroker(ctx, broker, wire.NewDocumentRequest(key, document))
	if err != nil {
		return err
	}
	if err := readDocument(ctx, response.(*wire.DocumentResponse), answer); err != nil {
		return fmt.Errorf("broker %d: %w", broker, err)
	}
	return nil
}

func readDocument(ctx context.Context, response *wire.DocumentResponse, document any) error {
	if response.ErrorCode != 0 && errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	if err := Refusal(response.ErrorCode, response.ErrorMessage); err != nil {
		return err
	}
	return json.Unmarshal(response.Document, document)
}
