package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

const defaultBrokerPort = "9092"

// Bootstrap sends each request to the broker that must answer it. Where
// any will do, it keeps to one, so that successive answers do not go back in time.
type Bootstrap struct {
	connections *Connections
	seeds       []string

	mu      sync.Mutex
	current string
	brokers map[meta.BrokerID]string
}

func ConnectBootstrap(ctx context.Context, servers []string, connections *Connections) (*Bootstrap, error) {
	r := &Bootstrap{connections: connections}
	for _, server := range servers {
		address, err := parseServer(server)
		if err != nil {
			return nil, err
		}
		r.seeds = append(r.seeds, address)
	}
	return r, r.chooseBroker(ctx)
}

// parseServer allows the LISTENER:// prefix, as Kafka's clients do.
func parseServer(server string) (string, error) {
	address := strings.TrimSpace(server)
	if _, bare, found := strings.Cut(address, "://"); found {
		address = bare
	}
	if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
		address += ":" + defaultBrokerPort
	}
	host, port, splitErr := net.SplitHostPort(address)
	if number, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil || number == 0 || host == "" {
		return "", fmt.Errorf("bootstrap server %q is not host:port", server)
	}
	return address, nil
}

func brokersRequest() *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
}

// chooseBroker asks every broker it knows of at once, and keeps to the first that answers.
func (r *Bootstrap) chooseBroker(ctx context.Context) error {
	r.mu.Lock()
	addresses := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(r.seeds), maps.Values(r.brokers)))))
	r.mu.Unlock()

	race, endRace := context.WithTimeout(ctx, r.connections.ConnectTimeout)
	defer endRace()
	faults, rejections := make([]string, len(addresses)), make([]error, len(addresses))
	var (
		runners sync.WaitGroup
		finish  sync.Once
		won     bool
	)
	for i, address := range addresses {
		runners.Go(func() {
			response, err := r.connections.ask(race, address, brokersRequest())
			switch {
			case err == nil:
				finish.Do(func() {
					won = true
					r.learn(address, response)
					endRace()
				})
			case isRejection(err):
				rejections[i] = err
			case race.Err() != nil:
				faults[i] = "no answer from the broker at " + address
			case wasUnsent(err):
				faults[i] = err.Error()
			default:
				faults[i] = fmt.Sprintf("%v (is that a broker's %v listener? security.protocol chooses another kind)", err, r.connections.Dialer.Protocol)
			}
		})
	}
	runners.Wait()
	switch {
	case won:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case cmp.Or(rejections...) != nil:
		return cmp.Or(rejections...)
	}
	return &unreachableError{message: strings.Join(faults, "; ")}
}

func (r *Bootstrap) learn(address string, response kmsg.Response) {
	metadata, ok := response.(*kmsg.MetadataResponse)
	if !ok {
		return
	}
	brokers := make(map[meta.BrokerID]string, len(metadata.Brokers))
	for _, broker := range metadata.Brokers {
		brokers[meta.BrokerID(broker.NodeID)] = meta.Endpoint{Host: broker.Host, Port: broker.Port}.Address()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current, r.brokers = address, brokers
}

func (r *Bootstrap) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	switch request := request.(type) {
	case *kmsg.MetadataRequest:
		return r.askMetadata(ctx, request)
	case kmsg.AdminRequest:
		if !isConfigRequest(request) {
			return r.connections.AskController(ctx, r, request)
		}
	}
	switch brokers := configuredBrokers(request); len(brokers) {
	case 0:
		return r.askAny(ctx, request)
	case 1:
		return r.connections.AskBroker(ctx, r, brokers[0], request)
	default:
		return nil, fmt.Errorf("only a broker itself answers for its settings; send brokers %v a request each", brokers)
	}
}

