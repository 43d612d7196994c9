// Package route carries a command's requests to a cluster. It has the connections to brokers, and the route through a
// bootstrap server. The route through ZooKeeper is in zkroute, and package client is the public face of both.
//
// Invariant: a request is sent again only if it cannot have arrived, or means the same if it arrives twice.
//
// Its locks, Bootstrap.mu and Connections.mu, are taken alone and never across a request.
package route

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

// Route is one way into a cluster.
type Route interface {
	// Request has the cluster answer one of Kafka's admin requests.
	Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error)
	// Document has it answer one of Klamm's own requests that need only ZooKeeper. There is no response if no broker takes it.
	Document(ctx context.Context, request *wire.DocumentRequest) (*wire.DocumentResponse, error)
	// Addresses lists where a live broker listens, likeliest first.
	Addresses(ctx context.Context, broker meta.BrokerID) ([]string, error)
	// Controller names the broker that takes admin requests: meta.NoBroker during an election.
	Controller(ctx context.Context) (meta.BrokerID, error)
	Close()
}

// SilenceMax is how long a registered broker may stay silent before it is taken for dead.
const SilenceMax = 3 * time.Second

// TimeoutOf is how long a request allows for its work.
func (c *Connections) TimeoutOf(request kmsg.Request) time.Duration {
	if timed, ok := request.(kmsg.TimeoutRequest); ok {
		return cmp.Or(time.Duration(max(timed.Timeout(), 0))*time.Millisecond, c.CallTimeout)
	}
	return c.CallTimeout
}

var pollBackoff = routine.Backoff{First: 2 * time.Millisecond, Max: 250 * time.Millisecond}

// Poll calls done, at once and then less and less often, until it reports true or fails.
// If the context's deadline passes first, the error is ErrPending.
func Poll(ctx context.Context, done func() (bool, error)) error {
	for polls := 0; ; polls++ {
		finished, err := done()
		switch {
		case finished && err == nil:
			return nil
		case DeadlinePassed(ctx):
			return ErrPending
		case err != nil:
			return err
		}
		if !pollBackoff.Wait(ctx, polls) {
			if DeadlinePassed(ctx) {
				return ErrPending
			}
			return ctx.Err()
		}
	}
}

// DeadlinePassed asks the clock, because a socket can notice a deadline before the context does.
func DeadlinePassed(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return bounded && !time.Now().Before(deadline)
}
