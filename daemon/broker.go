package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"klamm/daemon/internal/api"
	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/backup"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/controller"
	"klamm/daemon/internal/fetcher"
	"klamm/daemon/internal/group"
	"klamm/daemon/internal/history"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/observe"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/roles"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/txn"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
)

// Run is a broker. It serves until ctx ends, then hands its partitions to other brokers, syncs its logs and returns
// nil. The logger may be nil.
func Run(ctx context.Context, cfg *Config, log *slog.Logger) error {
	b := newBroker(cfg.broker, cmp.Or(log, slog.New(slog.DiscardHandler)))
	b.version = cmp.Or(cfg.Version, b.version)
	return b.run(ctx)
}

// broker wires the parts together, and starts and stops them in order.
type broker struct {
	settings *config.Live
	quotas   *quota.Manager
	view     *meta.MetadataCache
	log      *slog.Logger
	logLevel *config.LogLevel
	disks    vfs.FS
	load     *load.Meter
	version  string

	security   *auth.Broker
	observer   *observe.Server
	store      *storage.Store
	membership *membership
	peers      *wire.Peers
	replicas   *replica.Manager
	fetchers   *fetcher.Pool
}

func newBroker(settings *config.Broker, log *slog.Logger) *broker {
	b := &broker{settings: config.NewLive(settings), view: meta.NewMetadataCache(), disks: vfs.OS, version: "unknown"}
	b.quotas = quota.NewManager(b.settings)
	b.log, b.logLevel = config.AdjustableLog(log)
	return b
}

// run touches no data until it is sure that disk, settings and ZooKeeper are of one cluster and one broker.
func (b *broker) run(ctx context.Context) (err error) {
	reportIgnoredSettings(b.settings.Broker(), b.log)
	if b.security, err = auth.LoadFile(b.settings, b.log); err != nil {
		return err
	}
	if b.observer, err = observe.Start(ctx, b.settings.Broker(), b.log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.observer.Close()) }()
	if b.store, err = storage.Open(storage.Options{FS: b.disks, Settings: b.settings, Log: b.log}); err != nil {
		return err
	}
	defer func() {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = nil // stopped while starting
		}
		if err = errors.Join(err, b.store.Close()); err == nil {
			b.log.Info("stopped")
		}
	}()

	for err = b.claimIdentity(ctx); errors.Is(err, zkclient.ErrExpired); err = b.claimIdentity(ctx) {
		b.log.Warn("the ZooKeeper session ended while starting; beginning another")
	}
	if err != nil {
		return err
	}
	defer b.membership.close()
	if err := b.store.Load(ctx); err != nil {
		return err
	}
	listeners, err := listen(ctx, b.settings, b.security, b.log)
	if err != nil {
		return err
	}
	defer listeners.close()
	return b.serve(ctx, listeners)
}

