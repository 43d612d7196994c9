package e2e

import (
	"fmt"
	"testing"
)

func TestLeaderFollowsAssignmentOrderThenPreference(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 3).via(route)
		z, topic := c.znodes(), c.createTopic(ids{0, 1, 2})
		sent := c.produce(topic, numbered("m", 100, 0))
		c.stop(1)
		c.awaitISR(topic, 0, 2)
		c.start(1)
		c.awaitISR(topic, 0, 1, 2)
		equal(t, "ISR in order of arrival", z.state(topic).ISR, ids{0, 2, 1})
		c.stop(0)
		equal(t, "leader by the time that the old one has exited", z.state(topic).Leader, 1)
		c.start(0)
		c.awaitISR(topic, 0, 1, 2)
		c.run("preferred-leader-election", "--dry-run")
		equal(t, "leader before the election", z.state(topic).Leader, 1)
		c.run("preferred-leader-election")
		equal(t, "leader once the command returns", c.partitions(topic)[0].Leader, 0)
		c.run("preferred-leader-election")
		c.holds(topic, sent)
	})
}

// ledByItsSecondReplica makes a topic on brokers 1 and 0 that 0 leads, with no restart.
func (c cluster) ledByItsSecondReplica() string {
	c.t.Helper()
	topic := c.createTopic(ids{0, 1})
	moved, err := c.admin().AlterPartitionAssignments(patiently(c.t), map[string]map[int32][]int32{topic: {0: {1, 0}}})
	must(c.t, err)
	must(c.t, moved.Error())
	c.awaitAssignment(topic, ids{1, 0})
	c.awaitLeader(topic, 0)
	return topic
}

func TestElectionKeepsToTheChosenPartitions(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 2).via(route)
		byFile, byFlag, byType := c.ledByItsSecondReplica(), c.ledByItsSecondReplica(), c.ledByItsSecondReplica()
		leaders := func() ids {
			return ids{c.partitions(byFile)[0].Leader, c.partitions(byFlag)[0].Leader, c.partitions(byType)[0].Leader}
		}
		list := func(topic string) string { return fmt.Sprintf(`{"topic":%q,"partition":0}`, topic) }
		refusal := c.try("preferred-leader-election", "--path-to-json-file", file(t, `{"partitions":[`+list(byFile)+","+list("absent")+`]}`))
		contains(t, refusal.exits(1).stderr, "absent")
		equal(t, "leaders", leaders(), ids{0, 0, 0})
		c.run("preferred-leader-election", "--path-to-json-file", file(t, `{"partitions":[`+list(byFile)+`]}`))
		equal(t, "leaders", leaders(), ids{1, 0, 0})
		c.run("preferred-leader-election", "--topic", byFlag)
		equal(t, "leaders", leaders(), ids{1, 1, 0})
		c.run("kafka-leader-election", "--election-type", "preferred", "--topic", byType, "--partition", "0")
		equal(t, "leaders", leaders(), ids{1, 1, 1})
	})
}

func TestPreferredLeaderReturnsByItself(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, settings{"auto.leader.rebalance.enable": "true", "leader.imbalance.check.interval.seconds": "1"})
	topic := c.createTopic(ids{1, 0})
	c.stop(1)
	c.awaitLeader(topic, 0)
	c.start(1)
	c.awaitLeader(topic, 1)
}

func TestElectionWaitsForAPreferredReplicaThatIsStillCopying(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 2).via(route)
		move := c.startSlowMove(ids{0}, ids{1, 0})
		early := c.try("preferred-leader-election", "--topic", move.topic)
		if early.code == 0 {
			t.Fatalf("an election that cannot succeed exits 0:\n%s%s", early.stdout, early.stderr)
		}
		matches(t, early.stdout+early.stderr, move.topic+`-0.*(sync|ISR|copying)`)
		c.try("preferred-leader-election", "--topic", move.topic, "--wait", "--timeout", "300ms").exits(3)
		equal(t, "leader", c.partitions(move.topic)[0].Leader, 0)

		waiting := begin(t, c.command("preferred-leader-election", "--topic", move.topic, "--wait"))
		move.hurry()
		waiting().exits(0)
		equal(t, "leader", c.partitions(move.topic)[0].Leader, 1)
		c.holds(move.topic, move.sent)
	})
}

func TestUncleanElectionOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	z := c.znodes()
	strict, forced := c.createTopic(ids{1, 2}), c.createTopic(ids{1, 2})
	lenient := c.createTopicWith(settings{"unclean.leader.election.enable": "true"}, ids{1, 2})
	c.stop(2)
	for _, topic := range []string{strict, forced, lenient} {
		c.awaitISR(topic, 1)
		c.produce(topic, []string{"only on 1"})
	}
	c.kill(1)
	c.awaitLeader(strict, -1)
	c.start(2)
	c.awaitLeader(lenient, 2)
	c.run("kafka-leader-election", "--election-type", "unclean", "--topic", forced, "--partition", "0")
	c.awaitLeader(forced, 2)
	equal(t, "state of the strict topic", z.state(strict), partitionState{-1, ids{1}})

	c.produce(lenient, []string{"written to 2"})
	c.start(1)
	c.awaitLeader(strict, 1)
	c.holds(strict, []string{"only on 1"})
	c.awaitISR(lenient, 1, 2)
	c.stop(2)
	c.awaitLeader(lenient, 1)
	c.holds(lenient, []string{"written to 2"}) // Broker 1 has dropped its diverged tail.
}
