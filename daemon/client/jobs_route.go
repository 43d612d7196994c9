package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkstore"
)

// askAboutJobs has a query or an order answered from ZooKeeper: by this process, or by any Klamm broker.
func (c *Cluster) askAboutJobs(ctx context.Context, key kmsg.Key, document any) (listing job.Listing, err error) {
	encoded, err := json.Marshal(document)
	if err != nil {
		return listing, err
	}
	var response *wire.JobsResponse
	switch r := c.route.(type) {
	case *zooKeeperRoute:
		response, err = inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) (*wire.JobsResponse, error) {
			return metaops.Ops{Session: session}.Jobs(ctx, wire.NewJobsRequest(key, encoded)), nil
		})
	case *bootstrapRoute:
		response, listing.Controller, err = r.askAboutJobs(ctx, key, encoded)
	}
	if err != nil || response == nil {
		return listing, err
	}
	if response.ErrorCode != 0 && errors.Is(ctx.Err(), context.Canceled) {
		return listing, ctx.Err()
	}
	if err := Refusal(response.ErrorCode, response.ErrorMessage); err != nil {
		return listing, err
	}
	return listing, json.Unmarshal(response.Document, &listing)
}

// askAboutJobs returns no response, but the controller, if no broker is Klamm. It waits out the
// loss of a broker, since these requests are safe to repeat.
func (r *bootstrapRoute) askAboutJobs(ctx context.Context, key kmsg.Key, document []byte) (response *wire.JobsResponse, controller meta.BrokerID, err error) {
	patience, cancel := context.WithTimeout(ctx, r.connections.callTimeout)
	defer cancel()
	var obstacle error
	err = Poll(patience, func() (bool, error) {
		var address string
		if controller, err = r.controller(ctx); err != nil {
			obstacle = err
			return false, err
		}
		if address, obstacle = r.findKlamm(ctx, controller); address != "" {
			var answer kmsg.Response
			answer, obstacle = r.connections.ask(ctx, address, wire.NewJobsRequest(key, document))
			response, _ = answer.(*wire.JobsResponse)
		}
		if errors.Is(obstacle, ErrUnreachable) {
			return false, nil
		}
		return true, obstacle
	})
	if errors.Is(err, ErrPending) {
		err = obstacle
	}
	return response, controller, err
}

// findKlamm returns the address of a broker that takes Klamm's requests. It returns none only if
// the controller itself has said that it does not.
func (r *bootstrapRoute) findKlamm(ctx context.Context, controller meta.BrokerID) (string, error) {
	current := r.currentAddress()
	if isKlamm, err := r.takesJobs(ctx, current); isKlamm && err == nil {
		return current, nil
	}
	r.mu.Lock()
	brokers := r.brokers
	r.mu.Unlock()
	var (
		asking sync.WaitGroup
		doubt  error
	)
	found := make(chan string, len(brokers)+1)
	for id, address := range brokers {
		asking.Go(func() {
			if isKlamm, err := r.takesJobs(ctx, address); isKlamm {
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

func (r *bootstrapRoute) takesJobs(ctx context.Context, address string) (bool, error) {
	prompt, cancel := context.WithTimeout(ctx, brokerSilenceMax)
	defer cancel()
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "klamm", "1"
	response, err := r.connections.ask(prompt, address, request)
	if err != nil && prompt.Err() != nil && ctx.Err() == nil {
		return false, &unreachableError{message: "no answer from the broker at " + address}
	}
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(response.(*kmsg.ApiVersionsResponse).ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool {
		return key.ApiKey == int16(wire.DescribeJobs)
	}), nil
}
