package client

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/internal/meta"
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
	if protocol := property("security.protocol"); protocol != "" && !strings.EqualFold(protocol, meta.Plaintext.String()) {
		faults = multierror.Append(faults, fmt.Errorf("security.protocol=%s is not supported; use a PLAINTEXT listener", protocol))
	}
	result := settings{
		clientID:       cmp.Or(property("client.id"), "klamm"),
		requestTimeout: cmp.Or(duration("request.timeout.ms"), defaultRequestTimeout),
		callTimeout:    cmp.Or(duration("default.api.timeout.ms"), defaultCallTimeout),
	}
	result.connectTimeout = cmp.Or(max(options.ConnectTimeout, 0), duration("socket.connection.setup.timeout.ms"),
		min(defaultConnectTimeout, result.requestTimeout, result.callTimeout))
	return result, faults.ErrorOrNil()
}
