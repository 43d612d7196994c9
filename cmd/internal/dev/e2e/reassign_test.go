package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"klamm/cmd/internal/dev/testbed"
)

func TestReassignmentMovesTheData(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) { reassignmentMovesTheData(newCluster(t, 3).via(route)) })
}

func reassignmentMovesTheData(c cluster) {
	t, topic := c.t, c.createTopic(ids{0})
	sent := c.produce(topic, numbered("m", 2000, 500))
	path := planFile(t, topic, 2, 1)
	rollback := lastDocument[plan](t, c.reassign(path, "--execute", "--throttle", "100000000").exits(0).stdout)
	equal(t, "the plan for a rollback", rollback.Partitions, []move{{topic, 0, ids{0}}})
	c.awaitAssignment(topic, ids{2, 1})
	c.awaitLeader(topic, 2)
	if c.ZooKeeper != "" {
		c.znodes().awaitGone("/admin/reassign_partitions")
	}
	contains(t, c.reassign(path, "--verify").exits(0).stdout, "Reassignment of partition "+topic+"-0 is complete")
	c.awaitNoThrottles(topic)
	c.holds(topic, sent)
	c.awaitIdenticalReplicas(topic, 1, 2)
	awaitGone(t, c.replicaDir(0, topic))
}

func (c cluster) awaitNoThrottles(topic string) {
	c.t.Helper()
	admin, ctx := c.admin(), patiently(c.t)
	eventually(c.t, func() error {
		resources, err := admin.DescribeTopicConfigs(ctx, topic)
		if err != nil {
			return err
		}
		for _, broker := range c.Responsive() {
			own, err := admin.DescribeBrokerConfigs(ctx, broker.ID)
			if err != nil {
				return err
			}
			resources = append(resources, own...)
		}
		for _, resource := range resources {
			if resource.Err != nil {
				return resource.Err
			}
			for _, config := range resource.Configs {
				if strings.Contains(config.Key, "throttled") && strings.HasPrefix(config.Source.String(), "DYNAMIC") {
					return fmt.Errorf("%s still has %s", resource.Name, config.Key)
				}
			}
		}
		return nil
	})
}

// slowMove is a reassignment throttled so hard that it outlasts a test unless it is hurried.
type slowMove struct {
	cluster
	topic, plan string
	sent        []string
}

func (c cluster) startSlowMove(from, to ids) slowMove {
	c.t.Helper()
	topic := c.createTopic(from)
	move := slowMove{c, topic, planFile(c.t, topic, to...), c.produce(topic, numbered("m", 500, 10_000))}
	c.reassign(move.plan, "--execute", "--throttle", "20000").exits(0)
	admin := c.admin()
	eventually(c.t, func() error {
		moves, err := admin.ListPartitionReassignments(patiently(c.t), map[string]map[int32]struct{}{topic: {0: {}}})
		if err != nil {
			return err
		}
		return differs("moves in progress", len(moves[topic]), 1)
	})
	return move
}

func (m slowMove) hurry() {
	m.t.Helper()
	m.via(viaBootstrap).reassign(m.plan, "--execute", "--additional", "--throttle", "1000000000").exits(0)
}

func TestThrottledMoveIsListedAndCancellable(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) { throttledMoveIsListedAndCancellable(newCluster(t, 3).via(route)) })
}

func throttledMoveIsListedAndCancellable(c cluster) {
	t, move := c.t, c.startSlowMove(ids{0}, ids{1, 2})
	c.awaitAssignment(move.topic, ids{1, 2, 0})
	contains(t, c.run("kafka-reassign-partitions", "--list"), move.topic+"-0: replicas: 1,2,0. adding: 1,2. removing: 0.")
	contains(t, c.reassign(move.plan, "--verify").exits(0).stdout, move.topic+"-0 is still in progress")
	contains(t, c.run("kafka-topics", "--describe", "--topic", move.topic), "\tIsr: 0\tAdding Replicas: 1,2\tRemoving Replicas: 0")
	second := c.reassign(planFile(t, move.topic, 1), "--execute").exits(1)
	contains(t, second.stdout+second.stderr, "--additional")

	c.reassign(move.plan, "--cancel").exits(0)
	c.awaitAssignment(move.topic, ids{0})
	c.awaitNoThrottles(move.topic)
	c.holds(move.topic, move.sent)
	if release, isKafka := c.Distribution.(testbed.Kafka); !isKafka || release.Version >= "3" { // 2.8 leaves the copy behind.
		awaitGone(t, c.replicaDir(1, move.topic))
	}
}