func (b *broker) serve(ctx context.Context, listeners *listeners) error {
	self, link := b.membership.identity.Broker, b.peers.ControllerLink(b.view)
	defer link.Close()
	b.load = load.NewMeter()
	b.replicas = replica.NewManager(replica.Options{Self: self, Store: b.store, Settings: b.settings, View: b.view, Controller: link, Load: b.load, Log: b.log})
	b.fetchers = fetcher.NewPool(b.replicas, b.peers)
	defer b.fetchers.Close()
	groups := group.NewCoordinator(b.settings, b.view, b.membership.session.Load, b.log)
	defer groups.Close()
	recorder := history.NewRecorder(self, b.membership.session.Load, b.log)
	journal := history.NewKeeper(history.Options{
		Self: self, Settings: b.settings, FS: b.disks, Store: b.store, Peers: b.peers, Session: b.membership.session.Load, Log: b.log,
	})
	copies := backup.NewKeeper(b.disks, b.store.WritableDirs, b.log)
	elections := &controller.ElectionCounts{}
	candidate := controller.New(controller.Options{Self: self, Elections: elections, History: recorder, Settings: b.settings, Peers: b.peers, Log: b.log})
	transactions := txn.New(txn.Options{
		Self: self, Replicas: b.replicas, Settings: b.settings, View: b.view, Peers: b.peers, Session: b.membership.session.Load, Log: b.log,
	})
	defer transactions.Close()
	applier := roles.New(roles.Options{
		Self: self, Settings: b.settings, View: b.view, Store: b.store, Replicas: b.replicas, Fetchers: b.fetchers,
		Groups: groups, Transactions: transactions, Session: b.membership.session.Load, Log: b.log,
	})
	handler := api.NewHandler(api.Options{
		Self: self, ClusterID: b.membership.identity.Cluster, Settings: b.settings, View: b.view, Store: b.store,
		Replicas: b.replicas, Roles: applier, Groups: groups, Controller: candidate, Authorizer: b.security.Authorizer,
		Transactions: transactions, Peers: b.peers, Session: b.membership.session.Load, Log: b.log, LogLevel: b.logLevel, Quotas: b.quotas,
		TryListeners: listeners.try, Version: b.version, Load: b.load, History: recorder, Journal: journal, Backup: copies,
	})

	// The parts outlive ctx: handing over leadership needs all of them.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	defer parts.Wait()
	defer stop()
	var stalls replica.StallDetector
	failed, joined := make(chan error, 1), make(chan struct{})
	start := func(part func() error) {
		parts.Go(func() {
			if err := routine.Contain(part); err != nil {
				select {
				case failed <- err:
				default:
					b.log.Error("another part of the broker failed as it stopped", "error", err)
				}
			}
		})
	}

	start(func() error {
		return b.membership.keep(running, duties{
			listeners:       listeners,
			registered:      b.replicas.SetBrokerEpoch,
			joined:          sync.OnceFunc(func() { close(joined) }),
			prepare:         applier.DeleteRecordedReplicas,
			followDeletions: applier.FollowDeletions,
			followEvents:    journal.Follow,
			followMetadata:  copies.Follow,
			campaign:        candidate.Run,
			checkDisks:      func() error { return b.checkStall(&stalls) },
			watchDisks:      func(ctx context.Context) error { return b.awaitStall(ctx, &stalls) },
		})
	})
	select {
	case <-joined:
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}

	start(func() error { return b.store.Run(running) })
	start(func() error { b.replicas.Run(running); return nil })
	start(func() error { b.fetchers.FollowSettings(running); return nil })
	start(func() error { b.load.Run(running); return nil })
	start(func() error { recorder.Run(running); return nil })
	start(func() error { applier.ReportDisks(running); return nil })
	server := wire.NewServer(b.observer.Meter(handler), b.settings, b.log).Limited(b.quotas)
	start(func() error { return listeners.serve(running, server) })
	b.observer.Watch(&observe.Broker{
		Replicas: b.replicas, Controller: candidate, Tally: elections, Groups: groups, Peers: b.peers, Quotas: b.quotas,
		Session: b.membership.session.Load, Registered: b.membership.registered.Load, Version: b.version, Load: b.load, Server: server,
	})
	defer b.observer.Watch(nil)
	b.log.Info("serving", "id", self, "listeners", b.membership.advertised.Load().Endpoints, "cluster", b.membership.identity.Cluster)

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		b.observer.Watch(nil)
		b.handOver(running)
		patience, cancel := context.WithTimeout(running, lastEventsWaitMax)
		defer cancel()
		recorder.Flush(patience)
		b.saveMetadata(running, copies)
		return nil
	}
}

// lastEventsWaitMax is how long a stopping broker waits for ZooKeeper to take its last events.
const lastEventsWaitMax = time.Second

// lastCopyWaitMax allows for a broker that stops before it has first read a large cluster.
const lastCopyWaitMax = 10 * time.Second

func (b *broker) saveMetadata(ctx context.Context, copies *backup.Keeper) {
	ctx, cancel := context.WithTimeout(ctx, lastCopyWaitMax)
	defer cancel()
	prompt, cancelPrompt := context.WithTimeout(ctx, lastEventsWaitMax)
	defer cancelPrompt()
	err := b.membership.session.Load().Sync(prompt) // Only a ZooKeeper that answers is worth the longer wait.
	if err == nil {
		err = copies.Flush(ctx)
	}
	if err != nil {
		b.log.Warn("the copy of the cluster's metadata on this broker's disks may lack the last changes", "error", err)
	}
}

// stallChecks is how often a broker looks for a hung disk within klamm.disk.stall.timeout.ms.
const stallChecks = 5

// awaitStall returns an error once a write has hung for too long. The broker then leaves the
// cluster, which moves its leaderships without any help from that disk.
func (b *broker) awaitStall(ctx context.Context, stalls *replica.StallDetector) error {
	timeout := b.settings.Broker().DiskStallTimeout
	for ticks := time.Tick(timeout / stallChecks); ; {
		if err := b.checkStall(stalls); err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

func (b *broker) checkStall(stalls *replica.StallDetector) error {
	if work, stalledFor := stalls.Longest(b.replicas, time.Now()); stalledFor >= b.settings.Broker().DiskStallTimeout {
		return fmt.Errorf("%s has hung for %v; check the disk", work, stalledFor.Round(time.Millisecond))
	}
	return nil
}