// askMetadata waits for a broker that has only just started, and knows of no broker yet, to hear from the controller.
func (r *Bootstrap) askMetadata(ctx context.Context, request *kmsg.MetadataRequest) (kmsg.Response, error) {
	patience, cancel := context.WithTimeout(ctx, r.connections.ConnectTimeout)
	defer cancel()
	var (
		response kmsg.Response
		failure  error
	)
	err := Poll(patience, func() (bool, error) {
		response, failure = r.askAny(ctx, request)
		metadata, ok := response.(*kmsg.MetadataResponse)
		return !ok || len(metadata.Brokers) > 0, nil
	})
	if errors.Is(err, ErrPending) && ctx.Err() == nil {
		return nil, &unreachableError{message: fmt.Sprintf("the broker at %s has not joined a cluster yet; see its log", r.currentAddress())}
	}
	if err != nil {
		return nil, err
	}
	return response, failure
}

func (r *Bootstrap) currentAddress() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// askAny turns to another broker if the current one is gone.
func (r *Bootstrap) askAny(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	repeatable := request.Key() == kmsg.Metadata.Int16() || isConfigRequest(request)
	response, err := r.askCurrent(ctx, request)
	if wasUnsent(err) || repeatable && errors.Is(err, ErrUnreachable) {
		if err := r.chooseBroker(ctx); err != nil {
			return nil, err
		}
		return r.askCurrent(ctx, request)
	}
	return response, err
}

// askCurrent gives up on Metadata soon, because a healthy broker answers it from memory.
func (r *Bootstrap) askCurrent(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	address := r.currentAddress()
	metadata, isMetadata := request.(*kmsg.MetadataRequest)
	if !isMetadata {
		return r.connections.ask(ctx, address, request)
	}
	prompt, cancel := context.WithTimeout(ctx, r.connections.ConnectTimeout)
	defer cancel()
	// The library writes to a request, perhaps after we have given up on it, so it gets a copy.
	response, err := r.connections.ask(prompt, address, new(*metadata))
	if err == nil {
		r.learn(address, response)
	} else if prompt.Err() != nil && ctx.Err() == nil {
		err = &unreachableError{message: "no answer from the broker at " + address}
	}
	return response, err
}

func (r *Bootstrap) Addresses(ctx context.Context, broker meta.BrokerID) ([]string, error) {
	known := func() (string, bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		address, found := r.brokers[broker]
		return address, found
	}
	if _, found := known(); !found {
		if _, err := r.askMetadata(ctx, brokersRequest()); err != nil {
			return nil, err
		}
	}
	if address, found := known(); found {
		return []string{address}, nil
	}
	return nil, NotLive(broker)
}

func (r *Bootstrap) Controller(ctx context.Context) (meta.BrokerID, error) {
	response, err := r.askMetadata(ctx, brokersRequest())
	if err != nil {
		return meta.NoBroker, err
	}
	return meta.BrokerID(response.(*kmsg.MetadataResponse).ControllerID), nil
}

func (*Bootstrap) Close() {}

func isConfigRequest(request kmsg.Request) bool {
	return slices.Contains([]kmsg.Key{kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs}, kmsg.Key(request.Key()))
}

// configuredBrokers lists the brokers whose own settings a request is about.
func configuredBrokers(request kmsg.Request) []meta.BrokerID {
	var brokers []meta.BrokerID
	note := func(kind kmsg.ConfigResourceType, name string) {
		id, err := strconv.ParseInt(name, 10, 32)
		if err == nil && (kind == kmsg.ConfigResourceTypeBroker || kind == kmsg.ConfigResourceTypeBrokerLogger) {
			brokers = append(brokers, meta.BrokerID(id))
		}
	}
	switch request := request.(type) {
	case *kmsg.DescribeConfigsRequest:
		for _, resource := range request.Resources {
			note(resource.ResourceType, resource.ResourceName)
		}
	case *kmsg.AlterConfigsRequest:
		for _, resource := range request.Resources {
			note(resource.ResourceType, resource.ResourceName)
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, resource := range request.Resources {
			note(resource.ResourceType, resource.ResourceName)
		}
	}
	slices.Sort(brokers)
	return slices.Compact(brokers)
}
