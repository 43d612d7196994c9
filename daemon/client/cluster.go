// Package client reaches a Klamm or Apache Kafka cluster, through its brokers
// or through ZooKeeper. Either way the caller states Kafka's admin requests
// and gets Kafka's responses.
//
// Most programs only Connect, and pass the Cluster to packages admin, reassign and inspect.
// This package keeps no state and takes no locks of its own.
package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/route"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkroute"
)

// ErrUnreachable matches every error that means a broker or ZooKeeper did not
// answer. The text of such an error names the address.
var ErrUnreachable = route.ErrUnreachable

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
	route       route.Route
	connections *route.Connections
}

// Connect returns once a broker, or ZooKeeper, has answered. It never creates anything, not even a chroot.
func Connect(ctx context.Context, options Options) (*Cluster, error) {
	if (len(options.BootstrapServers) == 0) == (options.ZooKeeper == "") {
		return nil, errors.New("name the cluster either by its bootstrap servers or by its ZooKeeper address, and not by both")
	}
	settings, err := options.settings()
	if err != nil {
		return nil, err
	}
	connections := route.NewConnections(settings)
	var way route.Route
	if options.ZooKeeper != "" {
		way, err = zkroute.Connect(ctx, options.ZooKeeper, connections)
	} else {
		way, err = route.ConnectBootstrap(ctx, options.BootstrapServers, connections)
	}
	if err != nil {
		connections.Close()
		return nil, err
	}
	return &Cluster{route: way, connections: connections}, nil
}

func (o Options) settings() (route.Settings, error) {
	return route.ReadSettings(o.Properties, o.ConnectTimeout, o.ZooKeeper != "")
}

// PrepareZooKeeper creates the chroot and the empty znodes that a first broker would, so that
// Connect succeeds before any has started. It reports whether they were missing.
func PrepareZooKeeper(ctx context.Context, options Options) (wasEmpty bool, err error) {
	settings, err := options.settings()
	if err != nil {
		return false, err
	}
	return zkroute.Prepare(ctx, options.ZooKeeper, settings)
}

// Request has the cluster answer a request. Both routes take Metadata (which
// never creates a topic), CreateTopics, CreatePartitions, DeleteTopics,
// DescribeConfigs, AlterConfigs, IncrementalAlterConfigs, ElectLeaders,
// AlterPartitionAssignments, ListPartitionReassignments and the requests about
// ACLs and SCRAM users. A refusal comes as an error code in the response, not as an error.
func (c *Cluster) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return c.route.Request(ctx, withoutTopicCreation(request))
}

// RequestBroker sends a request to one broker, on either route, and does not try again.
func (c *Cluster) RequestBroker(ctx context.Context, broker int32, request kmsg.Request) (kmsg.Response, error) {
	return c.connections.AskBroker(ctx, c.route, meta.BrokerID(broker), withoutTopicCreation(request))
}

// ViaZooKeeper reports whether Request is answered from ZooKeeper, and so works with no broker running.
func (c *Cluster) ViaZooKeeper() bool {
	_, via := c.route.(*zkroute.Route)
	return via
}

// Close releases the connections.
func (c *Cluster) Close() {
	c.route.Close()
	c.connections.Close()
}

func withoutTopicCreation(request kmsg.Request) kmsg.Request {
	if metadata, ok := request.(*kmsg.MetadataRequest); ok {
		harmless := *metadata
		harmless.AllowAutoTopicCreation = false
		return &harmless
	}
	return request
}

// Commands are short-lived, so they look again much sooner than the library would.
var libraryBackoff = routine.Backoff{First: 25 * time.Millisecond, Max: time.Second}

const libraryRetriesMax = 1000 // the call's timeout comes first

// NewClient returns a franz-go client of the live brokers, on either route, for records, offsets
// and groups. It connects as the Cluster does, and then heeds the options. The caller closes it.
func (c *Cluster) NewClient(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	seeds, err := c.seeds(ctx)
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(slices.Concat(c.connections.LibraryOptions(), []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.MetadataMinAge(4 * libraryBackoff.First),
		kgo.RequestRetries(libraryRetriesMax),
		kgo.RetryTimeout(c.connections.CallTimeout),
		kgo.RetryBackoffFn(libraryBackoff.Delay),
	}, options)...)
}

// ThroughBrokers connects once more to the same cluster, by way of its live brokers. A broker describes every
// partition in one answer, where ZooKeeper needs a request for each. The caller closes it.
func (c *Cluster) ThroughBrokers(ctx context.Context) (*Cluster, error) {
	seeds, err := c.seeds(ctx)
	if err != nil {
		return nil, err
	}
	connections := route.NewConnections(c.connections.Settings)
	way, err := route.ConnectBootstrap(ctx, seeds, connections)
	if err != nil {
		connections.Close()
		return nil, err
	}
	return &Cluster{route: way, connections: connections}, nil
}

// seeds has an address of each live broker.
func (c *Cluster) seeds(ctx context.Context) (seeds []string, _ error) {
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return nil, err
	}
	err = route.Unreachable("no broker is running, and only brokers know of records, offsets and groups; start one")
	for _, broker := range layout.Brokers {
		addresses, failure := c.route.Addresses(ctx, meta.BrokerID(broker.ID))
		if failure != nil {
			err = failure
			continue
		}
		seeds = append(seeds, addresses[0])
	}
	if len(seeds) == 0 {
		return nil, err
	}
	return seeds, nil
}
