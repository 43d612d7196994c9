package e2e

import (
	"os"
	"strings"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

func TestConsoleProducerSaysWhatItCouldNotWrite(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopicWith(settings{"max.message.bytes": "2000"}, ids{0, 1})
	produce := func(lines []string, args ...string) outcome {
		return execute(t, withInput(c.command("kafka-console-producer", append(args, "--topic", topic)...), strings.Join(lines, "\r\n")))
	}
	// Together these are far more than the topic takes in one batch.
	sent := numbered("m", 200, 100)
	produce(sent).exits(0)
	contains(t, produce([]string{"fits", strings.Repeat("x", 3000), "unsent"}, "--sync").exits(1).stderr, "line 2: MESSAGE_TOO_LARGE", "1 of the first 2 lines")
	contains(t, produce([]string{"k\tkeyed", "bare", "k\tunsent"}, "--property", "parse.key=true").exits(1).stderr, "line 2: no key separator", "1 lines were written")
	c.holds(topic, append(sent, "fits", "keyed"))
}

func TestConsoleCommandsWithALeaderlessPartition(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	topic := c.createTopic(ids{0}, ids{1})
	c.stop(1)
	c.await(topic, func(p []testbed.Partition) error { return differs("leader", p[1].Leader, -1) })
	sent := numbered("m", 10, 0)
	execute(t, withInput(c.command("kafka-console-producer", "--topic", topic), strings.Join(sent, "\n"))).exits(0)
	c.holds(topic, sent)

	offsets := c.try("kafka-get-offsets", "--topic", topic).exits(1)
	equal(t, "the offsets that are known", offsets.stdout, topic+":0:10\n")
	contains(t, offsets.stderr, topic+"-1 has no leader")
	contains(t, c.try("kafka-console-consumer", "--topic", topic, "--timeout-ms", "100").exits(1).stderr, topic+"-1 has no leader")
}

func TestConsoleConsumerEndsWithoutACoordinator(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, settings{"offsets.topic.replication.factor": "3"})
	// The library would look for a coordinator for default.api.timeout.ms, far beyond the test's patience.
	ended := c.try("kafka-console-consumer", "--topic", c.createTopic(ids{0}), "--group", "g", "--timeout-ms", "1000", "--consumer-property", "default.api.timeout.ms=3600000")
	contains(t, ended.exits(1).stderr, "group g has no coordinator", "offsets.topic.replication.factor")
}

func TestConsoleConsumerCommitsNothingThatItsOutputRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, settings{"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1"})
	topic := c.createTopic(ids{0})
	sent := c.produce(topic, numbered("m", 10, 0))
	reader, writer, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	defer writer.Close()
	command := c.command("kafka-console-consumer", "--topic", topic, "--group", "g", "--from-beginning")
	command.Stdout = writer
	process, err := testbed.Start(command)
	must(t, err)
	must(t, process.Wait(patiently(t)))

	// Without --from-beginning: the first run has left the group, and left its start behind.
	sameValues(t, strings.Fields(c.run("kafka-console-consumer", "--topic", topic, "--group", "g", "--max-messages", "10")), sent)
}

func TestAUserCanBeAddedBeforeTheFirstBrokerStarts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0).via(viaZooKeeper)
	contains(t, c.try("kafka-configs", "--alter", "--user", "broker", "--add-config", "SCRAM-SHA-512=[password=secret]").exits(0).stderr, "no broker has ever started")
	must(t, c.Grow(patiently(t), 1))
	equal(t, "the users", c.via(viaBootstrap).run("kafka-configs", "--describe", "--entity-type", "users"),
		"SCRAM credential configs for user-principal 'broker' are SCRAM-SHA-512=iterations=4096\n")
}
