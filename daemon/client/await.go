package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"klamm/daemon/internal/routine"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// ErrPending means that time ran out before the awaited state came about. It still may.
var ErrPending = errors.New("timed out")

var pollBackoff = routine.Backoff{First: 2 * time.Millisecond, Max: 250 * time.Millisecond}

// A broker that is silent this long is taken for dead, although still registered.
const brokerSilenceMax = 3 * time.Second

// Poll calls done, at once and then less and less often, until it reports true or fails.
// If the context's deadline passes first, the error is ErrPending.
func Poll(ctx context.Context, done func() (bool, error)) error {
	for polls := 0; ; polls++ {
		finished, err := done()
		switch {
		case finished && err == nil:
			return nil
		case deadlinePassed(ctx):
			return ErrPending
		case err != nil:
			return err
		}
		if !pollBackoff.Wait(ctx, polls) {
			if deadlinePassed(ctx) {
				return ErrPending
			}
			return ctx.Err()
		}
	}
}

// deadlinePassed asks the clock, because a socket can notice a deadline before the context does.
func deadlinePassed(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return bounded && !time.Now().Before(deadline)
}

// TimeoutMillis is a value for a request's timeout field that lets the broker's answer
// arrive before the context's deadline.
func TimeoutMillis(ctx context.Context) int32 {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return 30_000
	}
	return int32(min(max(time.Until(deadline).Milliseconds()*3/4, 1), math.MaxInt32))
}

// AwaitLayout returns once shows holds for the topics as the cluster, and then every live
// broker, describes them. It may call shows from several goroutines.
func (c *Cluster) AwaitLayout(ctx context.Context, topics []string, shows func(*Layout) bool) error {
	var layout *Layout
	err := Poll(ctx, func() (done bool, err error) {
		layout, err = c.Layout(ctx, topics)
		return err == nil && shows(layout), err
	})
	if err != nil {
		return fmt.Errorf("waiting for the cluster to show the change: %w", err)
	}
	return c.awaitBrokers(ctx, layout.BrokerIDs(),
		func() kmsg.Request { return layoutRequest(topics) },
		func(response kmsg.Response) (bool, error) {
			seen, err := layoutOf(response.(*kmsg.MetadataResponse))
			return err == nil && shows(seen), err
		})
}

// awaitBrokers asks each broker until its answer shows a change. One that cannot be reached
// serves no stale answers either, so it is not waited for.
func (c *Cluster) awaitBrokers(ctx context.Context, brokers []int32, request func() kmsg.Request, shows func(kmsg.Response) (bool, error)) error {
	var group errgroup.Group
	for _, broker := range brokers {
		group.Go(func() error {
			err := Poll(ctx, func() (bool, error) {
				probe, cancel := context.WithTimeout(ctx, brokerSilenceMax)
				defer cancel()
				response, err := c.RequestBroker(probe, broker, request())
				switch {
				case err == nil:
					return shows(response)
				case ctx.Err() != nil || deadlinePassed(ctx):
					return false, err
				default:
					return true, nil
				}
			})
			if err != nil {
				return fmt.Errorf("waiting for broker %d to show the change: %w", broker, err)
			}
			return nil
		})
	}
	return group.Wait()
}
