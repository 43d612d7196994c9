// Package zkroute is the commands' route through ZooKeeper. It answers Kafka's admin requests in the command's own
// process, with the code that brokers use (metaops and rules), so it works with no broker running. Elections and
// reassignments are written under /admin, and their outcome is read back from the znodes.
//
// Its one lock, Route.mu, guards the choice of session and is held while a new one connects.
package zkroute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/history"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/route"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// outageChecks is how often per connect timeout a waiting request looks whether ZooKeeper is still there.
const outageChecks = 16

// Route answers requests in this process, from znodes.
type Route struct {
	connections *route.Connections
	connect     string
	defaults    *config.Broker
	trimmed     atomic.Bool

	mu      sync.Mutex
	session *zkstore.Session
	closed  bool
}

// Connect returns once ZooKeeper has shown that it holds a cluster.
func Connect(ctx context.Context, connect string, connections *route.Connections) (*Route, error) {
	r := &Route{connections: connections, connect: connect, defaults: config.Defaults()}
	_, err := inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) (zkclient.Node, error) {
		return session.Get(ctx, zkstore.TopicsPath)
	})
	if errors.Is(err, zkclient.ErrNoNode) {
		err = fmt.Errorf("ZooKeeper at %s holds no cluster: no broker has ever started there; "+
			"if the brokers' zookeeper.connect ends in a chroot, add it", connect)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Route) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.session != nil {
		r.session.Close()
	}
}

// liveSession begins a new session if the last has expired. Nothing here depends on keeping one.
func (r *Route) liveSession(ctx context.Context) (*zkstore.Session, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, route.ErrClosed
	}
	if r.session != nil {
		select {
		case <-r.session.Expired():
			r.session.Close()
		default:
			return r.session, nil
		}
	}
	session, err := dial(ctx, r.connections.Settings, zkclient.Options{Connect: r.connect, ProtectAsFound: true})
	if err != nil {
		return nil, err
	}
	if err := session.JoinEvents(ctx); err != nil {
		session.Close()
		return nil, route.Unreachable("no answer from ZooKeeper at %s: %v", r.connect, err)
	}
	r.session = session
	return session, nil
}

func dial(ctx context.Context, settings route.Settings, options zkclient.Options) (*zkstore.Session, error) {
	options.ConnectTimeout, options.FailFast, options.Access = settings.ConnectTimeout, true, settings.ZooKeeper
	session, err := zkstore.Connect(ctx, options)
	if errors.Is(err, zkclient.ErrUnreachable) {
		return nil, route.Unreachable("%v", err)
	} else if errors.Is(err, context.DeadlineExceeded) {
		return nil, route.Unreachable("no answer from ZooKeeper at %s", options.Connect)
	}
	return session, err
}

// Prepare creates the chroot and the empty znodes that a first broker would, and reports whether they were missing.
func Prepare(ctx context.Context, connect string, settings route.Settings) (wasEmpty bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	session, err := dial(ctx, settings, zkclient.Options{Connect: connect, CreateChroot: true})
	if err != nil {
		return false, err
	}
	defer session.Close()
	if node, err := session.LookUp(ctx, zkstore.TopicsPath); node.Exists || err != nil {
		return false, err
	}
	return true, session.EnsureLayout(ctx)
}

// inSession runs work, and cuts it short if ZooKeeper stays away for the connect timeout.
func inSession[T any](ctx context.Context, r *Route, work func(context.Context, *zkstore.Session) (T, error)) (T, error) {
	var none T
	session, err := r.liveSession(ctx)
	if err != nil {
		return none, err
	}
	guarded, stop := context.WithCancel(events.WithActor(ctx, r.actor))
	var guard sync.WaitGroup
	guard.Go(func() {
		awaitOutage(guarded, session, r.connections.ConnectTimeout)
		stop()
	})
	result, err := work(guarded, session)
	cutShort := guarded.Err() != nil && !errors.Is(ctx.Err(), context.Canceled)
	stop()
	guard.Wait()
	if outage := session.Outage(); outage != nil && cutShort {
		return none, route.Unreachable("%v", outage)
	}
	if errors.Is(err, zkclient.ErrExpired) {
		return none, route.Unreachable("lost the session with ZooKeeper at %s; run the command again", r.connect)
	}
	return result, err
}

func awaitOutage(ctx context.Context, session *zkstore.Session, length time.Duration) {
	for missed := 0; missed < outageChecks; {
		if !routine.Pause(ctx, length/outageChecks) {
			return
		}
		if missed++; session.Outage() == nil {
			missed = 0
		}
	}
}

