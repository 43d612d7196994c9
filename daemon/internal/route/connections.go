package route

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// The library refuses timeouts outside these bounds.
const (
	shortestLibraryTimeout = time.Second
	longestLibraryTimeout  = 15 * time.Minute
)

// ErrNoController matches ErrUnreachable.
var ErrNoController = Unreachable("the cluster has no controller; check that a broker is running")

var ErrClosed = errors.New("the connection to the cluster has been closed")

// Connections sends requests to brokers by address. The routes decide where a
// request goes and whether to repeat it: left to the library, a write whose
// answer was lost would be sent again and refused as a duplicate.
type Connections struct {
	Settings
	requests sync.WaitGroup

	mu      sync.Mutex
	clients map[string]*kgo.Client // nil once closed
}

func NewConnections(settings Settings) *Connections {
	return &Connections{Settings: settings, clients: map[string]*kgo.Client{}}
}

func (c *Connections) Close() {
	c.mu.Lock()
	clients := c.clients
	c.clients = nil
	c.mu.Unlock()
	for _, client := range clients {
		client.Close()
	}
	c.requests.Wait()
}

type answer struct {
	response kmsg.Response
	err      error
}

// send starts a request. It runs on the side because the library heeds no context while it greets a broker.
func (c *Connections) send(ctx context.Context, address string, request kmsg.Request) (<-chan answer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients == nil {
		return nil, ErrClosed
	}
	if c.clients[address] == nil {
		versions := kversion.Stable()
		for key := range wire.OwnRequests {
			versions.SetMaxKeyVersion(int16(key), 0)
		}
		client, err := kgo.NewClient(append(c.LibraryOptions(), kgo.SeedBrokers(address), kgo.MaxVersions(versions),
			kgo.ConnIdleTimeout(longestLibraryTimeout))...)
		if err != nil {
			return nil, fmt.Errorf("broker address %q: %w", address, err)
		}
		c.clients[address] = client
	}
	broker := c.clients[address].SeedBrokers()[0]
	answered := make(chan answer, 1)
	c.requests.Go(func() {
		response, err := broker.Request(ctx, request)
		answered <- answer{response, err}
	})
	return answered, nil
}

func (c *Connections) ask(ctx context.Context, address string, request kmsg.Request) (kmsg.Response, error) {
	answered, err := c.send(ctx, address, request)
	if err != nil {
		return nil, err
	}
	select {
	case got := <-answered:
		if got.err == nil {
			return got.response, nil
		}
		if ctx.Err() == nil {
			return nil, describeFailure(address, request, got.err)
		}
	case <-ctx.Done():
	}
	return nil, fmt.Errorf("no answer to %s from the broker at %s: %w", wire.NameOf(kmsg.Key(request.Key())), address, ctx.Err())
}

// isRejection reports whether the broker and this client did not accept each other's credentials.
func isRejection(err error) bool {
	return errors.Is(err, auth.ErrRejected) || auth.IsAlert(err) || errors.Is(err, kerr.SaslAuthenticationFailed) ||
		errors.Is(err, kerr.UnsupportedSaslMechanism) || errors.Is(err, kerr.IllegalSaslState)
}

func describeFailure(address string, request kmsg.Request, err error) error {
	failed, socketFailed := errors.AsType[*net.OpError](err)
	switch {
	case isRejection(err):
		return fmt.Errorf("cannot log in to the broker at %s: %w", address, err)
	case socketFailed && failed.Op == "dial":
		return &unreachableError{message: fmt.Sprintf("cannot reach the broker at %s: %v", address, failed.Err), unsent: true}
	case socketFailed || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, os.ErrDeadlineExceeded) || kgo.IsRetryableBrokerErr(err):
		return &unreachableError{message: fmt.Sprintf("no answer to %s from the broker at %s: %v", wire.NameOf(kmsg.Key(request.Key())), address, err)}
	}
	return fmt.Errorf("%s to the broker at %s: %w", wire.NameOf(kmsg.Key(request.Key())), address, err)
}

