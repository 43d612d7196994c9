//go:build interop

package e2e

import (
	"os"
	"testing"

	"github.com/IBM/sarama"
)

func TestTheCommandFeedsKafka(t *testing.T) {
	for series, routes := range map[string][]route{"3.9": {viaZooKeeper, viaBootstrap}, "4": {viaBootstrap}} {
		t.Run(series, func(t *testing.T) {
			c := newKafkaCluster(t, kafka(t, series))
			for _, route := range routes {
				t.Run(string(route), func(t *testing.T) { theCommandFeedsTheMoves(c.in(t).via(route)) })
			}
		})
	}
}

func theCommandFeedsTheMoves(c cluster) {
	t, queue := c.t, c.queue(ids{0, 1}, ids{2, 0})
	feeder := c.command("kafka-reassign-partitions", append([]string{"--reassignment-json-file", queue.plan}, oneSlowMoveAtATime...)...)
	outcome := begin(t, feeder)
	c.awaitAssignment(queue.topic, ids{2, 0, 1}, ids{0, 1}, ids{0, 1})
	must(t, feeder.Process.Signal(os.Interrupt))
	contains(t, outcome().exits(1).stderr, "must keep running", "No more moves will start")
	contains(t, c.try("kafka-reassign-partitions", "--list").exits(0).stderr, queue.topic+"-0: ", " MiB copied")

	c.reassign(queue.plan, "--execute", "--throttle", "1GB/s", "--max-moves-per-broker", "1", "--elect").exits(0)
	equal(t, "assignment", c.assignment(queue.topic), []ids{{2, 0}, {2, 0}, {2, 0}})
	c.awaitLeader(queue.topic, 2)
	c.awaitNoThrottles(queue.topic)
	c.holds(queue.topic, queue.sent)
}

func TestAJobWaitsOutKafkasController(t *testing.T) {
	c := newCluster(t, 2, unhurried, settings{"controlled.shutdown.enable": "false"}) // it would wait for the slow move
	c.add(settings{"log.cleaner.enable": "false"}).Distribution = kafka(t, "3.9")
	c.start(2)
	z, queue := c.znodes(), c.queue(ids{0}, ids{1})
	c.reassign(queue.plan, oneSlowMoveAtATime...).exits(0)

	c.stop(0, 1)
	eventually(t, func() error { return differs("controller", z.controller(), int32(2)) })
	c.start(0, 1)
	for _, route := range []route{viaZooKeeper, viaBootstrap} {
		contains(t, c.via(route).jobs().Jobs[0].Stuck, "broker 2, which runs Apache Kafka")
	}
	contains(t, c.try("kafka-reassign-partitions", "--alter", "1", "--throttle", "1GB/s").exits(0).stderr, "no effect yet")

	c.stop(2)
	c.run("kafka-reassign-partitions", "--verify", "1", "--wait", "--preserve-throttles")
	equal(t, "state", c.jobs().Jobs[0].State, "completed")
	c.awaitNoThrottles(queue.topic)
	c.holds(queue.topic, queue.sent)
}

// The tests of the other clients meet Klamm's own request keys too, in their first ApiVersions.
func TestSaramaIgnoresKlammsOwnRequests(t *testing.T) {
	c := shared(t)
	topic := c.createTopic(ids{0})
	config := sarama.NewConfig()
	config.Version, config.ApiVersionsRequest, config.Producer.Return.Successes = sarama.V3_9_0_0, true, true
	producer, err := sarama.NewSyncProducer([]string{c.Brokers[0].Address}, config)
	must(t, err)
	defer func() { must(t, producer.Close()) }()
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder("v")})
	must(t, err)
	c.holds(topic, []string{"v"})
}