// The clock gives only a lower bound here, which a slow machine cannot break.
func TestThrottleLimitsTheRate(t *testing.T) {
	t.Parallel()
	const bytesPerSecond, sizeBytes, burstBytesMax = 200_000, 1_200_000, 500_000
	c := newCluster(t, 2, settings{"replica.fetch.max.bytes": "65536", "replication.quota.window.num": "2"})
	topic := c.createTopic(ids{0})
	sent := c.produce(topic, numbered("m", sizeBytes/10_000, 10_000))
	began := time.Now()
	c.reassign(planFile(t, topic, 1), "--execute", "--throttle", fmt.Sprint(bytesPerSecond)).exits(0)
	c.awaitAssignment(topic, ids{1})
	if took := time.Since(began); took.Seconds()*bytesPerSecond < sizeBytes-burstBytesMax {
		t.Fatalf("%d bytes were copied in %v under a throttle of %d B/s", sizeBytes, took, bytesPerSecond)
	}
	c.holds(topic, sent)
}

func TestThrottleSparesReplicasThatAreInSync(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, settings{"replica.lag.time.max.ms": "120000"})
	move := c.startSlowMove(ids{0, 1}, ids{0, 2})
	c.produce(move.topic, numbered("more", 500, 10_000)) // At the throttled rate this would take minutes.
	c.awaitISR(move.topic, 0, 1)
}

func TestMoveUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	topic := c.createTopic(ids{0})
	c.holds(topic, c.writeThrough(topic, func() {
		for _, replicas := range []ids{{1, 2}, {0}} {
			c.reassign(planFile(t, topic, replicas...), "--execute").exits(0)
			c.awaitAssignment(topic, replicas)
		}
	}))
}

func TestThrottledMoveAwayFromADeadBroker(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 3).via(route)
		topic := c.createTopic(ids{0, 1})
		sent := c.produce(topic, numbered("m", 100, 1000))
		c.stop(0)
		c.awaitISR(topic, 1)
		c.znodes().controller()
		path := planFile(t, topic, 2, 1)
		c.reassign(path, "--execute", "--throttle", "10000000").exits(0)
		c.awaitAssignment(topic, ids{2, 1})
		c.znodes().awaitGone("/admin/reassign_partitions")
		contains(t, c.reassign(path, "--verify").exits(0).stdout, topic+"-0 is complete")
		c.awaitNoThrottles(topic)
		c.holds(topic, sent)
	})
}

func TestTopicDeletedInTheMiddleOfAMove(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 2).via(route)
		z, move := c.znodes(), c.startSlowMove(ids{0}, ids{1})
		c.run("kafka-topics", "--delete", "--topic", move.topic)
		for _, path := range []string{"/brokers/topics/" + move.topic, "/config/topics/" + move.topic, "/admin/reassign_partitions"} {
			z.awaitGone(path)
		}
		equal(t, "moves", c.run("kafka-reassign-partitions", "--list"), "No partition reassignments found.\n")
		awaitGone(t, c.replicaDir(0, move.topic))
		awaitGone(t, c.replicaDir(1, move.topic))

		// A new topic of the same name is not throttled: this copy would take minutes if it were.
		must(t, c.CreateTopic(patiently(t), move.topic, []ids{{0}}, nil))
		c.produce(move.topic, move.sent)
		c.reassign(move.plan, "--execute").exits(0)
		c.awaitAssignment(move.topic, ids{1})
	})
}

func TestCancelIsRefusedWhenItWouldLeaveNoLeader(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 3).via(route)
		z, move := c.znodes(), c.startSlowMove(ids{0}, ids{1, 2})
		// Of the two destinations, 1 catches up and 2 stays throttled.
		for _, broker := range []string{"0", "1"} {
			z.set("/config/brokers/"+broker, `{"version":1,"config":{}}`)
			z.notify("brokers/" + broker)
		}
		c.awaitISR(move.topic, 0, 1)
		c.stop(0)
		c.awaitLeader(move.topic, 1)
		z.controller()

		contains(t, c.reassign(move.plan, "--cancel").exits(1).stderr, move.topic+"-0")
		equal(t, "state", z.state(move.topic), partitionState{1, ids{1}})
		equal(t, "assignment", c.assignment(move.topic), []ids{{1, 2, 0}})
		c.holds(move.topic, move.sent)
	})
}

