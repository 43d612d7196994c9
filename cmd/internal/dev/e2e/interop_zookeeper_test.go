//go:build interop

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// Kafka 2.8 comes with ZooKeeper 3.5, which hangs up on the request that reads many znodes at once.
func TestVeryManyZnodesAreReadFromZooKeeper35(t *testing.T) {
	const partitions = 1200
	server, err := kafka(t, "2.8").NewZooKeeper(t.TempDir())
	must(t, err)
	must(t, server.Start(patiently(t)))
	t.Cleanup(server.Kill)
	c := newClusterOn(t, server.Address, 1)
	topic := c.createTopic(slices.Repeat([]ids{{0}}, partitions)...)

	described := c.via(viaZooKeeper).run("kafka-topics", "--describe", "--topic", topic)
	equal(t, "the partitions that are led", strings.Count(described, "Leader: 0"), partitions)
	c.stop(0)
	c.start(0)
	c.awaitLed(topic, partitions)
	c.holds(topic, c.produce(topic, numbered("after", 10, 0)))
}
