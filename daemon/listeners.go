package daemon

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// listeners is a broker's bound sockets.
type listeners struct {
	byName map[string]net.Listener
}

func listen(ctx context.Context, settings *config.Broker) (*listeners, error) {
	bound := &listeners{byName: map[string]net.Listener{}}
	for _, endpoint := range settings.Listeners {
		listener, err := new(net.ListenConfig).Listen(ctx, networkOf(endpoint, settings.Listeners), endpoint.Address())
		if err != nil {
			bound.close()
			return nil, fmt.Errorf("cannot listen on %v; free the port or change listeners: %w", endpoint, err)
		}
		bound.byName[endpoint.Listener] = listener
	}
	return bound, nil
}

// withPorts replaces each port 0 with the port that the listener was given.
func (l *listeners) withPorts(endpoints []meta.Endpoint) []meta.Endpoint {
	return meta.Map(endpoints, func(endpoint meta.Endpoint) meta.Endpoint {
		if endpoint.Port == 0 {
			endpoint.Port = int32(l.byName[endpoint.Listener].Addr().(*net.TCPAddr).Port)
		}
		return endpoint
	})
}

// networkOf keeps an IPv4 and an IPv6 listener that share a port (KIP-797) to a family each. Otherwise a wildcard takes both.
func networkOf(endpoint meta.Endpoint, all []meta.Endpoint) string {
	switch shared := slices.ContainsFunc(all, func(other meta.Endpoint) bool { return other != endpoint && other.Port == endpoint.Port }); {
	case !shared || endpoint.Port == 0:
		return "tcp"
	case strings.Contains(endpoint.Host, ":"):
		return "tcp6"
	default:
		return "tcp4"
	}
}

func (l *listeners) close() {
	for _, listener := range l.byName {
		_ = listener.Close() // fails only if serving has closed it already
	}
}
