package daemon

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func TestFollowersReplicateUnderEverySetting(t *testing.T) {
	for name, settings := range map[string]map[string]string{
		"no fetch sessions":  {"max.incremental.fetch.session.cache.slots": "0"},
		"Kafka 2.8 versions": {"inter.broker.protocol.version": "2.8"},
		"several fetchers":   {"num.replica.fetchers": "3"},
		"tiny fetches":       {"replica.fetch.max.bytes": "1", "replica.fetch.response.max.bytes": "1"},
		// A new partition that had to wait for the poll under way would time its write out.
		"endless polls": {"replica.fetch.wait.max.ms": "600000", "replica.lag.time.max.ms": "600000", "replica.socket.timeout.ms": "900000"},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 2, settings)
			for topic := range 3 {
				name := strconv.Itoa(topic)
				c.create(name, map[string]string{"min.insync.replicas": "2"}, []int32{0, 1}, []int32{0, 1})
				for index := range int32(2) {
					id := meta.PartitionID{Topic: name, Index: index}
					c.brokers[0].write(id, "a")
					if end := c.brokers[1].store.Log(id).LogEndOffset(); end != 1 {
						t.Fatalf("%v was acknowledged while its follower ended at %d", id, end)
					}
				}
			}
		})
	}
}

func TestAFollowerBehindTheLeadersStartBeginsAfresh(t *testing.T) {
	c := startCluster(t, 2, nil)
	c.create(orders.Topic, nil, []int32{0, 1})
	c.brokers[0].write(orders, "copied")
	c.brokers[1].stop()
	for range 4 {
		c.brokers[0].write(orders, "missed")
	}
	if err := c.brokers[0].store.Log(orders).AdvanceStartOffset(3); err != nil {
		t.Fatal(err)
	}
	c.start(1, c.brokers[1].dir)
	c.awaitISR(orders, 0, 2)
	if log := c.brokers[1].store.Log(orders); log.LogStartOffset() != 3 || log.LogEndOffset() != 5 {
		t.Errorf("the follower holds %d to %d", log.LogStartOffset(), log.LogEndOffset())
	}
}

func TestABrokerRejoinsAfterLosingItsRegistration(t *testing.T) {
	c := startCluster(t, 2, nil)
	c.create(orders.Topic, nil, []int32{0, 1})
	follower := c.brokers[1]
	partitionEpoch := func() int32 {
		node, err := c.brokers[0].membership.session.Load().Get(t.Context(), zkstore.StatePath(orders))
		if err != nil {
			t.Fatal(err)
		}
		return node.Version
	}
	for _, lose := range []func(*zkstore.Session){
		func(session *zkstore.Session) { c.zooKeeper.ExpireSession(session.ID()) },
		func(*zkstore.Session) {
			if err := c.brokers[0].membership.session.Load().Commit(t.Context(), zkclient.Delete(zkstore.BrokerPath(1), zkclient.AnyVersion)); err != nil {
				t.Fatal(err)
			}
		},
	} {
		before := partitionEpoch()
		lose(follower.membership.session.Load())
		until(t, "the follower has left the ISR and come back", func() bool {
			changes := partitionEpoch() - before
			state, _ := c.brokers[0].view.Cluster().Partition(orders)
			return changes >= 2 && len(state.ISR) == 2
		})
		c.brokers[0].write(orders, "a")
	}
	if end := follower.store.Log(orders).LogEndOffset(); end != 2 {
		t.Errorf("the follower ends at %d", end)
	}
}

// slowStart calls interrupt whenever the broker opens the given file.
type slowStart struct {
	vfs.FS
	file      string
	interrupt func()
}

func (s slowStart) OpenWritable(path string) (vfs.File, error) {
	if strings.Contains(path, s.file) {
		s.interrupt()
	}
	return s.FS.OpenWritable(path)
}

func TestASessionThatExpiresDuringTheStartDoesNotEndIt(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.brokers = append(c.brokers, nil)
	var expired atomic.Int64
	c.disks = slowStart{vfs.OS, "klamm-incarnation", sync.OnceFunc(func() {
		expired.Store(c.brokers[1].membership.session.Load().ID())
		c.zooKeeper.ExpireSession(expired.Load())
	})}
	c.start(1, t.TempDir())
	if current := c.brokers[1].membership.session.Load().ID(); expired.Load() == 0 || current == expired.Load() {
		t.Errorf("session %x expired, and it serves under %x", expired.Load(), current)
	}
}
