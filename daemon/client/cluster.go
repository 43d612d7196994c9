// Package client reaches a Klamm or Apache Kafka cluster, through its brokers
// or through ZooKeeper. Either way the caller states Kafka's admin requests
// and gets Kafka's responses.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// ErrUnreachable matches every error that means a broker or ZooKeeper did not
// answer. The text of such an error names the address.
var ErrUnreachable = errors.New("unreachable")

// Options says how to reach a cluster. Set either BootstrapServers or ZooKeeper.
type Options struct {
	// BootstrapServers are brokers, each as host:port.
	BootstrapServers []string
	// ZooKeeper is a connect string: host:port,host:port/chroot.
	ZooKeeper string
	// Properties are Kafka's client settings. These are honoured: client.id,
	// request.timeout.ms, default.api.timeout.ms, socket.connection.setup.timeout.ms,
	// security.protocol, and those for TLS, SASL and ZooKeeper in docs/security.md. Others are ignored.
	Properties map[string]string
	// ConnectTimeout is how long the cluster may stay silent before it counts
	// as unreachable. The default is eight seconds.
	ConnectTimeout time.Duration
}

// Cluster is a connection to a cluster. It is safe for concurrent use.
type Cluster struct {
	route       route
	connections *connections
}

// route is one way into a cluster.
type route interface {
	request(ctx context.Context, request kmsg.Request) (kmsg.Response, error)
	// addresses lists where a live broker listens, likeliest first.
	addresses(ctx context.Context, broker meta.BrokerID) ([]string, error)
	// controller names the broker that takes admin requests: meta.NoBroker during an election.
	controller(ctx context.Context) (meta.BrokerID, error)
	close()
}

// Connect returns once a broker, or ZooKeeper, has answered. It never creates anything, not even a chroot.
func Connect(ctx context.Context, options Options) (*Cluster, error) {
	if (len(options.BootstrapServers) == 0) == (options.ZooKeeper == "") {
		return nil, errors.New("name the cluster either by its bootstrap servers or by its ZooKeeper address, and not by both")
	}
	settings, err := settingsOf(options)
	if err != nil {
		return nil, err
	}
	connections := newConnections(settings)
	var way route
	if options.ZooKeeper != "" {
		way, err = connectZooKeeper(ctx, options.ZooKeeper, connections)
	} else {
		way, err = connectBootstrap(ctx, options.BootstrapServers, connections)
	}
	if err != nil {
		connections.close()
		return nil, err
	}
	return &Cluster{route: way, connections: connections}, nil
}

// Request has the cluster answer a request. Both routes take Metadata (which
// never creates a topic), CreateTopics, CreatePartitions, DeleteTopics,
// DescribeConfigs, AlterConfigs, IncrementalAlterConfigs, ElectLeaders,
// AlterPartitionAssignments, ListPartitionReassignments and the requests about
// ACLs and SCRAM users. A refusal comes as an error code in the response, not as an error.
func (c *Cluster) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return c.route.request(ctx, withoutTopicCreation(request))
}

// RequestBroker sends a request to one broker, on either route, and does not try again.
func (c *Cluster) RequestBroker(ctx context.Context, broker int32, request kmsg.Request) (kmsg.Response, error) {
	return c.connections.askBroker(ctx, c.route, meta.BrokerID(broker), withoutTopicCreation(request))
}

// ViaZooKeeper reports whether Request is answered from ZooKeeper, and so works with no broker running.
func (c *Cluster) ViaZooKeeper() bool {
	_, via := c.route.(*zooKeeperRoute)
	return via
}

// Close releases the connections.
func (c *Cluster) Close() {
	c.route.close()
	c.connections.close()
}

func withoutTopicCreation(request kmsg.Request) kmsg.Request {
	if metadata, ok := request.(*kmsg.MetadataRequest); ok {
		harmless := *metadata
		harmless.AllowAutoTopicCreation = false
		return &harmless
	}
	return request
}

// unreachableError is an ErrUnreachable in words of its own.
type unreachableError struct {
	message string
	unsent  bool // the request cannot have arrived, so it is safe to send elsewhere
}

func (e *unreachableError) Error() string { return e.message }
func (e *unreachableError) Unwrap() error { return ErrUnreachable }

func notLive(broker meta.BrokerID) error {
	return &unreachableError{message: fmt.Sprintf("broker %d is not among the cluster's live brokers", broker), unsent: true}
}

func wasUnsent(err error) bool {
	unreachable, ok := errors.AsType[*unreachableError](err)
	return ok && unreachable.unsent
}

// timeoutOf is how long a request allows for its work.
func timeoutOf(request kmsg.Request, fallback time.Duration) time.Duration {
	if timed, ok := request.(kmsg.TimeoutRequest); ok {
		return cmp.Or(time.Duration(max(timed.Timeout(), 0))*time.Millisecond, fallback)
	}
	return fallback
}