func (r *Route) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	// No broker is there to agree on a version.
	request.SetVersion(request.MaxVersion())
	return inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) (kmsg.Response, error) {
		// The previous command may have written through another server of the ensemble.
		if err := session.Sync(ctx); err != nil {
			return nil, err
		}
		if err := r.boundEvents(ctx, session, request); err != nil {
			return nil, err
		}
		ops := metaops.Ops{Session: session, Defaults: r.defaults, Self: meta.NoBroker}
		switch request := request.(type) {
		case *kmsg.MetadataRequest:
			return readMetadata(ctx, session, request)
		case *kmsg.CreateTopicsRequest:
			return ops.CreateTopics(ctx, request), nil
		case *kmsg.CreatePartitionsRequest:
			return ops.CreatePartitions(ctx, request), nil
		case *kmsg.DeleteTopicsRequest:
			return ops.DeleteTopics(ctx, request), nil
		case *kmsg.DescribeConfigsRequest:
			return ops.DescribeConfigs(ctx, request), nil
		case *kmsg.AlterConfigsRequest:
			return ops.AlterConfigs(ctx, request), nil
		case *kmsg.IncrementalAlterConfigsRequest:
			return ops.IncrementalAlterConfigs(ctx, request), nil
		case *kmsg.DescribeUserSCRAMCredentialsRequest:
			return ops.DescribeUserSCRAMCredentials(ctx, request), nil
		case *kmsg.AlterUserSCRAMCredentialsRequest:
			return ops.AlterUserSCRAMCredentials(ctx, request), nil
		case *kmsg.DescribeClientQuotasRequest:
			return ops.DescribeClientQuotas(ctx, request), nil
		case *kmsg.AlterClientQuotasRequest:
			return ops.AlterClientQuotas(ctx, request), nil
		case *kmsg.DescribeACLsRequest:
			return ops.DescribeACLs(ctx, request), nil
		case *kmsg.CreateACLsRequest:
			return ops.CreateACLs(ctx, request), nil
		case *kmsg.DeleteACLsRequest:
			return ops.DeleteACLs(ctx, request), nil
		case *kmsg.ListPartitionReassignmentsRequest:
			return listReassignments(ctx, session, request)
		case *kmsg.AlterPartitionAssignmentsRequest:
			return r.reassign(ctx, session, request)
		case *kmsg.ElectLeadersRequest:
			return r.elect(ctx, session, request)
		}
		return nil, fmt.Errorf("ZooKeeper cannot answer %s; connect through a broker", kmsg.NameForKey(request.Key()))
	})
}

func (r *Route) Document(ctx context.Context, request *wire.DocumentRequest) (*wire.DocumentResponse, error) {
	return inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) (*wire.DocumentResponse, error) {
		return metaops.Ops{Session: session}.Document(ctx, request), nil
	})
}

// boundEvents trims the history before the first change, for a cluster that has gone back to Apache Kafka.
func (r *Route) boundEvents(ctx context.Context, session *zkstore.Session, request kmsg.Request) error {
	name := kmsg.NameForKey(request.Key())
	reads := name == "Metadata" || strings.HasPrefix(name, "Describe") || strings.HasPrefix(name, "List")
	if reads || !session.HasEvents() || r.trimmed.Swap(true) {
		return nil
	}
	piledUp, err := session.EventsNeedTrimming(ctx)
	if piledUp {
		return session.TrimEvents(ctx, time.Now(), config.Forever)
	}
	return err
}

// Events searches the last few, which are all that ZooKeeper has. It reports false if the cluster has no history.
func (r *Route) Events(ctx context.Context, query events.Query) (page events.Page, recorded bool, err error) {
	page, err = inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) (events.Page, error) {
		recorded = session.HasEvents()
		return history.SearchZooKeeper(ctx, session, query)
	})
	return page, recorded, err
}

// actor is who this process says that it is. Nothing checks that, so whoever can write to ZooKeeper can claim any name.
func (r *Route) actor() events.Actor {
	actor := events.Actor{Principal: "User:" + strconv.Itoa(os.Getuid()), ClientID: r.connections.ClientID, Unproven: true}
	if account, err := user.Current(); err == nil {
		actor.Principal = "User:" + cmp.Or(os.Getenv("SUDO_USER"), account.Username)
	}
	if host, err := os.Hostname(); err == nil {
		actor.Address = host
	}
	return actor
}

func (r *Route) Addresses(ctx context.Context, id meta.BrokerID) ([]string, error) {
	return inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) ([]string, error) {
		node, err := session.Get(ctx, zkstore.BrokerPath(id))
		if errors.Is(err, zkclient.ErrNoNode) {
			return nil, route.NotLive(id)
		}
		if err != nil {
			return nil, err
		}
		broker, err := zkstore.DecodeBroker(id, node)
		if err != nil {
			return nil, fmt.Errorf("broker %d: %w", id, err)
		}
		var addresses []string
		for _, endpoint := range broker.Endpoints {
			if endpoint.Protocol == r.connections.Dialer.Protocol {
				addresses = append(addresses, endpoint.Address())
			}
		}
		if len(addresses) == 0 {
			return nil, fmt.Errorf("broker %d has no %v listener, only %v; give security.protocol in --command-config", id, r.connections.Dialer.Protocol, broker.Endpoints)
		}
		return addresses, nil
	})
}

func (r *Route) Controller(ctx context.Context) (meta.BrokerID, error) {
	return inSession(ctx, r, readController)
}

// readController takes a malformed /controller for none: the brokers will replace it.
func readController(ctx context.Context, session *zkstore.Session) (meta.BrokerID, error) {
	controller, err := session.Controller(ctx)
	if errors.Is(err, zkstore.ErrMalformed) {
		return meta.NoBroker, nil
	}
	return controller, err
}
