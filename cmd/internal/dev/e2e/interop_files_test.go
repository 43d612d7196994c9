//go:build interop

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/daemon/logdir"
)

var loneBroker = settings{
	"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1", "group.initial.rebalance.delay.ms": "0",
	"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
	"log.cleaner.dedupe.buffer.size": "2000000",
}

// Kafka's tool is the oracle twice over: for the files that Klamm writes, and for the lines that it prints.
func TestDumpLogSegmentsAgreesWithOurs(t *testing.T) {
	c := newCluster(t, 1, loneBroker)
	topic := c.createTopicWith(settings{"segment.bytes": "30000"}, ids{0})
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		c.produce(topic, numbered("m", 60, 1000), kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(3000))
	}
	producer := c.persistentTransactor()
	for i := range 3 {
		must(t, producer.BeginTransaction())
		record := &kgo.Record{Topic: topic, Key: []byte("k"), Headers: []kgo.RecordHeader{{Key: "a"}, {Key: "b"}}}
		must(t, producer.ProduceSync(patiently(t), record).FirstErr())
		if i < 2 { // The last stays open.
			must(t, producer.EndTransaction(patiently(t), i == 0))
		}
	}
	consumer := c.client(eager, kgo.ConsumerGroup("<readers>"), kgo.ConsumeTopics(topic))
	must(t, consumer.CommitRecords(patiently(t), c.poll(consumer, 1)...))
	consumer.Close()
	c.stop(0)

	for name, flag := range map[string]string{topic: "--print-data-log", "__consumer_offsets": "--offsets-decoder", "__transaction_state": "--transaction-log-decoder"} {
		files, err := filepath.Glob(filepath.Join(c.replicaDir(0, name), "0*"))
		must(t, err)
		args := []string{flag, "--files", strings.Join(files, ",")}
		theirs := execute(t, kafka(t, "3.9").Command("kafka-dump-log", args...)).exits(0)
		equal(t, "Kafka's complaints", theirs.stderr, "")
		contains(t, theirs.stdout, " payload: ")
		lacks(t, theirs.stdout, "isvalid: false")
		ours := execute(t, c.tools.Command("kafka-dump-log", args...)).exits(0)
		equal(t, "our complaints", ours.stderr, "")
		want, got := strings.Split(theirs.stdout, "\n"), strings.Split(ours.stdout, "\n")
		for i := range min(len(want), len(got)) {
			equal(t, "line", got[i], want[i])
		}
		equal(t, "lines", len(got), len(want))
	}
}

func TestKafkaServesARepairedLog(t *testing.T) {
	c := newCluster(t, 1, loneBroker, unhurried)
	topic := c.createTopicWith(settings{"segment.bytes": "30000"}, ids{0})
	sent := c.produce(topic, numbered("m", 100, 1000), kgo.ProducerBatchMaxBytes(3000))
	c.stop(0)
	segments, dir := c.segments(0, topic), c.Brokers[0].LogDir
	for _, path := range []string{segments[0], segments[len(segments)-1]} {
		data := []byte(readFile(t, path))
		data[len(data)/3] ^= 1
		must(t, os.WriteFile(path, data, 0o644))
	}
	execute(t, c.tools.Command("inspect", "verify", dir)).exits(3)
	losses := parse[logdir.Repairs](t, execute(t, c.tools.Command("inspect", "repair", dir, "--execute", "--output", "json")).exits(0).stdout).Losses
	equal(t, "ranges lost", len(losses), 2)
	for _, loss := range slices.Backward(losses) {
		sent = slices.Delete(sent, int(loss.FirstOffset), int(loss.LastOffset)+1)
	}

	c.Brokers[0].Distribution = kafka(t, "3.9")
	c.start(0)
	c.awaitLeader(topic, 0)
	sent = append(sent, c.produce(topic, numbered("n", 100, 1000), kgo.ProducerBatchMaxBytes(3000))...)
	sameValues(t, valuesOf(c.poll(c.consumer(topic), len(sent))), sent)
	contains(t, execute(t, c.tools.Command("inspect", "repair", dir)).exits(1).stderr, "in use")

	c.kill(0)
	contains(t, execute(t, c.tools.Command("inspect", "verify", dir)).exits(0).stdout, "no damage")
}

func TestKRaftDirectoryIsRefused(t *testing.T) {
	c := newCluster(t, 0)
	broker := c.add()
	zooKeeperSettings := broker.Settings.With()
	kraft := *c.Cluster
	kraft.Distribution = kafka(t, "3.9")
	formatForKRaft(cluster{Cluster: &kraft, t: t})
	contains(t, c.refusesToStart(broker), "KRaft")

	before := readFile(t, filepath.Join(broker.LogDir, "meta.properties"))
	broker.Settings = zooKeeperSettings
	contains(t, c.refusesToStart(broker), "KRaft", broker.LogDir)
	contains(t, execute(t, c.tools.Command("inspect", broker.LogDir)).exits(0).stdout, "KRaft")
	equal(t, "meta.properties", readFile(t, filepath.Join(broker.LogDir, "meta.properties")), before)
}
