//go:build interop

package e2e

import (
	"fmt"
	"testing"

	"klamm/admin"
)

func TestTopShowsWhatKafkaRevealsAndSaysWhatItCannot(t *testing.T) {
	for _, series := range []string{"2.8", "3.9"} {
		t.Run(series, func(t *testing.T) {
			c := newCluster(t, 0, unhurried, settings{"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1", "log.cleaner.dedupe.buffer.size": "2000000"})
			c.add().Distribution = kafka(t, series)
			c.start(0)
			topic := c.createTopic(ids{0})
			for _, group := range []string{"a", "b"} {
				c.run("groups", "--reset-offsets", "--group", group, "--topic", topic, "--to-earliest", "--execute")
			}
			c.writeThrough(topic, func() {
				eventually(t, func() error {
					o := parse[admin.Overview](t, c.run("top", "--once", "--output", "json"))
					broker, written := o.Brokers[0], o.Partitions[len(o.Partitions)-1]
					return differs("what is known", fmt.Sprint(*broker.Software, " ", *broker.Version, written.BytesIn > 0, written.RecordsIn > 0, written.BytesOut.Known(),
						len(o.Groups), o.Groups[1].Lag > 0, o.Groups[1].LagSeconds.Known(), o.Clients == nil, len(o.Limits), len(o.Stale)),
						"Apache Kafka "+series+"true true false 2 true false true 2 0")
				})
			})
			contains(t, c.try("events").exits(1).stderr, "Apache Kafka records none")
			contains(t, c.via(viaZooKeeper).run("why", topic+"-0"), "is led by broker 0", "its history is unknown")
			c.via(viaZooKeeper).run("configs", "--alter", "--topic", topic, "--add-config", "retention.ms=60000")
			equal(t, "a command has left /klamm in Kafka's ZooKeeper", c.znodes().exists("/klamm"), false)
		})
	}
}