func (c *Connections) AskBroker(ctx context.Context, way Route, broker meta.BrokerID, request kmsg.Request) (kmsg.Response, error) {
	addresses, err := way.Addresses(ctx, broker)
	var response kmsg.Response
	for _, address := range addresses {
		if response, err = c.ask(ctx, address, request); !wasUnsent(err) {
			break
		}
	}
	return response, err
}

// AskController waits out an election or a move of the controller, for as long as the request allows.
func (c *Connections) AskController(ctx context.Context, way Route, request kmsg.Request) (kmsg.Response, error) {
	patience, cancel := context.WithTimeout(ctx, c.TimeoutOf(request))
	defer cancel()
	var response kmsg.Response
	obstacle := ErrNoController
	err := Poll(patience, func() (bool, error) {
		controller, err := way.Controller(ctx)
		if err != nil || controller == meta.NoBroker {
			return false, err
		}
		response, err = c.AskBroker(ctx, way, controller, request)
		switch {
		case err == nil && !isNotController(response):
			return true, nil
		case err == nil:
			obstacle = meta.Refuse(kerr.NotController, "broker %d is named as controller but does not act as one; see its log", controller)
			return false, nil
		case wasUnsent(err) || errors.Is(err, ErrUnreachable) && isRepeatable(request):
			obstacle = fmt.Errorf("the controller is broker %d: %w", controller, err)
			return false, nil
		}
		obstacle = err
		return false, err
	})
	if errors.Is(err, ErrPending) {
		return nil, obstacle
	}
	return response, err
}

// isRepeatable reports whether a request means the same if it arrives twice.
func isRepeatable(request kmsg.Request) bool {
	switch request := request.(type) {
	case *kmsg.ListPartitionReassignmentsRequest, *kmsg.ElectLeadersRequest:
		return true
	case *kmsg.AlterPartitionAssignmentsRequest:
		return !HasCancellation(request)
	}
	return false
}

// isNotController reports whether a request was turned away whole, having reached the wrong broker.
func isNotController(response kmsg.Response) bool {
	var codes []int16
	switch response := response.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, topic := range response.Topics {
			codes = append(codes, topic.ErrorCode)
		}
	case *kmsg.CreatePartitionsResponse:
		for _, topic := range response.Topics {
			codes = append(codes, topic.ErrorCode)
		}
	case *kmsg.DeleteTopicsResponse:
		for _, topic := range response.Topics {
			codes = append(codes, topic.ErrorCode)
		}
	case *kmsg.AlterPartitionAssignmentsResponse:
		codes = append(codes, response.ErrorCode)
	case *kmsg.ListPartitionReassignmentsResponse:
		codes = append(codes, response.ErrorCode)
	case *kmsg.ElectLeadersResponse:
		if response.ErrorCode != 0 {
			return response.ErrorCode == kerr.NotController.Code
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				codes = append(codes, partition.ErrorCode)
			}
		}
	}
	return slices.Equal(slices.Compact(codes), []int16{kerr.NotController.Code})
}

// HasCancellation reports whether the request cancels any reassignment.
func HasCancellation(request *kmsg.AlterPartitionAssignmentsRequest) bool {
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			if partition.Replicas == nil {
				return true
			}
		}
	}
	return false
}

// Supports reports whether the broker at an address takes a request. Kafka would close the connection on one of Klamm's.
func (c *Connections) Supports(ctx context.Context, address string, key kmsg.Key) (bool, error) {
	prompt, cancel := context.WithTimeout(ctx, SilenceMax)
	defer cancel()
	response, err := c.ask(prompt, address, VersionsRequest())
	if err != nil && prompt.Err() != nil && ctx.Err() == nil {
		return false, Unreachable("no answer from the broker at %s", address)
	}
	if err != nil {
		return false, err
	}
	return Offers(response.(*kmsg.ApiVersionsResponse), key), nil
}

// VersionsRequest asks a broker which requests it takes.
func VersionsRequest() *kmsg.ApiVersionsRequest {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "klamm", "1"
	return request
}

// Offers reports whether the answer to that lists a request.
func Offers(versions *kmsg.ApiVersionsResponse, key kmsg.Key) bool {
	return slices.ContainsFunc(versions.ApiKeys, func(offered kmsg.ApiVersionsResponseApiKey) bool { return offered.ApiKey == int16(key) })
}
