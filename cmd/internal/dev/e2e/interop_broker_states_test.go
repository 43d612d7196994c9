//go:build interop

package e2e

import "testing"

func TestRollRetireAndReplaceWorkOnKafka(t *testing.T) {
	c := newKafkaCluster(t, kafka(t, "3.9"), smallInternalTopics)
	for _, route := range []route{viaZooKeeper, viaBootstrap} {
		for _, action := range []string{"cordon", "maintain", "activate"} {
			contains(t, c.via(route).try("brokers", action, "0").exits(1).stderr, "cannot be enforced", "Apache Kafka")
		}
		contains(t, c.via(route).try("balancer", "--mode", "heal").exits(1).stderr, "cannot be enforced")
	}
	contains(t, c.try("reassign", "--generate", "--balance", "load").exits(1).stderr, "use --balance size")

	topic := c.createTopic(ids{0, 1}, ids{1, 0})
	sent := c.produce(topic, numbered("m", 100, 1000))
	contains(t, c.try("brokers", "replace", "0", "2", "--throttle", "10MB/s").exits(0).stderr, "must keep running")
	equal(t, "assignment", c.assignment(topic), []ids{{2, 1}, {1, 2}})
	contains(t, c.via(viaZooKeeper).run("brokers", "retire", "1", "--max-moves-per-broker", "1"), "Broker 1 is empty")
	equal(t, "assignment", c.assignment(topic), []ids{{2, 0}, {0, 2}})
	c.awaitNoThrottles(topic)
	c.holds(topic, sent)

	aRollCarriesOn(c, false)
}
