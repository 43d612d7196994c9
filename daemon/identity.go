package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// probeTimeout is how long the holder of this broker's id has to show that it is alive.
const probeTimeout = time.Second

// claimIdentity connects to ZooKeeper, determines which broker of which cluster this is, and waits until that id and its addresses are free.
func (b *broker) claimIdentity(ctx context.Context) (err error) {
	m := &membership{store: b.store, settings: b.settings, security: b.security, quotas: b.quotas, log: b.log, version: b.version, identity: b.store.Identity()}
	if m.identity.Broker == meta.NoBroker || m.identity.Cluster == "" {
		if m.contents, err = b.store.Contents(); err != nil {
			return err
		}
	}
	if err := m.connect(ctx); err != nil {
		return err
	}
	if err = m.determineIdentity(ctx); err == nil {
		// The overrides may have other addresses, certificates and logins than the file.
		err = m.session.Load().ReloadConfigs(ctx, b.settings, []zkstore.Entity{zkstore.DefaultBrokerEntity, zkstore.BrokerEntity(m.identity.Broker)})
	}
	if settings := b.settings.Broker(); err == nil && (settings.HasStoredSecurity() || settings.MayStorePasswords()) {
		b.security, err = auth.Load(b.settings, b.log)
		m.security = b.security
	}
	if err == nil {
		b.membership, b.peers = m, wire.NewPeers(b.settings.Broker(), m.identity.Broker).Secured(b.security)
		err = m.clearPredecessor(ctx, b.peers)
	}
	if err == nil {
		err = m.awaitAddresses(ctx, b.peers)
	}
	if err != nil {
		m.close()
	}
	return err
}

// connect begins a session with the cluster that the disk belongs to, and writes nothing to any other.
func (m *membership) connect(ctx context.Context) error {
	settings, mayFound := m.settings.Broker(), m.identity.Cluster == "" && len(m.contents.WithLogs) == 0
	session, err := zkstore.Connect(ctx, zkclient.Options{
		Connect: settings.ZooKeeperConnect, SessionTimeout: settings.ZooKeeperSessionTimeout,
		ConnectTimeout: settings.ZooKeeperConnectTimeout, CreateChroot: mayFound, Access: m.security.ZooKeeper, Log: m.log,
	})
	if errors.Is(err, zkclient.ErrNoChroot) {
		return m.wrongCluster("")
	} else if err != nil {
		return err
	}
	found, err := session.ClusterID(ctx)
	if err == nil && !mayFound && (found == "" || m.identity.Cluster != "" && found != m.identity.Cluster) {
		err = m.wrongCluster(found)
	}
	if err == nil {
		err = session.EnsureLayout(ctx)
	}
	if err == nil {
		err = session.BeginEvents(ctx)
	}
	if err != nil {
		session.Close()
		return err
	}
	m.session.Store(session)
	return nil
}

func (m *membership) wrongCluster(found string) error {
	if m.identity.Cluster == "" {
		return m.noClusterForLogs()
	}
	holds := "holds cluster " + found
	if found == "" {
		holds = "holds no cluster"
	}
	return fmt.Errorf("meta.properties says that this disk belongs to cluster %s, but ZooKeeper at %s %s: "+
		"zookeeper.connect or its chroot is probably mistyped, or ZooKeeper has lost its data, which klamm restore rebuilds from the brokers' disks; no data was touched",
		m.identity.Cluster, m.settings.Broker().ZooKeeperConnect, holds)
}

func (m *membership) determineIdentity(ctx context.Context) (err error) {
	settings, session, onDisk := m.settings.Broker(), m.session.Load(), m.identity.Broker
	if m.identity.Cluster == "" {
		if m.identity.Cluster, err = session.CreateClusterID(ctx); err != nil {
			return err
		}
	}
	switch {
	case settings.ID != meta.NoBroker:
		m.identity.Broker = settings.ID
	case onDisk == meta.NoBroker && settings.GenerateID:
		if err = m.checkNewBroker(ctx); err == nil {
			m.identity.Broker, err = session.NextBrokerID(ctx, settings.ReservedIDMax)
		}
	case onDisk == meta.NoBroker:
		err = errors.New("this broker has no id; set broker.id, or broker.id.generation.enable=true")
	}
	// A new disk is claimed only once the id has proved to be free.
	if err != nil || onDisk == meta.NoBroker {
		return err
	}
	return m.store.Claim(m.identity)
}

// clearPredecessor returns once no earlier session holds this broker's id.
func (m *membership) clearPredecessor(ctx context.Context, peers *wire.Peers) error {
	session, id := m.session.Load(), m.identity.Broker
	watcher := session.NewWatcher()
	defer watcher.Close()
	patience, cancel := context.WithTimeout(ctx, m.expiryTimeMax())
	defer cancel()
	for {
		node, err := watcher.Get(ctx, zkstore.BrokerPath(id))
		if errors.Is(err, zkclient.ErrNoNode) {
			return nil
		} else if err != nil {
			return err
		}
		holder, err := zkstore.DecodeBroker(id, node)
		if err != nil {
			return fmt.Errorf("broker id %d is taken by a znode that no broker wrote; remove it: %w", id, err)
		}
		if answers(ctx, peers, holder) {
			return fmt.Errorf("broker id %d belongs to a live broker at %v; give this one another broker.id and its own log.dirs", id, holder.Endpoints)
		}
		// This process holds the lock on the disk that the session served, so its process is gone.
		if node.Owner != 0 && node.Owner == m.store.LastSession() {
			m.log.Info("replacing the registration that this broker left when it last stopped")
			return session.EvictSession(ctx, id, node.Owner)
		}
		m.log.Info("waiting for an earlier registration of this broker id to expire", "id", id, "registered_at", holder.Endpoints)
		if _, err := watcher.Wait(patience); err != nil {
			return fmt.Errorf("broker id %d is still registered at %v; stop that broker, or give this one another broker.id: %w", id, holder.Endpoints, err)
		}
	}
}

// expiryTimeMax is how long a dead broker may stay registered. ZooKeeper gives every session its whole timeout again when it elects a leader.
func (m *membership) expiryTimeMax() time.Duration {
	settings := m.settings.Broker()
	return 2*settings.ZooKeeperSessionTimeout + settings.ZooKeeperConnectTimeout
}

func answers(ctx context.Context, peers *wire.Peers, broker meta.Broker) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client := peers.Client(broker)
	defer client.Close()
	_, err := client.RequestUpTo(ctx, kmsg.NewPtrApiVersionsRequest(), 0)
	return err == nil
}

// chooseIncarnation comes before the broker first registers. Disks that come from a snapshot, or that return after a
// start on their empty mount points, look cleanly stopped and complete. Only ZooKeeper can tell that they missed a run.
func (m *membership) chooseIncarnation(ctx context.Context, session *zkstore.Session) (err error) {
	if m.hasJoined {
		return nil
	}
	if err := session.ReplaceLastRun(ctx, m.identity.Broker, m.store.RunID(), m.store.CheckLastRun); err != nil {
		return err
	}
	m.presence.Incarnation, err = m.store.Incarnation()
	return err
}
