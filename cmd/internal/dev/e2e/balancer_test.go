package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"klamm/daemon/client"
	"klamm/reassign"
)

var quickBalancer = settings{"klamm.balancer.interval.ms": "200", "klamm.balancer.sustain.ms": "500", "klamm.balancer.dead.broker.ms": "500"}

func (c cluster) awaitBalancer(state, hold string) (b client.Balancer) {
	c.t.Helper()
	eventually(c.t, func() error {
		b = parse[client.Balancer](c.t, c.run("balancer", "--output", "json"))
		return differs(fmt.Sprint("the state, with ", b.Holds), b.State == state && strings.Contains(strings.Join(b.Holds, ";"), hold), true)
	})
	return b
}

func TestTheBalancerHealsOnlyWhenToldAndAnOperatorAlwaysWins(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, smallInternalTopics, quickBalancer, settings{"klamm.balancer.throttled.rate": "1048576"})
	topic, other := c.createTopic(ids{0, 3}), c.createTopic(ids{0, 1}, ids{1, 2})
	sent := c.produce(topic, numbered("m", 1000, 10_000))
	c.stop(3)
	equal(t, "advice", c.awaitBalancer("advising", "").Advice.Purpose, "restore-copies")
	contains(t, c.run("balancer"), "Next: restore lost copies, because copies were lost with broker 3", topic)

	// Its job is slowed, so that it is still there to be overruled.
	start := func() string {
		c.run("balancer", "--mode", "heal")
		job := c.awaitBalancer("moving", "").Jobs[0]
		c.run("reassign", "--alter", job, "--throttle", "1")
		return job
	}
	first := start()
	contains(t, c.run("reassign", "--list", "--output", "table"), "By the balancer: copies were lost")
	c.run("reassign", "--cancel", first)
	c.awaitBalancer("holding", "an operator cancelled its job "+first)
	c.znodes().delete("/controller")
	c.awaitBalancer("holding", "an operator cancelled its job "+first)

	second := start()
	c.reassign(planFile(t, other, 2, 1), "--execute", "--wait").exits(0)
	eventually(t, func() error {
		jobs := c.jobs().Jobs
		last := jobs[len(jobs)-1]
		return differs("jobs", fmt.Sprint(jobs[1].ID, jobs[1].State, last.Purpose, len(jobs)), fmt.Sprint(second, "cancelled", "restore-copies", 4))
	})
	c.run("reassign", "--alter", "4", "--throttle", "1GB/s")
	c.run("reassign", "--verify", "4", "--wait")
	c.awaitEvent("the balancer started job 4: copies were lost with broker 3", "--kind", "balancer")
	c.holds(topic, sent)
}

func TestADirectoryIsCordonedDrainedAndRefilled(t *testing.T) {
	t.Parallel()
	c, first, second := withTwoDisks(t)
	c.configureFirstBroker("--add-config", "cordoned.log.dirs="+second)
	one, other := c.createTopic(ids{0}), c.createTopic(ids{0})
	sent := c.produce(one, numbered("m", 100, 1000))
	c.produce(other, numbered("m", 100, 1000))
	c.awaitCopies(other, map[string]bool{first: false})
	contains(t, c.run("brokers"), "puts no new replicas in "+second)
	contains(t, c.try("reassign", "--generate", "--drain-dir", "0:"+first).exits(1).stderr, "no other log dir that takes replicas")
	toSecond := file(t, `{"version":1,"partitions":[`+logDirEntry(one, "0", `"`+second+`"`)+"]}")
	contains(t, c.reassign(toSecond, "--execute").exits(1).stderr, "cordoned.log.dirs")

	c.configureFirstBroker("--delete-config", "cordoned.log.dirs")
	follow := func(args ...string) int {
		plan := filepath.Join(t.TempDir(), "plan.json")
		proposal := parse[reassign.Proposal](t, c.run("reassign", append([]string{"--generate", "--out", plan, "--output", "json"}, args...)...))
		c.reassign(plan, "--execute", "--wait").exits(0)
		return proposal.ReplicasToCopy
	}
	equal(t, "copies", follow("--drain-dir", first), 2)
	c.awaitCopies(one, map[string]bool{second: false})
	c.awaitCopies(other, map[string]bool{second: false})
	equal(t, "copies", follow("--balance", "disks"), 1)
	c.holds(one, sent)
}
