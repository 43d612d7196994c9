package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// endlessSessions outlast any test's patience, so only fast failover can end them.
var endlessSessions = settings{"zookeeper.session.timeout.ms": "60000", "replica.lag.time.max.ms": "600000"}

func TestACrashIsNoticedWithoutWaitingForTheSession(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, endlessSessions)
	z := c.znodes()
	controller := z.controller()
	others := c.others(controller)
	topic := c.createTopic(ids{others[0], controller, others[1]})
	sent := c.produce(topic, numbered("a", 10, 0))
	c.kill(others[0])
	c.awaitLeader(topic, controller)
	contains(t, readFile(t, c.Brokers[controller].OutputPath), "taking a broker for dead")
	c.kill(controller)
	c.awaitLeader(topic, others[1])
	contains(t, readFile(t, c.Brokers[others[1]].OutputPath), "taking a broker for dead")
	c.holds(topic, append(sent, c.produce(topic, numbered("b", 10, 0))...))
}

func TestTheLastReplicaStandingMayLoseItsPageCache(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0, 1, 2})
	sent := c.produce(topic, numbered("a", 100, 100))
	c.stop(1)
	c.stop(2)
	c.awaitISR(topic, 0)
	c.kill(0)
	must(t, os.Truncate(c.segments(0, topic)[0], 50))
	c.start(0)
	c.start(1)
	c.awaitLeader(topic, -1)
	c.start(2)
	c.awaitISR(topic, 0, 1, 2)
	c.holds(topic, sent)
	c.awaitIdenticalReplicas(topic, 0, 1, 2)
}

func TestWhatWasDeletedOrMovedInABrokersAbsenceIsDeleted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	z := c.znodes()
	deleted, moved, kept := c.createTopic(ids{0, 2}), c.createTopic(ids{0, 2}), c.createTopic(ids{0, 2})
	for _, topic := range []string{deleted, moved, kept} {
		c.produce(topic, numbered("a", 3, 0))
	}
	c.stop(2)
	c.run("kafka-topics", "--delete", "--topic", deleted)
	z.awaitGone("/brokers/topics/" + deleted)
	c.reassign(planFile(t, moved, 0, 1), "--execute").exits(0)
	c.awaitAssignment(moved, ids{0, 1})
	epoch := z.controllerEpoch()
	z.delete("/controller") // so that no controller remembers what broker 2 holds
	eventually(t, func() error { return differs("controller epoch", z.controllerEpoch(), epoch+1) })

	c.start(2)
	c.awaitISR(kept, 0, 2)
	for _, topic := range []string{deleted, moved} {
		awaitGone(t, c.replicaDir(2, topic))
		segments, err := filepath.Glob(filepath.Join(c.Brokers[2].LogDir, "klamm+aside-0", "*", topic+"-0", "*.log"))
		must(t, err)
		equal(t, fmt.Sprint("segments of ", topic, " that were set aside"), len(segments), 0)
	}
}
