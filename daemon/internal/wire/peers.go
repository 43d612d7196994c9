package wire

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// brokerClientIDPrefix and its id make up a broker's client id.
const brokerClientIDPrefix = "klamm-broker-"

// Peers is how a broker reaches the other brokers, which may be Apache Kafka's.
type Peers struct {
	listener        string
	controlListener string
	formatter       *kmsg.RequestFormatter
	timeout         time.Duration
	controlTimeout  time.Duration
	release         config.Release
	dialers         map[string]auth.Dialer
}

// NewPeers reaches brokers on the inter-broker listener.
func NewPeers(settings *config.Broker, self meta.BrokerID) *Peers {
	return &Peers{
		listener:        settings.InterBrokerListener,
		controlListener: settings.ControlPlaneListener,
		formatter:       kmsg.NewRequestFormatter(kmsg.FormatterClientID(fmt.Sprint(brokerClientIDPrefix, self))),
		timeout:         settings.ReplicaSocketTimeout,
		controlTimeout:  settings.ControllerSocketTimeout,
		release:         settings.InterBrokerProtocol,
	}
}

// Secured makes the clients get through the other brokers' gates.
func (p *Peers) Secured(security *auth.Broker) *Peers {
	p.dialers = security.Dialers
	return p
}

// ControlPlane returns the Peers for requests to and from the controller.
func (p *Peers) ControlPlane() *Peers {
	control := *p
	control.timeout = p.controlTimeout
	if p.controlListener != "" {
		control.listener = p.controlListener
	}
	return &control
}

// Client returns a client of the broker. It dials on its first request.
func (p *Peers) Client(broker meta.Broker) *Client { return &Client{peers: p, broker: broker} }

// versionSteps lists, newest first, the release that introduced each version of a request between brokers.
var versionSteps = map[kmsg.Key][]struct {
	since   config.Release
	version int16
}{
	kmsg.Fetch:              {{config.Kafka39, 17}, {config.Kafka37, 16}, {config.Kafka35, 15}, {config.Kafka31, 13}, {config.Kafka28, 12}},
	kmsg.LeaderAndISR:       {{config.Kafka34, 7}, {config.Kafka32, 6}, {config.Kafka28, 5}},
	kmsg.UpdateMetadata:     {{config.Kafka34, 8}, {config.Kafka28, 7}},
	kmsg.StopReplica:        {{config.Kafka28, 3}}, // not 4: see reorderStopReplica
	kmsg.ListOffsets:        {{config.Kafka28, 6}},
	kmsg.ControlledShutdown: {{config.Kafka28, 3}},
}

// versionMax is the newest version of a request that inter.broker.protocol.version allows.
func (p *Peers) versionMax(key kmsg.Key) int16 {
	for _, step := range versionSteps[key] {
		if p.release >= step.since {
			return step.version
		}
	}
	return math.MaxInt16
}

// ControllerLink sends requests to whichever broker is the controller. One goroutine uses it at a time.
type ControllerLink struct {
	peers  *Peers
	view   *meta.MetadataCache
	client *Client
}

// ControllerLink returns a link that finds the controller in view.
func (p *Peers) ControllerLink(view *meta.MetadataCache) *ControllerLink {
	return &ControllerLink{peers: p.ControlPlane(), view: view}
}

// RequestUpTo waits until there is a controller and makes one attempt. It gives
// up as soon as another broker takes over, rather than wait for a hung one.
func (l *ControllerLink) RequestUpTo(ctx context.Context, request kmsg.Request, versionMax int16) (kmsg.Response, error) {
	var controller meta.Broker
	if _, found := l.view.Await(ctx, func(cluster *meta.Cluster) (live bool) {
		controller, live = cluster.Broker(cluster.Controller)
		return live
	}); !found {
		return nil, fmt.Errorf("no controller is known: %w", ctx.Err())
	}
	if l.client == nil || !l.client.broker.SameAddresses(controller) {
		l.Close()
		l.client = l.peers.Client(controller)
	}

	ctx, cancel := l.view.Until(ctx, func(cluster *meta.Cluster) bool { return cluster.Controller != controller.ID })
	defer cancel()
	return l.client.RequestUpTo(ctx, request, versionMax)
}

// Close hangs up.
func (l *ControllerLink) Close() {
	if l.client != nil {
		l.client.Close()
	}
}
