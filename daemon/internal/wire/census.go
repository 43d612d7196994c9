package wire

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"klamm/daemon/internal/config"
)

const lookUpTimeout = 2 * time.Second

// census counts the connections being served.
type census struct {
	mu        sync.Mutex
	total     int
	byAddress map[netip.Addr]int

	overrides map[string]int // as they were last resolved
	resolved  map[netip.Addr]int
}

func addressOf(socket net.Conn) netip.Addr {
	if address, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		return address.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}

// enter counts a connection, or says which limit it would pass.
func (s *Server) enter(ctx context.Context, listener string, address netip.Addr) error {
	c, broker := &s.census, s.settings.Broker()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !maps.Equal(c.overrides, broker.ConnectionsPerHostMax) {
		c.overrides, c.resolved = broker.ConnectionsPerHostMax, s.resolve(ctx, broker.ConnectionsPerHostMax)
	}
	addressMax, overridden := c.resolved[address]
	if !overridden {
		addressMax = broker.ConnectionsPerAddressMax
	}
	switch {
	case c.byAddress[address] >= addressMax:
		return fmt.Errorf("its address may have %d; raise max.connections.per.ip or max.connections.per.ip.overrides to admit more", addressMax)
	case c.total >= broker.ConnectionsMax && !isForBrokers(broker, listener):
		return fmt.Errorf("the broker may have %d; raise max.connections to admit more", broker.ConnectionsMax)
	}
	c.total++
	c.byAddress[address]++
	return nil
}

func (c *census) leave(address netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total--
	if c.byAddress[address]--; c.byAddress[address] == 0 {
		delete(c.byAddress, address)
	}
}

// isForBrokers is true of a listener that is set apart for them, which Kafka exempts from max.connections.
func isForBrokers(broker *config.Broker, listener string) bool {
	return len(broker.Listeners) > 1 && (listener == broker.InterBrokerListener || listener == broker.ControlPlaneListener)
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
