package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

type (
	settings = testbed.Settings
	// ids is a list of brokers: a partition's replicas, or its ISR.
	ids = []int32
)

// steady keeps a cluster from doing what a test has not asked for.
var steady = settings{"auto.leader.rebalance.enable": "false", "auto.create.topics.enable": "false", "klamm.fast.failover.silence.ms": "0"}

// hasty makes a cluster notice failures soon, yet not mistake a busy machine for one.
var hasty = settings{"zookeeper.session.timeout.ms": "4000", "replica.lag.time.max.ms": "5000"}

// cluster is one test's handle on a cluster. Its methods fail that test.
type cluster struct {
	*testbed.Cluster
	t     *testing.T
	tools testbed.Distribution // whose commands run runs
	route route                // how they reach the cluster
}

// shared returns three brokers that many tests use at once. Such a test keeps to its own topics, and neither stops
// brokers nor moves partitions.
func shared(t *testing.T) cluster {
	t.Helper()
	c := cluster{Cluster: sharedBrokers(t), t: t, tools: subject(t), route: viaBootstrap}
	t.Cleanup(c.reviewOutput)
	return c
}

// newCluster starts brokers for this test alone. With none, the test adds and starts its own.
func newCluster(t *testing.T, brokerCount int, more ...settings) cluster {
	t.Helper()
	return newClusterOn(t, sharedZooKeeper(t).Address+"/"+uniqueName(t), brokerCount, more...)
}

func newClusterOn(t *testing.T, zooKeeper string, brokerCount int, more ...settings) cluster {
	t.Helper()
	c := cluster{t: t, tools: subject(t), route: viaBootstrap, Cluster: &testbed.Cluster{
		Dir:          t.TempDir(),
		ZooKeeper:    zooKeeper,
		Distribution: subject(t),
		Settings:     steady.With(hasty).With(more...),
	}}
	t.Cleanup(c.reviewOutput)
	t.Cleanup(c.Close)
	must(t, c.Grow(patiently(t), brokerCount))
	return c
}

func (c cluster) reviewOutput() {
	for _, broker := range c.Brokers {
		reviewOutput(c.t, broker.OutputPath)
	}
}

// in returns a handle on the same cluster for a subtest.
func (c cluster) in(t *testing.T) cluster {
	c.t = t
	return c
}

var (
	nameCount  atomic.Int32
	notInAName = regexp.MustCompile(`[^a-z0-9]+`)
)

// uniqueName returns a legal topic name that no other call returns, and that leads back to the test in a log.
func uniqueName(t *testing.T) string {
	name := notInAName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	return fmt.Sprintf("%.40s-n%d", name, nameCount.Add(1))
}

func (c cluster) add(more ...settings) *testbed.Broker {
	c.t.Helper()
	broker, err := c.Add(more...)
	must(c.t, err)
	return broker
}

func (c cluster) start(brokers ...int32) {
	c.t.Helper()
	var chosen []*testbed.Broker
	for _, id := range brokers {
		chosen = append(chosen, c.Brokers[id])
	}
	must(c.t, c.Start(patiently(c.t), chosen...))
}

// stop sends SIGTERM, and expects exit code 0.
func (c cluster) stop(brokers ...int32) {
	c.t.Helper()
	for _, id := range brokers {
		must(c.t, c.Brokers[id].Stop(patiently(c.t)))
	}
}

func (c cluster) kill(brokers ...int32) {
	for _, id := range brokers {
		c.Brokers[id].Kill()
	}
}

// refusesToStart expects the broker to exit with code 1, and returns what it said.
func (c cluster) refusesToStart(broker *testbed.Broker) string {
	c.t.Helper()
	must(c.t, broker.Settings.WriteFile(broker.ConfigPath))
	return execute(c.t, broker.Distribution.Command("daemon", broker.ConfigPath)).exits(1).stderr
}

