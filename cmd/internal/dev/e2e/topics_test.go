package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTopicLife(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) { topicLife(shared(t).via(route)) })
}

// topicLife takes a topic from creation to deletion on three brokers, with whichever commands the cluster has.
func topicLife(c cluster) {
	t, topic := c.t, uniqueName(c.t)
	contains(t, c.run("kafka-topics", "--create", "--topic", topic, "--partitions", "6", "--replication-factor", "2",
		"--config", "retention.ms=123456789"), "Created topic "+topic+".\n")
	c.awaitLed(topic, 6)
	assignment := c.assignment(topic)
	var preferred ids
	for partition, replicas := range assignment {
		preferred = append(preferred, replicas[0])
		for _, broker := range replicas {
			eventually(t, func() error {
				_, err := os.Stat(fmt.Sprintf("%s/%s-%d", c.Brokers[broker].LogDir, topic, partition))
				return err
			})
		}
	}
	equal(t, "preferred leaders", sorted(preferred), ids{0, 0, 1, 1, 2, 2})

	described := c.run("kafka-topics", "--describe", "--topic", topic)
	matches(t, described, `Topic: `+topic+`\tTopicId: \S{22}\tPartitionCount: 6\tReplicationFactor: 2\tConfigs: .*retention.ms=123456789`)
	contains(t, described, fmt.Sprintf("\tTopic: %s\tPartition: 4\tLeader: %d\tReplicas: %[2]d,%d\tIsr: ", topic, assignment[4][0], assignment[4][1]))

	c.run("kafka-topics", "--alter", "--topic", topic, "--partitions", "8")
	c.awaitLed(topic, 8)
	equal(t, "the first partitions", c.assignment(topic)[:6], assignment)
	contains(t, "\n"+c.run("kafka-topics", "--list"), "\n"+topic+"\n")

	c.run("kafka-topics", "--delete", "--topic", topic)
	for partition, replicas := range assignment {
		for _, broker := range replicas {
			awaitGone(t, fmt.Sprintf("%s/%s-%d", c.Brokers[broker].LogDir, topic, partition))
		}
	}
	if c.ZooKeeper != "" {
		c.znodes().awaitGone("/brokers/topics/" + topic)
		c.znodes().awaitGone("/config/topics/" + topic)
	}
}

func TestCommandsReturnOnceEveryBrokerShowsTheChange(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c, topic := shared(t).via(route), uniqueName(t)
		shown := func(want []ids) {
			t.Helper()
			for _, broker := range c.Brokers {
				partitions, err := broker.Partitions(patiently(t), topic)
				must(t, err)
				equal(t, "assignment", replicasOf(partitions), want)
				for _, partition := range partitions {
					equal(t, "leader", partition.Leader, partition.Replicas[0])
				}
			}
		}
		c.run("kafka-topics", "--create", "--topic", topic, "--replica-assignment", "2:0")
		shown([]ids{{2, 0}})
		c.run("kafka-topics", "--alter", "--topic", topic, "--partitions", "2", "--replica-assignment", "2:0,1:2")
		shown([]ids{{2, 0}, {1, 2}})
	})
}

func TestBadTopicsAreRefused(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c, topic := shared(t).via(route), uniqueName(t)
		create := func(name string, args ...string) outcome {
			return c.try("kafka-topics", append([]string{"--create", "--topic", name}, args...)...)
		}
		tooWide := strings.ReplaceAll(create(topic, "--partitions", "1", "--replication-factor", "4").exits(1).stderr, topic, "")
		matches(t, tooWide, `\b4\b`)
		matches(t, tooWide, `\b3\b`)
		contains(t, create(topic, "--config", "retension.ms=1").exits(1).stderr, "retension.ms")
		contains(t, create(topic, "--config", "retention.ms=soon").exits(1).stderr, "soon")
		contains(t, create("../up").refused().stderr, "../up")
		create(topic, "--replica-assignment", "0:0").refused()
		create(topic, "--replica-assignment", "0:1,2").refused()
		create(topic, "--partitions", "1", "--replication-factor", "1", "--dry-run").exits(0)
		equal(t, "the topic exists", c.znodes().exists("/brokers/topics/"+topic), false)
		equal(t, "its settings exist", c.znodes().exists("/config/topics/"+topic), false)

		existing := c.createTopic(ids{0}, ids{1})
		contains(t, create(existing, "--partitions", "1", "--replication-factor", "1").exits(1).stderr, "already exists")
		create(existing, "--partitions", "1", "--replication-factor", "1", "--if-not-exists").exits(0)
		c.try("kafka-topics", "--alter", "--topic", existing, "--partitions", "1").exits(1)
		equal(t, "assignment", c.assignment(existing), []ids{{0}, {1}})
	})
}

