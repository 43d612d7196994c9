//go:build interop

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestPreflightBesideKafka(t *testing.T) {
	for _, series := range []string{"3.9", "2.8"} {
		t.Run(series, func(t *testing.T) {
			c := newKafkaBroker(t, series)
			preflightFindsAndItsRemediesWork(c, series != "2.8") // which writes them to disk only at its next start
			equal(t, "/klamm exists", c.znodes().exists("/klamm"), false)
			c.swap(0, klamm(t))
		})
	}
}

// newKafkaBroker starts a cluster of one broker that can be stopped and swapped.
func newKafkaBroker(t *testing.T, series string, more ...settings) cluster {
	c := newCluster(t, 0, unhurried, settings{"log.cleaner.dedupe.buffer.size": "2000000", "offsets.topic.replication.factor": "1"}.With(more...))
	c.Distribution = kafka(t, series)
	c.add()
	c.start(0)
	return c
}

func TestTakeoverWithTLSAndStoredListeners(t *testing.T) {
	certified := certify(t, "broker")["broker"]
	c := newKafkaBroker(t, "3.9", certified, settings{"password.encoder.secret": "encoder-secret"})
	address, serves := c.addSecuredListener(certified)
	serves()

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	expired := &x509.Certificate{Subject: pkix.Name{CommonName: "old root"}, NotAfter: time.Now().Add(-time.Hour), IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, expired, expired, &key.PublicKey, key)
	must(t, err)
	c.objection("certificate", "old root", "--override", "ssl.truststore.type=PEM",
		"--override", "ssl.truststore.location="+file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))))

	c.swap(0, klamm(t))
	serves()
	c.removeSecuredListener(address)
	address, serves = c.addSecuredListener(certified)
	serves()
	c.swap(0, kafka(t, "3.9"))
	serves()
	c.removeSecuredListener(address)
}

func TestTakeoverWithGroupOffsetsInAnOldFormat(t *testing.T) {
	c := newKafkaBroker(t, "2.8", settings{"log.message.format.version": "0.10.2", "offsets.topic.num.partitions": "1"})
	topic := c.createTopicWith(settings{"message.format.version": "2.8"}, ids{0})
	c.produce(topic, numbered("m", 10, 0))
	c.run("kafka-consumer-groups", "--reset-offsets", "--group", "old", "--topic", topic, "--to-offset", "7", "--execute")
	c.restart(0, settings{"log.message.format.version": "2.8"})
	c.swap(0, klamm(t))
	contains(t, execute(t, c.tools.Command("kafka-dump-log", "--files", c.segments(0, "__consumer_offsets")[0])).exits(0).stdout, "magic: 1")
	matches(t, c.run("kafka-consumer-groups", "--describe", "--group", "old"), topic+` +0 +7 +10 +3`)
}

func TestTakeoverWithQuotas(t *testing.T) {
	c := newKafkaBroker(t, "3.9")
	theirs := c
	theirs.tools = kafka(t, "3.9")
	storeQuotas(c.via(viaZooKeeper))
	theirs.setQuota("consumer_byte_rate=20000000", "--entity-type", "users", "--entity-name", "CN=a*b")
	c.run("kafka-configs", "--alter", "--user", "sue", "--add-config", "SCRAM-SHA-256=[password=p]")
	describe := []string{"--describe", "--entity-type", "users"}
	users := theirs.run("kafka-configs", describe...)
	quotasHold(c)

	c.swap(0, klamm(t))
	quotasHold(c)
	equal(t, "what Kafka's tool shows", theirs.run("kafka-configs", describe...), users)
	equal(t, "what Klamm's shows", c.run("kafka-configs", describe...), users)
	theirs.setQuota("connection_creation_rate=1000", "--entity-type", "ips", "--entity-default")
	theirs.run("kafka-configs", "--alter", "--broker-logger", "0", "--add-config", "root=DEBUG")
	for _, describe := range [][]string{{"--describe", "--entity-type", "ips"}, {"--describe", "--broker-logger", "0"}} {
		equal(t, "what Klamm's shows", c.run("kafka-configs", describe...), theirs.run("kafka-configs", describe...))
	}
}

