package client

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/route"
	"klamm/daemon/internal/routine"
)

// Commands are short-lived, so they look again much sooner than the library would.
var libraryBackoff = routine.Backoff{First: 25 * time.Millisecond, Max: time.Second}

const libraryRetriesMax = 1000 // the call's timeout comes first

// NewClient returns a franz-go client of the live brokers, on either route, for records, offsets
// and groups. It connects as the Cluster does, and then heeds the options. The caller closes it.
func (c *Cluster) NewClient(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return nil, err
	}
	var seeds []string
	err = route.Unreachable("no broker is running, and only brokers know of records, offsets and groups; start one")
	for _, broker := range layout.Brokers {
		addresses, failure := c.route.Addresses(ctx, meta.BrokerID(broker.ID))
		if failure != nil {
			err = failure
			continue
		}
		seeds = append(seeds, addresses[0])
	}
	if len(seeds) == 0 {
		return nil, err
	}
	return kgo.NewClient(slices.Concat(c.connections.LibraryOptions(), []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.MetadataMinAge(4 * libraryBackoff.First),
		kgo.RequestRetries(libraryRetriesMax),
		kgo.RetryTimeout(c.connections.CallTimeout),
		kgo.RetryBackoffFn(libraryBackoff.Delay),
	}, options)...)
}
