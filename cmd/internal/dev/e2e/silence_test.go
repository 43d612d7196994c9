package e2e

import (
	"fmt"
	"testing"
)

// noticesOnlySilence keeps leaders from dropping a frozen follower for its lag.
var noticesOnlySilence = settings{"klamm.fast.failover.silence.ms": "1300", "replica.lag.time.max.ms": "600000"}

const foundSilent = "it is silent, and other brokers find it so too"

func (c cluster) output() (all string) {
	for _, broker := range c.Brokers {
		all += readFile(c.t, broker.OutputPath)
	}
	return all
}

func TestSilentBrokerIsReplacedAndThenSpared(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"leader", "follower", "controller"} {
		t.Run(role, func(t *testing.T) {
			c := newCluster(t, 3, noticesOnlySilence, settings{"zookeeper.session.timeout.ms": "20000"})
			controller := c.znodes().controller()
			order := append(c.others(controller), controller)
			frozen := map[string]int32{"leader": order[0], "follower": order[1], "controller": controller}[role]
			topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, order)
			sent := c.produce(topic, numbered("before", 10, 0))
			must(t, c.Brokers[frozen].Pause())
			c.awaitISR(topic, c.others(frozen)...)
			contains(t, c.output(), foundSilent)
			equal(t, "whether there is a new leader epoch", c.partitions(topic)[0].LeaderEpoch > 0, role == "leader")
			sent = append(sent, c.produce(topic, numbered("meanwhile", 10, 0))...)

			must(t, c.Brokers[frozen].Resume())
			c.awaitISR(topic, 0, 1, 2)
			c.holds(topic, sent)
			contains(t, readFile(t, c.Brokers[frozen].OutputPath), "rejoined the cluster")
			lacks(t, readFile(t, c.Brokers[frozen].OutputPath), foundSilent) // Its own pause accuses nobody.
		})
	}
}

// The controller hears nothing of either, which is also what it would see if it were the one cut off.
func TestOneBrokerAloneTakesNobodyForDead(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, noticesOnlySilence)
	controller := c.znodes().controller()
	for _, other := range c.others(controller) {
		must(t, c.Brokers[other].Pause())
	}
	for _, other := range c.others(controller) {
		c.znodes().awaitGone(fmt.Sprint("/brokers/ids/", other))
	}
	lacks(t, c.output(), foundSilent)
}
