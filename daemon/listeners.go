package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

// listeners is a broker's bound sockets, which follow the setting of that name.
type listeners struct {
	settings *config.Live
	security *auth.Broker
	log      *slog.Logger

	mutex  sync.Mutex
	byName map[string]*listener
	opened chan struct{} // tells serve that byName has a new one
}

type listener struct {
	endpoint meta.Endpoint
	socket   net.Listener
	gate     *auth.Gate
	stop     context.CancelFunc // nil until it is served
}

// listen binds the listeners that a broker starts with.
func listen(ctx context.Context, settings *config.Live, security *auth.Broker, log *slog.Logger) (*listeners, error) {
	l := &listeners{settings: settings, security: security, log: log, opened: make(chan struct{}, 1)}
	return l, l.change(ctx, settings.Broker().Listeners)
}

// change opens the wanted listeners that are new or have moved, and then closes the others. If one cannot be opened,
// nothing changes.
func (l *listeners) change(ctx context.Context, wanted []meta.Endpoint) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	next := map[string]*listener{}
	for _, endpoint := range wanted {
		opened, err := l.open(ctx, endpoint, wanted)
		if err != nil {
			closeExcept(next, l.byName)
			return err
		}
		next[endpoint.Listener] = opened
	}
	if l.byName != nil && !maps.Equal(l.byName, next) {
		l.log.Info("the listeners have changed", "listeners", wanted)
	}
	closeExcept(l.byName, next)
	l.byName = next
	select {
	case l.opened <- struct{}{}:
	default:
	}
	return nil
}

// try binds, for a moment, the wanted listeners that are new or have moved.
func (l *listeners) try(ctx context.Context, wanted []meta.Endpoint) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, endpoint := range wanted {
		if running := l.byName[endpoint.Listener]; running != nil && running.endpoint == endpoint {
			continue
		}
		socket, err := bind(ctx, endpoint, wanted)
		if err == nil {
			err = socket.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// open returns the listener that is there already, if it is the same.
func (l *listeners) open(ctx context.Context, endpoint meta.Endpoint, all []meta.Endpoint) (_ *listener, err error) {
	opened := &listener{endpoint: endpoint}
	switch running := l.byName[endpoint.Listener]; {
	case running != nil && running.endpoint == endpoint:
		return running, nil
	case running != nil:
		opened.gate, err = running.gate, config.CheckProtocolsKept([]meta.Endpoint{running.endpoint}, all)
	case l.byName == nil && l.security.Gates[endpoint.Listener] != nil:
		opened.gate = l.security.Gates[endpoint.Listener]
	default:
		opened.gate, err = l.security.NewGate(l.settings, endpoint, l.log)
	}
	if err != nil {
		return nil, err
	}
	opened.socket, err = bind(ctx, endpoint, all)
	return opened, err
}

// serve accepts connections on every listener, later ones included, until ctx ends.
func (l *listeners) serve(ctx context.Context, server *wire.Server) error {
	serving, ctx := routine.NewGroupContext(ctx, routine.Unlimited)
	for {
		select {
		case <-ctx.Done():
			return serving.Wait()
		case <-l.opened:
		}
		l.mutex.Lock()
		for name, opened := range l.byName {
			if opened.stop == nil {
				var own context.Context
				own, opened.stop = context.WithCancel(ctx)
				serving.Go(func() error { server.Serve(own, name, opened.socket, opened.gate); return nil })
			}
		}
		l.mutex.Unlock()
	}
}

// withPorts replaces each port 0 with the port that the listener was given.
func (l *listeners) withPorts(endpoints []meta.Endpoint) []meta.Endpoint {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return meta.Map(endpoints, func(endpoint meta.Endpoint) meta.Endpoint {
		if endpoint.Port == 0 {
			endpoint.Port = int32(l.byName[endpoint.Listener].socket.Addr().(*net.TCPAddr).Port)
		}
		return endpoint
	})
}

func bind(ctx context.Context, endpoint meta.Endpoint, all []meta.Endpoint) (net.Listener, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, networkOf(endpoint, all), endpoint.Address())
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %v; free the port or change listeners: %w", endpoint, err)
	}
	return socket, nil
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
	l.mutex.Lock()
	defer l.mutex.Unlock()
	closeExcept(l.byName, nil)
}

// closeExcept closes listeners and their connections.
func closeExcept(all, kept map[string]*listener) {
	for name, listener := range all {
		if listener == kept[name] {
			continue
		}
		if listener.stop != nil {
			listener.stop()
		}
		_ = listener.socket.Close() // fails only if serving has closed it already
	}
}
