package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/sandboxzk"
)

const (
	loopback        = "127.0.0.1"
	sandboxListener = "PLAINTEXT"
)

// SandboxOptions describes a cluster that runs in one process, on loopback.
type SandboxOptions struct {
	// Brokers is how many to run. With none, the ZooKeeper-compatible store runs alone.
	Brokers int
	// Dir keeps the cluster across restarts.
	Dir string
	// Port is the first broker's, and the others take the next ones. Zero, here and for ZooKeeperPort, picks free ports.
	Port, ZooKeeperPort int
	// Version is the release that the brokers report as their own.
	Version string
	// Log may be nil.
	Log *slog.Logger
	// Ready, unless nil, is called once every broker serves.
	Ready func(bootstrapServers []string, zooKeeper string)
}

// RunSandbox runs brokers and the store that coordinates them until ctx ends.
func RunSandbox(ctx context.Context, options SandboxOptions) (err error) {
	if options.Brokers < 0 || options.Dir == "" {
		return errors.New("a sandbox needs a folder, and zero or more brokers")
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	store, err := sandboxzk.Start(sandboxzk.Options{
		Dir: filepath.Join(options.Dir, "zookeeper"), Address: net.JoinHostPort(loopback, strconv.Itoa(options.ZooKeeperPort)), Log: options.Log,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	brokers := make([]*broker, options.Brokers)
	for id := range brokers {
		settings, err := config.Parse(options.brokerProperties(id, store.Address()))
		if err != nil {
			return err
		}
		settings.Descriptors = settings.Descriptors.SharedBy(options.Brokers)
		brokers[id] = newBroker(settings, options.Log.With("broker", id))
		brokers[id].version = cmp.Or(options.Version, brokers[id].version)
	}
	cluster, ctx := routine.NewGroupContext(ctx, routine.Unlimited)
	for _, broker := range brokers {
		cluster.Go(func() error { return broker.run(ctx) })
	}
	cluster.Go(func() error {
		if addresses, ready := awaitBrokers(ctx, brokers); ready && options.Ready != nil {
			options.Ready(addresses, store.Address())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-store.Stopped():
			return errors.New("the sandbox's store has stopped")
		}
	})
	return cluster.Wait()
}

func (o SandboxOptions) brokerProperties(id int, zooKeeper string) map[string]string {
	port := 0
	if o.Port != 0 {
		port = o.Port + id
	}
	replicas := min(o.Brokers, 3)
	return map[string]string{
		"broker.id":                                strconv.Itoa(id),
		"listeners":                                fmt.Sprintf("%s://%s:%d", sandboxListener, loopback, port),
		"log.dirs":                                 filepath.Join(o.Dir, fmt.Sprintf("broker-%d", id)),
		"zookeeper.sasl.client":                    "false", // whatever KAFKA_OPTS has for another ZooKeeper
		"zookeeper.connect":                        zooKeeper,
		"klamm.deleted.topic.retention.ms":         "86400000",
		"default.replication.factor":               strconv.Itoa(replicas),
		"transaction.state.log.replication.factor": strconv.Itoa(replicas),
		"transaction.state.log.min.isr":            strconv.Itoa(replicas/2 + 1),
		"offsets.topic.replication.factor":         strconv.Itoa(replicas),
		"controlled.shutdown.enable":               "false", // all stop together, so there is no one to hand over to
	}
}

// awaitBrokers returns the brokers' addresses once each has heard of all the others.
// The controller reaches a broker only after it has replaced any registration left by a crash.
func awaitBrokers(ctx context.Context, brokers []*broker) (addresses []string, ready bool) {
	selves := make([]meta.Broker, len(brokers))
	for id, broker := range brokers {
		if _, ready := broker.view.Await(ctx, func(cluster *meta.Cluster) (known bool) {
			selves[id], known = cluster.Broker(meta.BrokerID(id))
			return known
		}); !ready {
			return nil, false
		}
		endpoint, _ := selves[id].Endpoint(sandboxListener)
		addresses = append(addresses, endpoint.Address())
	}
	for _, broker := range brokers {
		for _, peer := range selves {
			if _, ready := broker.view.Await(ctx, func(cluster *meta.Cluster) bool {
				known, _ := cluster.Broker(peer.ID)
				return known.SameAddresses(peer)
			}); !ready {
				return nil, false
			}
		}
	}
	return addresses, true
}
