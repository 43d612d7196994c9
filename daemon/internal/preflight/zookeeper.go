package preflight

import (
	"context"
	"errors"
	"fmt"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// connect reports whether there is a session with the cluster that the disks belong to.
func (t *takeover) connect(ctx context.Context) bool {
	const remedy = "give zookeeper.connect, its chroot and the credentials for ZooKeeper as Kafka has them, KAFKA_OPTS included"
	settings := t.settings.Broker()
	access, err := auth.NewZooKeeper(settings.Security, auth.BrokerJVM(), t.log)
	if err != nil || zkclient.CheckConnect(settings.ZooKeeperConnect) != nil { // Either is among the file's faults.
		t.unchecked("the cluster", errors.New("the settings for ZooKeeper are invalid"), remedy)
		return false
	}
	session, err := zkstore.Connect(ctx, zkclient.Options{
		Connect: settings.ZooKeeperConnect, SessionTimeout: settings.ZooKeeperSessionTimeout,
		ConnectTimeout: settings.ZooKeeperConnectTimeout, FailFast: true, Access: access,
	})
	if err != nil {
		t.blocker("zookeeper", err.Error(), remedy)
		return false
	}
	found, err := session.ClusterID(ctx)
	switch {
	case err != nil:
	case found == "":
		err = fmt.Errorf("ZooKeeper at %s holds no cluster to take over", settings.ZooKeeperConnect)
	case t.identity.Cluster != "" && t.identity.Cluster != found:
		err = fmt.Errorf("the disks belong to cluster %s, but ZooKeeper at %s holds cluster %s", t.identity.Cluster, settings.ZooKeeperConnect, found)
	}
	if err != nil {
		session.Close()
		t.blocker("zookeeper", err.Error(), remedy)
		return false
	}
	t.session = session
	return true
}

func (t *takeover) checkWriteAccess(ctx context.Context) error {
	denied, err := t.session.Unwritable(ctx)
	if len(denied) > 0 {
		t.blocker("zookeeper-acl", "ZooKeeper's ACLs do not let this broker write "+some(denied),
			"log in to ZooKeeper as Kafka does: with the Client section of the JAAS file that KAFKA_OPTS names, or with zookeeper.ssl.keystore.location")
	}
	return err
}

func (t *takeover) checkACLs(ctx context.Context) error {
	if t.security == nil || t.security.Authorizer == nil {
		return nil
	}
	patterns, err := t.session.ACLPatterns(ctx)
	if err == nil {
		_, err = t.session.ACLs(ctx, patterns)
	}
	if errors.Is(err, zkstore.ErrMalformed) {
		t.change("unreadable-acl", fmt.Sprintf("%v, so Klamm would deny its resources to all but the super users", err),
			"delete that znode with zookeeper-shell, and add its ACLs again")
		return nil
	}
	return err
}

func (t *takeover) checkUnsupported(ctx context.Context) error {
	used, err := t.session.Unsupported(ctx)
	if used.KRaftMigration {
		t.blocker("kraft", "the cluster has begun a migration to KRaft", "revert it as Kafka's manual describes, which includes deleting the znode /migration")
	}
	if used.DelegationTokens > 0 {
		t.change("delegation-tokens", fmt.Sprintf("%d delegation tokens are stored, and Klamm accepts none", used.DelegationTokens),
			"give their holders SCRAM users, and expire the tokens with Kafka's kafka-delegation-tokens")
	}
	if len(used.OldConsumerGroups) > 0 {
		t.change("old-clients", "these groups have members that coordinate through ZooKeeper, whose fetches are too old for Klamm: "+some(used.OldConsumerGroups),
			"upgrade those consumers to a client for Kafka 0.11 or later")
	}
	return err
}

func (t *takeover) hasID() bool { return t.identity.Broker != meta.NoBroker }