func TestTakeoverWithFetchingFromFollowers(t *testing.T) {
	c := newCluster(t, 0, unhurried, settings{"log.cleaner.dedupe.buffer.size": "2000000"})
	c.Distribution = kafka(t, "3.9")
	c.startInRacks()
	c.swap(1, klamm(t))
	consumersReadInTheirRack(c, 0, 1)
	consumersReadInTheirRack(c, 1, 0)
}

// Kafka 2.8 still writes formats v0 and v1, whatever its clients send.
func TestTakeoverWithOldRecordFormats(t *testing.T) {
	c := newKafkaBroker(t, "2.8", settings{"log.cleaner.enable": "false", "log.retention.check.interval.ms": "100", "log.cleaner.backoff.ms": "100"})
	all, latest := map[string][]string{}, map[string][]string{}
	for _, version := range []string{"0.9.0", "0.10.2"} {
		topic := c.createTopicWith(settings{"message.format.version": version, "cleanup.policy": "compact", "segment.bytes": "500"}, ids{0})
		for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()} {
			values := numbered(fmt.Sprint(i), 3, 60)
			producer := c.producer(kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(20*time.Millisecond))
			var records []*kgo.Record
			for j, key := range []string{"often", values[1], values[2]} {
				records = append(records, &kgo.Record{Topic: topic, Key: []byte(key[:5]), Value: []byte(values[j])})
			}
			must(t, producer.ProduceSync(patiently(t), records...).FirstErr())
			all[topic], latest[topic] = append(all[topic], values...), append(latest[topic], values[1:]...)
		}
		c.apply(c.objection("record-format", topic).Remedy)
	}
	c.swap(0, klamm(t))
	c.Distribution = klamm(t)
	c.add()
	c.start(1)
	dump := func(topic string) string {
		return execute(t, c.tools.Command("kafka-dump-log", "--deep-iteration", "--files", strings.Join(c.segments(0, topic), ","))).stdout
	}
	javaReads := func(topic string, values []string) { // franz-go cannot read the LZ4 of format v0.
		equal(t, "what Java read", execute(t, kafka(t, "3.9").Command("kafka-console-consumer", "--bootstrap-server", c.Brokers[0].Address, "--topic", topic,
			"--partition", "0", "--offset", "earliest", "--max-messages", fmt.Sprint(len(values)))).exits(0).stdout, strings.Join(values, "\n")+"\n")
	}
	for topic, values := range all {
		contains(t, dump(topic), "compresscodec: lz4", "compresscodec: snappy", "compresscodec: gzip")
		lacks(t, dump(topic), "magic: 2")
		javaReads(topic, values)
		c.reassign(planFile(t, topic, 1, 0), "--execute", "--wait").exits(0)
		c.awaitIdenticalReplicas(topic, 0, 1)
	}

	// A kill has them recovered, and then they are compacted. Kafka reads the result.
	c.kill(0)
	c.Brokers[0].Settings["log.cleaner.enable"] = "true"
	c.start(0)
	for topic := range all {
		c.awaitISR(topic, 0, 1)
		c.reassign(planFile(t, topic, 0), "--execute", "--wait").exits(0)
		c.run("kafka-configs", "--alter", "--topic", topic, "--add-config", "min.cleanable.dirty.ratio=0")
		for _, key := range []string{"often", "last"} { // Each fills a segment.
			latest[topic] = append(latest[topic], numbered(key, 1, 300)...)
			must(t, c.producer().ProduceSync(patiently(t), &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(numbered(key, 1, 300)[0])}).FirstErr())
		}
		eventually(t, func() error {
			return differs("records", strings.Count(dump(topic), "\n| offset: "), len(latest[topic]))
		})
	}
	c.swap(0, kafka(t, "2.8"))
	for topic, values := range latest {
		c.awaitLeader(topic, 0)
		javaReads(topic, values)
	}
	c.swap(0, klamm(t))
	for topic := range all {
		c.run("kafka-configs", "--alter", "--topic", topic, "--add-config", "cleanup.policy=delete,retention.ms=1")
		awaitGone(t, filepath.Join(c.replicaDir(0, topic), "00000000000000000000.log"))
	}
}
