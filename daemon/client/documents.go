package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/route"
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

// askZooKeeper has one of Klamm's own requests answered from ZooKeeper: by this process, or by any Klamm broker.
// It reports whether there was one that takes it.
func (c *Cluster) askZooKeeper(ctx context.Context, key kmsg.Key, question, answer any) (taken bool, err error) {
	document, err := json.Marshal(question)
	if err != nil {
		return false, err
	}
	response, err := c.route.Document(ctx, wire.NewDocumentRequest(key, document))
	if err != nil || response == nil {
		return false, err
	}
	return true, readDocument(ctx, response, answer)
}

// askController sends one of Klamm's own requests that means the same if it arrives twice, and waits out an election.
// If the controller does not take it, the error matches ErrNotEnforced.
func (c *Cluster) askController(ctx context.Context, key kmsg.Key, question, answer any) error {
	patience, cancel := context.WithTimeout(ctx, c.connections.CallTimeout)
	defer cancel()
	obstacle := route.ErrNoController
	err := route.Poll(patience, func() (bool, error) {
		controller, err := c.route.Controller(ctx)
		if err != nil || controller == meta.NoBroker {
			obstacle = cmp.Or(err, obstacle)
			return false, err
		}
		takes, err := c.takes(ctx, int32(controller), key)
		if takes {
			err = c.askDocument(ctx, int32(controller), key, question, answer)
		} else if err == nil {
			err = fmt.Errorf("%w: the controller is broker %d, which runs Apache Kafka or an earlier Klamm", ErrNotEnforced, controller)
		}
		if obstacle = err; errors.Is(err, ErrUnreachable) || errors.Is(err, kerr.NotController) || errors.Is(err, kerr.RequestTimedOut) {
			return false, nil
		}
		return true, err
	})
	if errors.Is(err, ErrPending) {
		return obstacle
	}
	return err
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
