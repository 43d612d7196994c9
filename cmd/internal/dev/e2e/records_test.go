package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

func TestCodecsRoundTripAndStayCompressed(t *testing.T) {
	t.Parallel()
	for name, codec := range map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		t.Run(name, func(t *testing.T) {
			c := shared(t)
			topic := c.createTopic(ids{0, 1, 2})
			c.holds(topic, c.produce(topic, numbered("m", 1000, 200), kgo.ProducerBatchCompression(codec)))
			c.awaitIdenticalReplicas(topic, 0, 1, 2)
			equal(t, "stored compressed", len(c.storedBytes(0, topic)) < 100_000, name != "none")
		})
	}
}

func TestTopicsCodecOverridesTheProducers(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopicWith(settings{"compression.type": "gzip"}, ids{0, 1})
	sent := c.produce(topic, numbered("m", 100, 200))
	records := c.records(topic)
	sameValues(t, valuesOf(records), sent)
	equal(t, "codec", kgo.CompressionCodecType(records[0].Attrs.CompressionType()), kgo.CodecGzip)
}

func TestEveryLevelOfAcknowledgement(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]kgo.Opt{"0": acks(kgo.NoAck()), "1": acks(kgo.LeaderAck()), "all": nil} {
		t.Run(name, func(t *testing.T) {
			c := shared(t)
			topic := c.createTopic(ids{1, 2, 0})
			sent := c.produce(topic, numbered("m", 500, 500), options...)
			c.awaitHighWatermark(topic, len(sent))
			c.holds(topic, sent)
		})
	}
}

func TestFranzGoOnDefaultSettings(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopic(ids{0, 1}, ids{1, 2}, ids{2, 0})
	sent := map[string]*kgo.Record{}
	producer := c.client()
	for i, key := range numbered("k", 60, 0) {
		record := &kgo.Record{Topic: topic, Key: []byte(key), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte(key)}}}
		if i%10 != 0 { // The others are tombstones, whose value must stay null.
			record.Value = []byte("value of " + key)
		}
		sent[key] = record
		producer.Produce(t.Context(), record, func(_ *kgo.Record, err error) {
			if err != nil {
				t.Error(err)
			}
		})
	}
	must(t, producer.Flush(patiently(t)))
	describe := func(r *kgo.Record) string {
		return fmt.Sprintf("%d@%d %#v %q %d", r.Partition, r.Offset, r.Value, r.Headers, r.Timestamp.UnixMilli())
	}
	for _, got := range c.poll(c.client(kgo.ConsumeTopics(topic)), len(sent)) {
		equal(t, "record", describe(got), describe(sent[string(got.Key)]))
		delete(sent, string(got.Key))
	}
	equal(t, "records not read", len(sent), 0)
}

func TestOlderProtocolVersions(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{
		"0.11": kversion.V0_11_0(), "1.1": kversion.V1_1_0(), "2.1": kversion.V2_1_0(), "2.4": kversion.V2_4_0(),
		"2.8": kversion.V2_8_0(), "3.5": kversion.V3_5_0(),
	} {
		t.Run(name, func(t *testing.T) {
			c := shared(t)
			topic := c.createTopic(ids{2, 1})
			sent := c.produce(topic, numbered("m", 100, 0), kgo.MaxVersions(versions))
			sameValues(t, valuesOf(c.poll(c.consumer(topic, kgo.MaxVersions(versions)), len(sent))), sent)
		})
	}
}

func TestSaramaOnDefaultSettings(t *testing.T) {
	t.Parallel()
	c, topic := shared(t), uniqueName(t)
	admin, err := sarama.NewClusterAdmin(c.Addresses(), nil)
	must(t, err)
	defer admin.Close()
	must(t, admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 3}, false))
	c.awaitLed(topic, 1)

	producer, err := sarama.NewSyncProducer(c.Addresses(), nil)
	must(t, err)
	defer producer.Close()
	sent := numbered("m", 50, 100)
	for i, value := range sent {
		_, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)})
		must(t, err)
		equal(t, "offset", offset, int64(i))
	}

	consumer, err := sarama.NewConsumer(c.Addresses(), nil)
	must(t, err)
	defer consumer.Close()
	partition, err := consumer.ConsumePartition(topic, 0, sarama.OffsetOldest)
	must(t, err)
	defer partition.Close()
	for _, value := range sent {
		select {
		case message := <-partition.Messages():
			equal(t, "value", string(message.Value), value)
		case <-patiently(t).Done():
			t.Fatalf("sarama never read %s", value)
		}
	}
	must(t, admin.DeleteTopic(topic))
	awaitGone(t, c.replicaDir(0, topic))
}

