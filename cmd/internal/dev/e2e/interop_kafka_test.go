//go:build interop

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

func init() { suite.apacheZooKeeper = true }

// The tests in this file start many JVMs. They do not call t.Parallel, so they have the machine to themselves.

var (
	kafkaSeries = []string{"2.8", "3.9", "4"}
	unhurried   = settings{"zookeeper.session.timeout.ms": "18000", "replica.lag.time.max.ms": "30000"}
)

// forEachRelease runs a test with every release of Kafka, side by side.
func forEachRelease(t *testing.T, test func(*testing.T, testbed.Kafka)) {
	for _, series := range kafkaSeries {
		t.Run(series, func(t *testing.T) {
			t.Parallel()
			test(t, kafka(t, series))
		})
	}
}

func TestJavaClientsOnDefaultSettings(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release testbed.Kafka) {
		c, topic := shared(t), uniqueName(t)
		output := execute(t, release.Java("testdata/RoundTrip.java", c.Bootstrap(), topic)).exits(0).stdout
		var sent []string
		for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
			sent = append(sent, numbered(codec, 100, 0)...)
		}
		equal(t, "what Java read", output, "brokers 3\n"+strings.Join(sent, "\n")+"\nend 500\nat the 250th timestamp 250\n")
		c.holds(topic, sent)
	})
}

func TestKafkasToolsOperateKlamm(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release testbed.Kafka) {
		c := newCluster(t, 3, unhurried)
		c.tools = release
		topicLife(c)
		reassignmentMovesTheData(c)
		logDirsReportTrueSizes(c)
		electionRestoresThePreferredLeader(c)
		consoleToolsRoundTrip(c)
		if strings.HasPrefix(release.Version, "2.") { // The last release whose tools take --zookeeper.
			c = c.via(viaZooKeeper)
			topicLife(c)
			reassignmentMovesTheData(c)
			topic := c.ledByItsSecondReplica()
			c.run("preferred-leader-election")
			c.awaitLeader(topic, 1)
		}
	})
}

func electionRestoresThePreferredLeader(c cluster) {
	topic := c.ledByItsSecondReplica()
	c.run("kafka-leader-election", "--election-type", "preferred", "--topic", topic, "--partition", "0")
	c.awaitLeader(topic, 1)
}

func consoleToolsRoundTrip(c cluster) {
	t, topic := c.t, c.createTopic(ids{0, 1, 2})
	lines := strings.Join(numbered("m", 20, 0), "\n") + "\n"
	execute(t, withInput(c.command("kafka-console-producer", "--topic", topic), lines)).exits(0)
	read := c.run("kafka-console-consumer", "--topic", topic, "--partition", "0", "--offset", "earliest", "--max-messages", "20")
	contains(t, read, lines)
}

func TestKafkaReadsKlammsFiles(t *testing.T) {
	c := newCluster(t, 1)
	topic := c.createTopicWith(settings{"segment.bytes": "200000"}, ids{0})
	sent := c.produce(topic, numbered("m", 500, 1000))
	c.stop(0)

	release := kafka(t, "3.9")
	files, err := filepath.Glob(filepath.Join(c.replicaDir(0, topic), "0*"))
	must(t, err)
	dump := execute(t, release.Command("kafka-dump-log", "--deep-iteration", "--files", strings.Join(files, ","))).exits(0)
	equal(t, "complaints", dump.stderr, "")
	lacks(t, dump.stdout, "isvalid: false")
	equal(t, "records", strings.Count(dump.stdout, "\n| offset: "), len(sent))

	c.Brokers[0].Distribution = release
	c.start(0)
	c.awaitLeader(topic, 0)
	c.holds(topic, sent)
}

func TestKlammsCommandsOperateKafka(t *testing.T) {
	for _, series := range kafkaSeries {
		t.Run(series, func(t *testing.T) {
			c, routes := newKafkaCluster(t, kafka(t, series)), []route{viaBootstrap}
			if c.ZooKeeper != "" {
				routes = append(routes, viaZooKeeper)
			}
			for _, route := range routes {
				for name, scenario := range map[string]func(cluster){
					"topics":   topicLife,
					"generate": generateUsesOnlyTheListedBrokers,
					"move":     reassignmentMovesTheData,
					"cancel":   throttledMoveIsListedAndCancellable,
					"elect":    electionRestoresThePreferredLeader,
					"log-dirs": logDirsReportTrueSizes,
					"health":   plansAndChecksUseWhatBrokersKnow,
				} {
					t.Run(string(route)+"/"+name, func(t *testing.T) { scenario(c.in(t).via(route)) })
				}
			}
		})
	}
}

// newKafkaCluster starts three of Apache Kafka's brokers: on ZooKeeper if the release can, or else in KRaft mode.
func newKafkaCluster(t *testing.T, release testbed.Kafka, more ...settings) cluster {
	c := newCluster(t, 0, unhurried, settings{"log.segment.delete.delay.ms": "0", "log.cleaner.dedupe.buffer.size": "2000000"}.With(more...))
	c.Distribution = release
	for range 3 {
		c.add()
	}
	if release.Version >= "4" {
		formatForKRaft(c)
	}
	c.start(0, 1, 2)
	return c
}

// formatForKRaft makes broker 0 the only controller as well.
func formatForKRaft(c cluster) {
	controller, err := testbed.ReserveAddress()
	must(c.t, err)
	c.ZooKeeper = ""
	for _, broker := range c.Brokers {
		delete(broker.Settings, "zookeeper.connect")
		broker.Settings = broker.Settings.With(settings{
			"node.id":                        fmt.Sprint(broker.ID),
			"process.roles":                  "broker",
			"controller.quorum.voters":       "0@" + controller,
			"controller.listener.names":      "CONTROLLER",
			"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		})
		if broker.ID == 0 {
			broker.Settings["process.roles"] += ",controller"
			broker.Settings["listeners"] += ",CONTROLLER://" + controller
		}
		must(c.t, broker.Settings.WriteFile(broker.ConfigPath))
		format := c.Distribution.Command("kafka-storage", "format", "--cluster-id", "a2xhbW0taW50ZXJvcC10ZQ", "--config", broker.ConfigPath)
		execute(c.t, format).exits(0)
	}
}
