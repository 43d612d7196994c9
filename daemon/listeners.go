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

// listeners is a broker's bound sockets, and the addresses that it gives out for them.
type listeners struct {
	byName     map[string]net.Listener
	advertised []meta.Endpoint
}

func listen(ctx context.Context, settings *config.Broker) (*listeners, error) {
	bound := &listeners{byName: map[string]net.Listener{}, advertised: slices.Clone(settings.AdvertisedListeners)}
	for _, endpoint := range settings.Listeners {
		listener, err := new(net.ListenConfig).Listen(ctx, networkOf(endpoint, settings.Listeners), endpoint.Address())
		if err != nil {
			bound.close()
			return nil, fmt.Errorf("cannot listen on %v; free the port or change listeners: %w", endpoint, err)
		}
		bound.byName[endpoint.Listener] = listener
	}
	for i, endpoint := range bound.advertised {
		if endpoint.Port == 0 {
			bound.advertised[i].Port = int32(bound.byName[endpoint.Listener].Addr().(*net.TCPAddr).Port)
		}
	}
	return bound, nil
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
