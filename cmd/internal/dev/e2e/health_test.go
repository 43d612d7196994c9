package e2e

import (
	"os"
	"testing"
)

// plansAndChecksUseWhatBrokersKnow needs three brokers, and leaves them as they were.
func plansAndChecksUseWhatBrokersKnow(c cluster) {
	t := c.t
	topic := c.createTopicWith(settings{"min.insync.replicas": "2", "leader.replication.throttled.replicas": "0:0"}, ids{0, 1})
	c.produce(topic, numbered("m", 100, 10_000))

	proposal := parse[struct {
		Changes     plan
		BytesToCopy int `json:"bytes_to_copy"`
	}](t, c.run("reassign", "--generate", "--topic", topic, "--drain", "1", "--max-bytes", "1GB", "--output", "json"))
	equal(t, "replicas", proposal.Changes.Partitions[0].Replicas, ids{0, 2})
	equal(t, "bytes to copy", proposal.BytesToCopy, len(c.storedBytes(0, topic)))

	contains(t, c.try("safe-to-stop", "1", "--wait").exits(3).stdout, "Never: "+topic+"-0 would have only 0 in sync")
	report := c.try("health").exits(3).stdout
	contains(t, report, "leftover-throttle: topic "+topic)
	lacks(t, report, "silent-broker")
	lacks(t, report, "no-controller")

	add := c.command("context", "add", "mine")
	list := c.tools.Command("topics", "--list", "--context", "mine")
	add.Env = append(os.Environ(), "HOME="+t.TempDir())
	list.Env = add.Env
	execute(t, add).exits(0)
	contains(t, execute(t, list).exits(0).stdout, topic)
	c.run("topics", "--delete", "--topic", topic)
}

func TestPlansAndChecksUseWhatBrokersKnow(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) { plansAndChecksUseWhatBrokersKnow(shared(t).via(route)) })
}

// Without fast failover, for a while after a crash the broker is still registered, and still in every ISR.
func TestSafeToStopSeesACrashAtOnceAndWaitsForRecovery(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, settings{"klamm.fast.failover.enable": "false"}).via(viaZooKeeper)
	topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0, 1, 2})
	c.run("safe-to-stop", "0")
	c.kill(2)
	contains(t, c.try("safe-to-stop", "0").exits(3).stdout, "Not yet: "+topic+"-0")
	contains(t, c.try("health").exits(3).stdout, "under-replicated", "--drain 2 --out plan.json --zookeeper "+c.ZooKeeper)
	answer := begin(t, c.command("safe-to-stop", "0", "--wait"))
	c.start(2)
	answer().exits(0)
}
