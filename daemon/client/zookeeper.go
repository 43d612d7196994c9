package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// outageChecks is how often per connect timeout a waiting request looks whether ZooKeeper is still there.
const outageChecks = 16

// zooKeeperRoute answers requests in this process, from znodes.
type zooKeeperRoute struct {
	connections *connections
	connect     string
	defaults    *config.Broker

	mu      sync.Mutex
	session *zkstore.Session
	closed  bool
}

func connectZooKeeper(ctx context.Context, connect string, connections *connections) (*zooKeeperRoute, error) {
	r := &zooKeeperRoute{connections: connections, connect: connect, defaults: config.Defaults()}
	_, err := inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) (zkclient.Node, error) {
		return session.Get(ctx, zkstore.TopicsPath)
	})
	if errors.Is(err, zkclient.ErrNoNode) {
		err = fmt.Errorf("ZooKeeper at %s holds no cluster: no broker has ever started there; "+
			"if the brokers' zookeeper.connect ends in a chroot, add it", connect)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *zooKeeperRoute) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.session != nil {
		r.session.Close()
	}
}

// liveSession begins a new session if the last has expired. Nothing here depends on keeping one.
func (r *zooKeeperRoute) liveSession(ctx context.Context) (*zkstore.Session, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errClosed
	}
	if r.session != nil {
		select {
		case <-r.session.Expired():
			r.session.Close()
		default:
			return r.session, nil
		}
	}
	session, err := zkstore.Connect(ctx, zkclient.Options{
		Connect: r.connect, ConnectTimeout: r.connections.connectTimeout, FailFast: true, Access: r.connections.zooKeeper, ProtectAsFound: true,
	})
	if errors.Is(err, zkclient.ErrUnreachable) {
		return nil, &unreachableError{message: err.Error()}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, &unreachableError{message: "no answer from ZooKeeper at " + r.connect}
	}
	if err != nil {
		return nil, err
	}
	r.session = session
	return session, nil
}

// inSession runs work, and cuts it short if ZooKeeper stays away for the connect timeout.
func inSession[T any](ctx context.Context, r *zooKeeperRoute, work func(context.Context, *zkstore.Session) (T, error)) (T, error) {
	var none T
	session, err := r.liveSession(ctx)
	if err != nil {
		return none, err
	}
	guarded, stop := context.WithCancel(ctx)
	var guard sync.WaitGroup
	guard.Go(func() {
		awaitOutage(guarded, session, r.connections.connectTimeout)
		stop()
	})
	result, err := work(guarded, session)
	cutShort := guarded.Err() != nil && !errors.Is(ctx.Err(), context.Canceled)
	stop()
	guard.Wait()
	if outage := session.Outage(); outage != nil && cutShort {
		return none, &unreachableError{message: outage.Error()}
	}
	if errors.Is(err, zkclient.ErrExpired) {
		return none, &unreachableError{message: fmt.Sprintf("lost the session with ZooKeeper at %s; run the command again", r.connect)}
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

func (r *zooKeeperRoute) request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	// No broker is there to settle on a version.
	request.SetVersion(request.MaxVersion())
	return inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) (kmsg.Response, error) {
		// The previous command may have written through another server of the ensemble.
		if err := session.Sync(ctx); err != nil {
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

func (r *zooKeeperRoute) addresses(ctx context.Context, id meta.BrokerID) ([]string, error) {
	return inSession(ctx, r, func(ctx context.Context, session *zkstore.Session) ([]string, error) {
		node, err := session.Get(ctx, zkstore.BrokerPath(id))
		if errors.Is(err, zkclient.ErrNoNode) {
			return nil, notLive(id)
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
			if endpoint.Protocol == r.connections.dialer.Protocol {
				addresses = append(addresses, endpoint.Address())
			}
		}
		if len(addresses) == 0 {
			return nil, fmt.Errorf("broker %d has no %v listener, only %v; give security.protocol in --command-config", id, r.connections.dialer.Protocol, broker.Endpoints)
		}
		return addresses, nil
	})
}

func (r *zooKeeperRoute) controller(ctx context.Context) (meta.BrokerID, error) {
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