func TestMoveSurvivesRestartsOfControllerAndDestination(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 3).via(route)
		z := c.znodes()
		controller := z.controller()
		source, destination := c.others(controller)[0], c.others(controller)[1]
		move := c.startSlowMove(ids{source}, ids{destination})
		c.kill(controller, destination)
		equal(t, "controller", z.controller(), source)
		z.awaitGone(fmt.Sprint("/brokers/ids/", controller))
		z.awaitGone(fmt.Sprint("/brokers/ids/", destination))
		c.start(controller, destination)
		c.awaitAssignment(move.topic, ids{destination, source})
		move.hurry()
		c.awaitAssignment(move.topic, ids{destination})
		z.awaitGone("/admin/reassign_partitions")
		c.holds(move.topic, move.sent)
	})
}

func TestGenerateUsesOnlyTheListedBrokers(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) { generateUsesOnlyTheListedBrokers(shared(t).via(route)) })
}

func generateUsesOnlyTheListedBrokers(c cluster) {
	t, topic := c.t, c.createTopic(ids{0, 1}, ids{1, 2}, ids{2, 0})
	topics := file(t, fmt.Sprintf(`{"version":1,"topics":[{"topic":%q}]}`, topic))
	output := c.run("kafka-reassign-partitions", "--generate", "--topics-to-move-json-file", topics, "--broker-list", "1,2")
	contains(t, output, "Current partition replica assignment\n", "Proposed partition reassignment configuration\n")
	after := c.assignment(topic)
	for _, move := range lastDocument[plan](t, output).Partitions {
		after[move.Partition] = move.Replicas
	}
	for _, replicas := range after {
		equal(t, "replicas", sorted(replicas), ids{1, 2})
	}
}

func TestBadPlanNamesEveryFaultAndStartsNothing(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := shared(t).via(route)
		z, topic := c.znodes(), c.createTopic(ids{0}, ids{0}, ids{0})
		saved := func() string { return z.text("/brokers/topics/"+topic) + z.text("/config/topics/"+topic) }
		before := saved()
		refusal := func(text string) string {
			return c.reassign(file(t, text), "--execute", "--throttle", "1000").exits(1).stderr
		}
		contains(t, refusal(planText(t,
			move{topic, 0, ids{1}}, move{topic, 1, ids{2, 2}}, move{topic, 2, ids{7077}}, move{topic, 55, ids{1}}, move{"absent", 0, ids{1}},
		)), topic+"-1", "7077", topic+"-55", "absent")
		contains(t, refusal(fmt.Sprintf(`{"version":1,"partitions":[{"topic":%q,"partition":0,"replicas":["1","2"]}]}`, topic)), `"1"`)
		good := planText(t, move{topic, 0, ids{1}})
		refusal("Current partition replica assignment\n" + good + "\n\nProposed partition reassignment configuration\n" + good)
		c.reassign(file(t, good), "--execute", "--throttle", "1000", "--dry-run").exits(0)

		equal(t, "the topic's znodes", saved(), before)
		equal(t, "a request was left", z.exists("/admin/reassign_partitions"), false)
		c.awaitNoThrottles(topic)
	})
}

func TestPlansAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	topic := c.createTopic(ids{0})
	text := "Proposed partition reassignment configuration\r\n" + planText(t, move{topic, 0, ids{1}}) + "\r\n"
	var littleEndian []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		littleEndian = append(littleEndian, byte(unit), byte(unit>>8))
	}
	c.reassign(file(t, string(littleEndian)), "--execute", "--wait").exits(0)
	equal(t, "assignment", c.assignment(topic), []ids{{1}})

	piped := c.command("kafka-reassign-partitions", "--execute", "--wait", "--reassignment-json-file", "-")
	execute(t, withInput(piped, planText(t, move{topic, 0, ids{0, 1}}))).exits(0)
	equal(t, "assignment", c.assignment(topic), []ids{{0, 1}})
}
