package e2e

import (
	"fmt"
	"testing"
)

// listedJobs is what --list prints as JSON.
type listedJobs struct {
	Moves []struct{ Stuck string }
	Jobs  []struct{ ID, State, Stuck, Purpose string }
}

func (c cluster) jobs() listedJobs {
	c.t.Helper()
	return parse[listedJobs](c.t, c.run("kafka-reassign-partitions", "--list", "--output", "json"))
}

// queue is three moves between the same brokers, of which the first takes minutes when throttled.
func (c cluster) queue(from, to ids) slowMove {
	c.t.Helper()
	topic := c.createTopic(from, from, from)
	path := file(c.t, planText(c.t, move{topic, 0, to}, move{topic, 1, to}, move{topic, 2, to}))
	return slowMove{c, topic, path, c.produce(topic, numbered("m", 500, 10_000))}
}

var oneSlowMoveAtATime = []string{"--execute", "--throttle", "20kB/s", "--max-moves-per-broker", "1"}

func TestJobOutlivesTheControllerAndSaysWhyItIsStuck(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	z := c.znodes()
	controller := z.controller()
	source := c.others(controller)[0]
	queue := c.queue(ids{source}, ids{controller})
	c.reassign(queue.plan, oneSlowMoveAtATime...).exits(0)

	c.stop(controller)
	c.awaitAssignment(queue.topic, ids{controller, source}, ids{source}, ids{source})
	eventually(t, func() error {
		return differs("why", c.via(viaZooKeeper).jobs().Moves[0].Stuck, fmt.Sprintf("destination broker %d is down", controller))
	})
	c.start(controller)
	c.run("kafka-reassign-partitions", "--alter", "1", "--throttle", "1GB/s")
	c.run("kafka-reassign-partitions", "--verify", "1", "--wait", "--preserve-throttles")
	c.awaitNoThrottles(queue.topic)

	c.run("kafka-reassign-partitions", "--rollback", "1", "--wait")
	c.awaitAssignment(queue.topic, ids{source}, ids{source}, ids{source})
	c.holds(queue.topic, queue.sent)
}
