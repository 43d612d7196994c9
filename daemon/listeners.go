package daemon

import (
	"context"
	"fmt"
	"net"
	"slices"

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
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", endpoint.Address())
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

func (l *listeners) close() {
	for _, listener := range l.byName {
		_ = listener.Close() // fails only if serving has closed it already
	}
}
