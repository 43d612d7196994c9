package route

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// Document asks any Klamm broker. It waits out the loss of one, since these requests are safe to repeat.
func (r *Bootstrap) Document(ctx context.Context, request *wire.DocumentRequest) (response *wire.DocumentResponse, err error) {
	patience, cancel := context.WithTimeout(ctx, r.connections.CallTimeout)
	defer cancel()
	var obstacle error
	err = Poll(patience, func() (bool, error) {
		var address string
		controller, err := r.Controller(ctx)
		if err != nil {
			obstacle = err
			return false, err
		}
		if address, obstacle = r.findKlamm(ctx, controller, kmsg.Key(request.Key())); address != "" {
			var answer kmsg.Response
			answer, obstacle = r.connections.ask(ctx, address, new(*request))
			response, _ = answer.(*wire.DocumentResponse)
		}
		if errors.Is(obstacle, ErrUnreachable) {
			return false, nil
		}
		// A broker that is stopping still answers for a moment after its ZooKeeper session has ended.
		return response == nil || response.ErrorCode != kerr.RequestTimedOut.Code, obstacle
	})
	if errors.Is(err, ErrPending) {
		err = obstacle
	}
	return response, err
}

// findKlamm returns the address of a broker that takes the request. It returns none only if
// the controller itself has said that it does not.
func (r *Bootstrap) findKlamm(ctx context.Context, controller meta.BrokerID, key kmsg.Key) (string, error) {
	current := r.currentAddress()
	if isKlamm, err := r.connections.Supports(ctx, current, key); isKlamm && err == nil {
		return current, nil
	}
	r.mu.Lock()
	brokers := r.brokers
	r.mu.Unlock()
	var (
		asking sync.WaitGroup
		doubt  error
	)
	found := make(chan string, len(brokers))
	for id, address := range brokers {
		asking.Go(func() {
			if isKlamm, err := r.connections.Supports(ctx, address, key); isKlamm {
				found <- address
			} else if id == controller && err != nil {
				doubt = fmt.Errorf("the controller is broker %d: %w", id, err)
			}
		})
	}
	asking.Wait()
	if len(found) > 0 {
		return <-found, nil
	}
	return "", doubt
}