func TestTopicIsANameBeforeItIsAPattern(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c, stem := shared(t).via(route), uniqueName(t)
		for _, name := range []string{stem + ".b", stem + "-b"} {
			must(t, c.CreateTopic(patiently(t), name, []ids{{0}}, nil))
		}
		equal(t, "by pattern", c.run("kafka-topics", "--list", "--topic", stem+"[.-]b"), stem+"-b\n"+stem+".b\n")
		c.run("kafka-topics", "--delete", "--topic", stem+".b")
		c.znodes().awaitGone("/brokers/topics/" + stem + ".b")
		equal(t, "what is left", c.run("kafka-topics", "--list", "--topic", stem+"[.-]b"), stem+"-b\n")
	})
}

func TestTopicsAsJSON(t *testing.T) {
	type partition struct {
		Partition, Leader int32
		Replicas, ISR     ids
	}
	type topic struct {
		Name       string
		Partitions []partition
	}
	byBothRoutes(t, func(t *testing.T, route route) {
		c := shared(t).via(route)
		name := c.createTopic(ids{2, 0})
		described := parse[struct{ Topics []topic }](t, c.run("kafka-topics", "--describe", "--topic", name, "--output", "json"))
		equal(t, "topics", described.Topics, []topic{{name, []partition{{0, 2, ids{2, 0}, ids{2, 0}}}}})
	})
}

func TestTopicWrittenAsZnodesIsServed(t *testing.T) {
	t.Parallel()
	c, topic := shared(t), uniqueName(t)
	z := c.znodes()
	z.create("/config/topics/"+topic, `{"version":1,"config":{}}`)
	z.create("/brokers/topics/"+topic, `{"version":1,"partitions":{"0":[1,2]}}`)
	c.awaitLeader(topic, 1)
	c.holds(topic, c.produce(topic, numbered("m", 10, 0)))
	z.create("/admin/delete_topics/"+topic, "")
	z.awaitGone("/admin/delete_topics/" + topic)
	awaitGone(t, c.replicaDir(2, topic))
}

func TestRecreatedTopicStartsEmpty(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopic(ids{0, 1, 2})
	c.produce(topic, numbered("old", 100, 0))
	c.run("kafka-topics", "--delete", "--topic", topic)
	c.znodes().awaitGone("/brokers/topics/" + topic)
	must(t, c.CreateTopic(patiently(t), topic, []ids{{1, 2, 0}}, nil))
	c.holds(topic, c.produce(topic, numbered("new", 10, 0)))
	c.awaitIdenticalReplicas(topic, 0, 1, 2)
}

func TestFiltersFindUnhealthyPartitions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	healthy, offline := c.createTopic(ids{0}), c.createTopic(ids{1})
	thin := c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0, 1})
	c.stop(1)
	c.awaitISR(thin, 0)
	c.awaitLeader(offline, -1)
	for _, route := range []route{viaZooKeeper, viaBootstrap} {
		describe := func(filter string) string { return c.via(route).run("kafka-topics", "--describe", filter) }
		underReplicated := describe("--under-replicated-partitions")
		contains(t, underReplicated, "\tTopic: "+thin+"\tPartition: 0\tLeader: 0\tReplicas: 0,1\tIsr: 0")
		lacks(t, underReplicated, healthy)
		unavailable := describe("--unavailable-partitions")
		contains(t, unavailable, "\tTopic: "+offline+"\tPartition: 0\tLeader: none\t")
		lacks(t, unavailable, thin)
	}
	contains(t, c.run("kafka-topics", "--describe", "--under-min-isr-partitions"), thin)
	lacks(t, c.run("kafka-topics", "--describe", "--at-min-isr-partitions"), thin)
}

func TestPlacementSpansRacks(t *testing.T) {
	t.Parallel()
	c, racks := newCluster(t, 0), []string{"east", "east", "west", "west"}
	for _, rack := range racks {
		c.add(settings{"broker.rack": rack})
	}
	c.start(0, 1, 2, 3)
	metadata, err := c.Brokers[0].Metadata(patiently(t))
	must(t, err)
	for _, broker := range metadata.Brokers {
		equal(t, "rack", broker.Rack, &racks[broker.NodeID])
	}
	for _, route := range []route{viaZooKeeper, viaBootstrap} {
		topic := uniqueName(t)
		c.via(route).run("kafka-topics", "--create", "--topic", topic, "--partitions", "8", "--replication-factor", "2")
		c.awaitLed(topic, 8)
		assignment := c.assignment(topic)
		if slices.ContainsFunc(assignment, func(replicas ids) bool { return racks[replicas[0]] == racks[replicas[1]] }) {
			t.Fatalf("a partition lies within one rack: %v", assignment)
		}
	}
}
