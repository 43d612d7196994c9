package route

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
)

const (
	defaultConnectTimeout = 8 * time.Second
	// These two are Kafka's.
	defaultRequestTimeout = 30 * time.Second
	defaultCallTimeout    = 60 * time.Second
)

// Settings are a client's timeouts and credentials.
type Settings struct {
	ClientID       string
	ConnectTimeout time.Duration
	requestTimeout time.Duration // for one answer, beyond the time that the request allows for its work
	CallTimeout    time.Duration // for a request that states no timeout, retries included
	Dialer         auth.Dialer
	ZooKeeper      auth.ZooKeeper
}

// isRead is true of the properties that ReadSettings may need. A file is often shared with applications that have others.
func isRead(name string) bool {
	return name == "client.id" || slices.ContainsFunc([]string{"security.", "ssl.", "sasl.", "zookeeper."}, func(family string) bool { return strings.HasPrefix(name, family) })
}

// ReadSettings reads Kafka's client properties. A connectTimeout of zero leaves it to them.
func ReadSettings(properties map[string]string, connectTimeout time.Duration, viaZooKeeper bool) (Settings, error) {
	properties, err := config.ResolveReferences(properties, isRead)
	if err != nil {
		return Settings{}, err
	}
	var faults *multierror.Error
	property := func(name string) string { return strings.TrimSpace(properties[name]) }
	duration := func(name string) time.Duration {
		millis, err := strconv.ParseUint(cmp.Or(property(name), "0"), 10, 63)
		if err != nil {
			faults = multierror.Append(faults, fmt.Errorf("%s=%s is not a number of milliseconds", name, property(name)))
			return 0
		}
		return time.Duration(min(millis, math.MaxInt32)) * time.Millisecond
	}
	result := Settings{
		ClientID:       cmp.Or(property("client.id"), "klamm"),
		requestTimeout: cmp.Or(duration("request.timeout.ms"), defaultRequestTimeout),
		CallTimeout:    cmp.Or(duration("default.api.timeout.ms"), defaultCallTimeout),
	}
	result.ConnectTimeout = cmp.Or(max(connectTimeout, 0), duration("socket.connection.setup.timeout.ms"),
		min(defaultConnectTimeout, result.requestTimeout, result.CallTimeout))
	var brokersErr, zooKeeperErr error
	result.Dialer, brokersErr = auth.NewDialer(properties)
	if viaZooKeeper {
		result.ZooKeeper, zooKeeperErr = auth.NewZooKeeper(auth.PropertiesOf(properties), auth.CommandJVM(), slog.New(slog.DiscardHandler))
	}
	return result, multierror.Append(faults, brokersErr, zooKeeperErr).ErrorOrNil()
}

// LibraryOptions is the one place where properties become the client library's options. It names no broker.
func (s Settings) LibraryOptions() []kgo.Opt {
	options := []kgo.Opt{
		kgo.ClientID(s.ClientID), kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(min(max(s.requestTimeout, shortestLibraryTimeout), longestLibraryTimeout)),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, s.ConnectTimeout)
			defer cancel()
			return s.Dialer.Dial(ctx, address)
		}),
	}
	if s.Dialer.SASL != nil {
		options = append(options, kgo.SASL(s.Dialer.SASL))
	}
	return options
}