// others returns the brokers but one.
func (c cluster) others(but int32) ids {
	var others ids
	for _, broker := range c.Brokers {
		if broker.ID != but {
			others = append(others, broker.ID)
		}
	}
	return others
}

// createTopic makes a topic of one partition for each list of replicas, and returns its name.
func (c cluster) createTopic(assignment ...ids) string {
	c.t.Helper()
	return c.createTopicWith(nil, assignment...)
}

func (c cluster) createTopicWith(overrides settings, assignment ...ids) string {
	c.t.Helper()
	name := uniqueName(c.t)
	must(c.t, c.CreateTopic(patiently(c.t), name, assignment, overrides))
	return name
}

// partitions returns the topic as the first responsive broker sees it now.
func (c cluster) partitions(topic string) []testbed.Partition {
	c.t.Helper()
	partitions, err := c.Responsive()[0].Partitions(patiently(c.t), topic)
	must(c.t, err)
	return partitions
}

func (c cluster) assignment(topic string) []ids {
	c.t.Helper()
	return replicasOf(c.partitions(topic))
}

func replicasOf(partitions []testbed.Partition) []ids {
	var assignment []ids
	for _, partition := range partitions {
		assignment = append(assignment, partition.Replicas)
	}
	return assignment
}

// The await methods return once every responsive broker agrees. Those with no list of partitions mean partition 0.

func (c cluster) await(topic string, check func([]testbed.Partition) error) {
	c.t.Helper()
	must(c.t, c.AwaitTopic(patiently(c.t), topic, check))
}

func (c cluster) awaitLeader(topic string, leader int32) {
	c.t.Helper()
	c.await(topic, func(p []testbed.Partition) error { return differs("leader", p[0].Leader, leader) })
}

func (c cluster) awaitISR(topic string, isr ...int32) {
	c.t.Helper()
	c.await(topic, func(p []testbed.Partition) error { return differs("ISR", sorted(p[0].ISR), sorted(isr)) })
}

func (c cluster) awaitAssignment(topic string, assignment ...ids) {
	c.t.Helper()
	c.await(topic, func(p []testbed.Partition) error { return differs("assignment", replicasOf(p), assignment) })
}

// awaitLed waits until the topic has that many partitions, each with a leader.
func (c cluster) awaitLed(topic string, partitionCount int) {
	c.t.Helper()
	c.await(topic, func(partitions []testbed.Partition) error {
		led := slices.DeleteFunc(partitions, func(p testbed.Partition) bool { return p.Leader < 0 })
		return differs("partitions with a leader", len(led), partitionCount)
	})
}

func sorted(brokers ids) ids { return slices.Sorted(slices.Values(brokers)) }

// replicaDir is where a broker keeps partition 0 of the topic.
func (c cluster) replicaDir(broker int32, topic string) string {
	return filepath.Join(c.Brokers[broker].LogDir, topic+"-0")
}

// segments returns the paths of that folder's .log files, in order.
func (c cluster) segments(broker int32, topic string) []string {
	c.t.Helper()
	paths, err := filepath.Glob(filepath.Join(c.replicaDir(broker, topic), "*.log"))
	must(c.t, err)
	return paths
}

// storedBytes returns the contents of those files, end to end.
func (c cluster) storedBytes(broker int32, topic string) string {
	c.t.Helper()
	var stored strings.Builder
	for _, path := range c.segments(broker, topic) {
		stored.WriteString(readFile(c.t, path))
	}
	return stored.String()
}

// awaitIdenticalReplicas waits until the brokers hold the same bytes, and some.
func (c cluster) awaitIdenticalReplicas(topic string, brokers ...int32) {
	c.t.Helper()
	eventually(c.t, func() error {
		first := c.storedBytes(brokers[0], topic)
		for _, broker := range brokers[1:] {
			if other := c.storedBytes(broker, topic); other != first || first == "" {
				return fmt.Errorf("broker %d holds %d bytes of %s, broker %d holds %d others", brokers[0], len(first), topic, broker, len(other))
			}
		}
		return nil
	})
}