func TestOffsetsByTimestampAcrossSegments(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopicWith(settings{"segment.bytes": "2000"}, ids{0, 1})
	producer, base := c.producer(), time.Now().Add(-time.Hour).UnixMilli()
	for _, delta := range []int64{10, 20, 30, 25, 90, 40, 50} {
		record := &kgo.Record{Topic: topic, Value: make([]byte, 700), Timestamp: time.UnixMilli(base + delta)}
		must(t, producer.ProduceSync(patiently(t), record).FirstErr())
	}
	equal(t, "segments", len(c.segments(0, topic)), 4)
	for delta, offset := range map[int64]int64{0: 0, 10: 0, 11: 1, 25: 2, 31: 4, 50: 4, 90: 4, 91: -1} {
		equal(t, fmt.Sprintf("offset at +%d ms", delta), c.offsetAt(topic, base+delta), offset)
	}
	equal(t, "earliest", c.offsetAt(topic, earliest), 0)
	equal(t, "latest", c.offsetAt(topic, latest), 7)
	equal(t, "offset of the greatest timestamp", c.offsetAt(topic, maxTimestamp), 4)
}

func TestLogAppendTimeReplacesTheProducers(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopicWith(settings{"message.timestamp.type": "LogAppendTime"}, ids{0, 1})
	before := time.Now().Truncate(time.Millisecond)
	must(t, c.producer().ProduceSync(patiently(t), &kgo.Record{Topic: topic, Timestamp: before.Add(-time.Hour)}).FirstErr())
	record := c.records(topic)[0]
	if record.Timestamp.Before(before) || record.Timestamp.After(time.Now()) || record.Attrs.TimestampType() != 1 {
		t.Fatalf("a record appended just after %v has timestamp %v of type %d", before, record.Timestamp, record.Attrs.TimestampType())
	}
}

func TestWaitingFetchIsWokenByAWrite(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopic(ids{0, 1, 2})
	// A fetch that slept out its time would outlast the test's patience.
	consumer := c.consumer(topic, kgo.FetchMaxWait(2*patience))
	for _, value := range numbered("m", 5, 0) {
		sent := c.produce(topic, []string{value})
		sameValues(t, valuesOf(c.poll(consumer, 1)), sent)
	}
}

func TestSizeLimits(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopicWith(settings{"max.message.bytes": "20000"}, ids{0, 1})
	failsWith(t, c.tryProduce(topic, []string{strings.Repeat("x", 30_000)}), kerr.MessageTooLarge)
	sent := c.produce(topic, []string{strings.Repeat("y", 15_000)})
	// A batch above the consumer's limits is sent all the same, or the consumer would be stuck behind it.
	sameValues(t, valuesOf(c.poll(c.consumer(topic, kgo.FetchMaxBytes(100), kgo.FetchMaxPartitionBytes(100)), 1)), sent)
}

func TestTopicIsCreatedOnFirstUseOnlyWhenAllowed(t *testing.T) {
	t.Parallel()
	refusing, topic := shared(t), uniqueName(t)
	err := refusing.tryProduce(topic, []string{"m"}, kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(1))
	failsWith(t, err, kerr.UnknownTopicOrPartition)

	c := newCluster(t, 2, settings{"auto.create.topics.enable": "true", "num.partitions": "3", "default.replication.factor": "2"})
	for _, broker := range c.Brokers { // One of them is not the controller.
		topic := uniqueName(t)
		_, err := broker.Partitions(patiently(t), topic)
		failsWith(t, err, kerr.UnknownTopicOrPartition)
		sent := c.produce(topic, []string{"m"}, kgo.SeedBrokers(broker.Address), kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1))
		c.awaitLed(topic, 3)
		equal(t, "replication factor", len(c.assignment(topic)[0]), 2)
		c.holds(topic, sent)
	}
}
