package e2e

import (
	"fmt"
	"testing"
)

func (z znodes) awaitElectionAfter(epoch int) (controller int32) {
	z.t.Helper()
	eventually(z.t, func() error { return differs("the epoch has risen", z.controllerEpoch() > epoch, true) })
	return z.controller()
}

func TestControllerIsReelected(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	z := c.znodes()
	epoch := z.controllerEpoch()
	z.delete("/controller")
	controller := z.awaitElectionAfter(epoch)
	equal(t, "epoch after a delete", z.controllerEpoch(), epoch+1)

	c.kill(controller)
	z.awaitElectionAfter(epoch + 1)
	equal(t, "epoch after a crash", z.controllerEpoch(), epoch+2)
	c.createTopic(c.others(controller))
}

func TestOverwritingTheControllerZnodeStartsAnElection(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	z := c.znodes()
	epoch := z.controllerEpoch()
	z.set("/controller", fmt.Sprintf(`{"version":1,"brokerid":%d,"timestamp":"0"}`, c.others(z.controller())[0]))
	z.awaitElectionAfter(epoch)
	c.createTopic(ids{0, 1, 2})
}

func TestSecondTermRemembersNothingOfTheFirst(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	z := c.znodes()
	first, second := c.controllerAndOther()
	moved, deleted := c.createTopic(ids{second}), c.createTopic(ids{first, second})
	sent := c.produce(moved, numbered("m", 10, 0))

	// The first controller loses its place but keeps running, with whatever it holds in memory.
	must(t, c.Brokers[first].Pause())
	equal(t, "controller", z.controller(), second)
	must(t, c.Brokers[first].Resume())
	c.awaitISR(deleted, first, second)
	c.reassign(planFile(t, moved, first), "--execute").exits(0)
	c.awaitAssignment(moved, ids{first})
	c.run("kafka-topics", "--delete", "--topic", deleted)
	z.awaitGone("/brokers/topics/" + deleted)

	c.stop(second)
	equal(t, "controller", z.controller(), first)
	c.start(second)
	c.awaitAssignment(moved, ids{first})
	c.holds(moved, sent)
	equal(t, "topics", c.run("kafka-topics", "--list"), moved+"\n")
	must(t, c.CreateTopic(patiently(t), deleted, []ids{{second}}, nil))
}

func TestControllerActsOnAdminZnodes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	z, topic := c.znodes(), c.createTopic(ids{0, 1})
	z.create("/admin/reassign_partitions", planText(t, move{topic, 0, ids{2, 0}}))
	z.awaitGone("/admin/reassign_partitions")
	c.awaitAssignment(topic, ids{2, 0})
	equal(t, "the leader, which stayed a replica", z.state(topic).Leader, 0)
	z.create("/admin/preferred_replica_election", fmt.Sprintf(`{"version":1,"partitions":[{"topic":%q,"partition":0}]}`, topic))
	c.awaitLeader(topic, 2)
	z.awaitGone("/admin/preferred_replica_election")
}

func TestGarbageInAdminZnodesIsLoggedAndRemoved(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	z, topic := c.znodes(), c.createTopic(ids{0})
	epoch := z.controllerEpoch()
	for _, path := range []string{"/admin/reassign_partitions", "/admin/preferred_replica_election"} {
		for _, garbage := range []string{"not json", "", `{"partitions":7}`, planText(t, move{"absent", 0, ids{0}})} {
			z.create(path, garbage)
			z.awaitGone(path)
		}
		contains(t, readFile(t, c.Brokers[0].OutputPath), path)
	}
	z.create("/admin/delete_topics/absent", "")
	z.awaitGone("/admin/delete_topics/absent")
	c.createTopic(ids{0})
	equal(t, "assignment", c.assignment(topic), []ids{{0}})
	equal(t, "controller epoch", z.controllerEpoch(), epoch)
}
