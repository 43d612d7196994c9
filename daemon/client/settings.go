package client

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/daemon/internal/auth"
)

const (
	defaultConnectTimeout = 8 * time.Second
	// These two are Kafka's.
	defaultRequestTimeout = 30 * time.Second
	defaultCallTimeout    = 60 * time.Second
)

type settings struct {
	clientID       string
	connectTimeout time.Duration
	requestTimeout time.Duration // for one answer, beyond the time that the request allows for its work
	callTimeout    time.Duration // for a request that states no timeout, retries included
	dialer         auth.Dialer
	zooKeeper      auth.ZooKeeper
}

func settingsOf(options Options) (settings, error) {
	var faults *multierror.Error
	property := func(name string) string { return strings.TrimSpace(options.Properties[name]) }
	duration := func(name string) time.Duration {
		millis, err := strconv.ParseUint(cmp.Or(property(name), "0"), 10, 31)
		if err != nil {
			faults = multierror.Append(faults, fmt.Errorf("%s=%s is not a number of milliseconds", name, property(name)))
			return 0
		}
		return time.Duration(millis) * time.Millisecond
	}
	result := settings{
		clientID:       cmp.Or(property("client.id"), "klamm"),
		requestTimeout: cmp.Or(duration("request.timeout.ms"), defaultRequestTimeout),
		callTimeout:    cmp.Or(duration("default.api.timeout.ms"), defaultCallTimeout),
	}
	result.connectTimeout = cmp.Or(max(options.ConnectTimeout, 0), duration("socket.connection.setup.timeout.ms"),
		min(defaultConnectTimeout, result.requestTimeout, result.callTimeout))
	var brokersErr, zooKeeperErr error
	result.dialer, brokersErr = auth.NewDialer(options.Properties)
	if options.ZooKeeper != "" {
		result.zooKeeper, zooKeeperErr = auth.NewZooKeeper(auth.PropertiesOf(options.Properties), slog.New(slog.DiscardHandler))
	}
	return result, multierror.Append(faults, brokersErr, zooKeeperErr).ErrorOrNil()
}

// libraryOptions is the one place where properties become the client library's options. It names no broker.
func (s settings) libraryOptions() []kgo.Opt {
	options := []kgo.Opt{
		kgo.ClientID(s.clientID), kgo.DisableClientMetrics(),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, s.connectTimeout)
			defer cancel()
			return s.dialer.Dial(ctx, address)
		}),
	}
	if s.dialer.SASL != nil {
		options = append(options, kgo.SASL(s.dialer.SASL))
	}
	return options
}
