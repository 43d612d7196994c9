package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func logDirEntry(topic, replicas, dirs string) string {
	return fmt.Sprintf(`{"topic":%q,"partition":0,"replicas":[%s],"log_dirs":[%s]}`, topic, replicas, dirs)
}

func TestMovesBetweenDisksAreFullMembersOfTheirJob(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c, first, second := withTwoDisks(t)
		c = c.via(route)
		one, other := c.createTopic(ids{0}), c.createTopic(ids{0})
		c.awaitCopies(one, map[string]bool{first: false})
		c.awaitCopies(other, map[string]bool{second: false})
		small := []kgo.Opt{kgo.ProducerBatchMaxBytes(2000), kgo.ProducerBatchCompression(kgo.NoCompression())}
		sent := c.produce(one, numbered("m", 200, 500), small...)
		c.produce(other, numbered("m", 200, 500), small...)
		c.configureFirstBroker("--add-config", diskMoveRate+"=777777777")
		plan := file(t, `{"version":1,"partitions":[`+logDirEntry(one, "0", `"`+second+`"`)+","+logDirEntry(other, "0", `"`+first+`"`)+"]}")
		reassign := func(args ...string) outcome { return c.try("kafka-reassign-partitions", args...) }
		unmoved := func() {
			t.Helper()
			c.awaitCopies(one, map[string]bool{first: false})
			c.awaitCopies(other, map[string]bool{second: false})
			contains(t, c.znodes().text("/config/brokers/0"), `"777777777"`)
		}
		slowly := []string{"--execute", "--replica-alter-log-dirs-throttle", "1", "--max-moves-per-broker", "1"}

		contains(t, c.reassign(plan, slowly...).exits(0).stdout, `"log_dirs":["`+first+`"]`)
		listed := reassign("--list").exits(0)
		contains(t, listed.stdout, "Job 1 is running: 1 started, 1 waiting", "KiB copied")
		equal(t, "copies under way", strings.Count(listed.stderr, " on broker 0: "), 1)
		equal(t, "in progress", strings.Count(reassign("--verify", "1").exits(0).stdout, "still in progress"), 2)
		reassign("--verify", "1", "--wait", "--timeout", "1500ms").exits(3)
		contains(t, c.reassign(planFile(t, one, 1), "--execute").exits(1).stderr, "existing partition assignment")
		contains(t, reassign("--cancel", "1").exits(0).stdout, "Successfully cancelled log directory move for")
		unmoved()

		c.reassign(plan, slowly...).exits(0)
		c.znodes().delete("/controller")
		reassign("--alter", "2", "--replica-alter-log-dirs-throttle", "1GB/s").exits(0)
		reassign("--verify", "2", "--wait").exits(0)
		c.awaitCopies(one, map[string]bool{second: false})
		c.awaitCopies(other, map[string]bool{first: false})
		equal(t, "state", c.jobs().Jobs[1].State, "completed")

		reassign("--rollback", "2", "--wait").exits(0)
		unmoved()

		c.reassign(plan, slowly...).exits(0)
		reassign("--rollback", "4", "--wait").exits(0)
		unmoved()
		c.holds(one, sent)
	})
}

func TestAJobMovesReplicasBetweenBrokersAndDisksAtOnce(t *testing.T) {
	t.Parallel()
	c, first, second := withTwoDisks(t)
	staying, arriving := c.createTopic(ids{0}), c.createTopic(ids{1})
	c.awaitCopies(staying, map[string]bool{first: false})
	sent := c.produce(staying, numbered("m", 200, 500))
	plan := file(t, `{"version":1,"partitions":[`+logDirEntry(staying, "0,1", `"`+second+`","any"`)+","+logDirEntry(arriving, "0", `"`+first+`"`)+"]}")
	c.reassign(plan, "--execute", "--throttle", "1GB/s", "--replica-alter-log-dirs-throttle", "1GB/s", "--wait").exits(0)
	c.awaitCopies(staying, map[string]bool{second: false})
	c.awaitCopies(arriving, map[string]bool{first: false})
	equal(t, "a rate remains", strings.Contains(c.znodes().text("/config/brokers/0"), "1000000000"), false)

	c.run("kafka-reassign-partitions", "--rollback", "1", "--wait")
	c.awaitCopies(staying, map[string]bool{first: false})
	c.awaitAssignment(staying, ids{0})
	c.awaitAssignment(arriving, ids{1})
	c.holds(staying, sent)
}

func TestAJobsStartedMovesShowInTheAdminZnode(t *testing.T) {
	t.Parallel()
	const path = "/admin/reassign_partitions"
	c := newCluster(t, 2).via(viaZooKeeper)
	z := c.znodes()
	queue, other := c.queue(ids{0}, ids{1}), c.createTopic(ids{0})
	c.reassign(queue.plan, oneSlowMoveAtATime...).exits(0)
	started := fmt.Sprintf(`{"version":1,"partitions":[{"topic":%q,"partition":0,"replicas":[1]}]}`, queue.topic)
	awaitListed := func() {
		t.Helper()
		eventually(t, func() error { return differs("what is listed", z.text(path), started) })
	}
	awaitListed()

	z.set(path, planText(t, move{other, 0, ids{1}}))
	c.awaitAssignment(other, ids{1})
	awaitListed()

	z.delete("/controller")
	c.run("kafka-reassign-partitions", "--cancel", "1")
	z.awaitGone(path)
	c.awaitAssignment(queue.topic, ids{0}, ids{0}, ids{0})
}
