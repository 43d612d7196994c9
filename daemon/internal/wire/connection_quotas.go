package wire

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
)

const (
	lookUpTimeout = 2 * time.Second
	// firstRequestTime is how long a new connection may be silent before it counts as unused.
	firstRequestTime = time.Second
)

// connectionQuotas counts the connections being served.
type connectionQuotas struct {
	mu         sync.Mutex
	accepted   map[*accepted]struct{}
	byAddress  map[netip.Addr]int
	byListener map[string]int
	totals     map[string]ConnectionCounts // by listener, without Open

	resolving sync.Mutex     // apart from mu, so that a slow look-up keeps no connection from ending
	overrides map[string]int // as they were last resolved
	resolved  map[netip.Addr]int
}

// accepted is what the quotas know of one connection.
type accepted struct {
	listener string
	address  netip.Addr
	at       time.Time
	close    func() // returns once the descriptor is free

	lastRequest atomic.Int64 // as the time.Duration since at; 0 before the first
	fromBroker  atomic.Bool
}

func (a *accepted) noteRequest() { a.lastRequest.Store(int64(max(time.Since(a.at), 1))) }

// noteSender takes a connection's word that it is a broker's. That only decides which is closed first.
func (a *accepted) noteSender(clientID string, request kmsg.Request) {
	fromBroker := strings.HasPrefix(clientID, brokerClientIDPrefix)
	switch request := request.(type) { // Kafka's brokers are known by what they ask.
	case *kmsg.FetchRequest:
		fromBroker = fromBroker || request.ReplicaID >= 0 || request.ReplicaState.ID >= 0
	case *kmsg.LeaderAndISRRequest, *kmsg.UpdateMetadataRequest, *kmsg.StopReplicaRequest, *kmsg.AlterPartitionRequest:
		fromBroker = true
	}
	if fromBroker {
		a.fromBroker.Store(true)
	}
}

// connectionUse orders connections by how much they would be missed.
type connectionUse int

const (
	neverUsed connectionUse = iota
	usedByClient
	usedByBroker
)

func (a *accepted) use(now time.Time) (use connectionUse, quietFor time.Duration) {
	lastRequest := time.Duration(a.lastRequest.Load())
	switch quietFor = now.Sub(a.at) - lastRequest; {
	case a.fromBroker.Load():
		return usedByBroker, quietFor
	case lastRequest == 0 && quietFor > firstRequestTime:
		return neverUsed, quietFor
	}
	return usedByClient, quietFor
}

func addressOf(socket net.Conn) netip.Addr {
	if address, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		return address.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}

// enter counts a connection, or says which setting it would go against.
//
// When connections have all the descriptors that they may, it names another that must be closed. Refusing the
// new one would let idle clients lock out the controller and followers, who cannot be told from clients until they speak.
func (s *Server) enter(ctx context.Context, arrival *accepted) (surplus *accepted, err error) {
	c, broker := &s.quotas, s.settings.Broker()
	addressMax, listenerMax := s.connectionsMaxFrom(ctx, broker, arrival.address), broker.LimitsOf(arrival.listener).ConnectionsMax
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { c.count(arrival.listener, err == nil) }()
	switch {
	case c.byAddress[arrival.address] >= addressMax:
		return nil, fmt.Errorf("its address may have %d; raise max.connections.per.ip or max.connections.per.ip.overrides to admit more", addressMax)
	case c.byListener[arrival.listener] >= listenerMax:
		return nil, fmt.Errorf("its listener may have %d; raise %smax.connections to admit more", listenerMax, config.ListenerPrefix(arrival.listener))
	case len(c.accepted) >= broker.ConnectionsMax && !broker.IsForBrokers(arrival.listener):
		return nil, fmt.Errorf("the broker may have %d; raise max.connections to admit more", broker.ConnectionsMax)
	case len(c.accepted) >= broker.Descriptors.Connections:
		surplus = c.leastUsed()
		c.forget(surplus)
	}
	c.accepted[arrival] = struct{}{}
	c.byAddress[arrival.address]++
	c.byListener[arrival.listener]++
	return surplus, nil
}

// ConnectionCounts is about one listener.
type ConnectionCounts struct{ Open, Accepted, Refused int64 }

func (c *connectionQuotas) count(listener string, accepted bool) {
	totals := c.totals[listener]
	if accepted {
		totals.Accepted++
	} else {
		totals.Refused++
	}
	c.totals[listener] = totals
}

// Connections counts them for each listener that has had one.
func (s *Server) Connections() map[string]ConnectionCounts {
	c := &s.quotas
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := map[string]ConnectionCounts{}
	for listener, totals := range c.totals {
		totals.Open = int64(c.byListener[listener])
		counts[listener] = totals
	}
	return counts
}

func (c *connectionQuotas) leastUsed() (least *accepted) {
	var leastUse connectionUse
	var longestQuiet time.Duration
	now := time.Now()
	for a := range c.accepted {
		if use, quietFor := a.use(now); least == nil || use < leastUse || use == leastUse && quietFor > longestQuiet {
			least, leastUse, longestQuiet = a, use, quietFor
		}
	}
	return least
}

func (c *connectionQuotas) leave(a *accepted) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(a)
}

func (c *connectionQuotas) forget(a *accepted) {
	if _, counted := c.accepted[a]; !counted {
		return
	}
	delete(c.accepted, a)
	c.byListener[a.listener]--
	if c.byAddress[a.address]--; c.byAddress[a.address] == 0 {
		delete(c.byAddress, a.address)
	}
}

func (s *Server) connectionsMaxFrom(ctx context.Context, broker *config.Broker, address netip.Addr) int {
	c := &s.quotas
	c.resolving.Lock()
	defer c.resolving.Unlock()
	if !maps.Equal(c.overrides, broker.ConnectionsPerHostMax) {
		c.overrides, c.resolved = broker.ConnectionsPerHostMax, s.resolve(ctx, broker.ConnectionsPerHostMax)
	}
	if count, overridden := c.resolved[address]; overridden {
		return count
	}
	return broker.ConnectionsPerAddressMax
}

func (s *Server) resolve(ctx context.Context, byHost map[string]int) map[netip.Addr]int {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	byAddress := map[netip.Addr]int{}
	for host, count := range byHost {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			s.log.Error("a host in max.connections.per.ip.overrides has no address, so its limit does not apply; name it by address", "error", err)
		}
		for _, address := range addresses {
			byAddress[address.Unmap().WithZone("")] = count
		}
	}
	return byAddress
}
