//go:build interop

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// awaitCompacted waits until partition 0 holds these records, each as OFFSET:KEY=VALUE.
func (c cluster) awaitCompacted(topic string, want ...string) {
	c.t.Helper()
	eventually(c.t, func() error {
		consumer := c.consumer(topic)
		defer consumer.Close()
		var got []string
		for len(got) == 0 || got[len(got)-1] != want[len(want)-1] {
			for _, record := range c.poll(consumer, 1) {
				got = append(got, fmt.Sprintf("%d:%s=%s", record.Offset, record.Key, record.Value))
			}
		}
		return differs("records", got, want)
	})
}

func TestKafkaCarriesOnCompactionAndMovesAndActsOnAFailedDisk(t *testing.T) {
	disks := func() (first, second string, _ settings) {
		first, second = filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
		return first, second, settings{"log.dirs": first + "," + second}
	}
	c := newCluster(t, 0, unhurried, settings{"log.cleaner.backoff.ms": "100", "log.cleaner.dedupe.buffer.size": "2000000"})
	first, second, own := disks()
	c.add(own)
	c.start(0)
	moving := c.createTopic(ids{0})
	table := c.createTopicWith(settings{"cleanup.policy": "compact", "segment.bytes": "120", "min.cleanable.dirty.ratio": "0"}, ids{0})
	put := func(key string, value []byte) {
		must(t, c.producer().ProduceSync(patiently(t), &kgo.Record{Topic: table, Key: []byte(key), Value: value}).FirstErr())
	}
	put("a", []byte("1"))
	put("b", []byte("1"))
	put("a", nil)
	put("c", []byte("1"))
	c.awaitCompacted(table, "1:b=1", "2:a=", "3:c=1")

	sent := c.produce(moving, numbered("m", 500, 100), kgo.ProducerBatchMaxBytes(1000))
	c.configureFirstBroker("--add-config", diskMoveRate+"=1")
	_, err := c.admin().AlterBrokerReplicaLogDirs(patiently(t), 0, kadm.AlterReplicaLogDirsReq{second: kadm.TopicsSet{moving: {0: {}}}})
	must(t, err)
	c.awaitCopies(moving, map[string]bool{first: false, second: true})

	c.stop(0)
	c.Brokers[0].Distribution = kafka(t, "3.9")
	c.start(0)
	c.awaitLeader(moving, 0)
	c.configureFirstBroker("--delete-config", diskMoveRate)
	c.awaitCopies(moving, map[string]bool{second: false})
	c.holds(moving, sent)
	put("b", []byte("2"))
	put("d", []byte("1"))
	c.awaitCompacted(table, "2:a=", "3:c=1", "4:b=2", "5:d=1")

	// Kafka is the controller now.
	first, _, own = disks()
	c.add(own)
	c.start(1)
	doomed := c.createTopic(ids{1, 0})
	sent = c.produce(doomed, numbered("m", 10, 0))
	must(t, os.Rename(first, first+".unplugged"))
	c.awaitLeader(doomed, 0)
	c.awaitISR(doomed, 0)
	c.holds(doomed, sent)
}
