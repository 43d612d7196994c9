package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// withTwoDisks starts two brokers, and returns the log directories of the first.
func withTwoDisks(t *testing.T) (c cluster, first, second string) {
	t.Helper()
	first, second = filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	c = newCluster(t, 0)
	c.add(settings{"log.dirs": first + "," + second})
	c.add()
	c.start(0, 1)
	return c, first, second
}

// awaitCopies waits until broker 0 describes exactly these directories as having the topic, each as a future or not.
func (c cluster) awaitCopies(topic string, isFuture map[string]bool) {
	c.t.Helper()
	admin, ctx := c.admin(), patiently(c.t)
	eventually(c.t, func() error {
		dirs, err := admin.DescribeBrokerLogDirs(ctx, 0, nil)
		if err != nil {
			return err
		}
		found := map[string]bool{}
		for path, dir := range dirs {
			if partition, ok := dir.Topics[topic][0]; ok {
				if found[path] = partition.IsFuture; partition.IsFuture != (partition.OffsetLag > 0) {
					return fmt.Errorf("%+v has the wrong lag", partition)
				}
			}
		}
		return differs("copies", found, isFuture)
	})
}

const diskMoveRate = "replica.alter.log.dirs.io.max.bytes.per.second"

// configureFirstBroker returns once the change is in force, which the request alone does not promise.
func (c cluster) configureFirstBroker(args ...string) {
	c.t.Helper()
	c.run("kafka-configs", append([]string{"--alter", "--broker", "0"}, args...)...)
}

func TestReplicaMovesBetweenDisksWhileItServes(t *testing.T) {
	t.Parallel()
	c, first, second := withTwoDisks(t)
	topic := c.createTopicWith(settings{"segment.bytes": "50000"}, ids{0})
	admin := c.admin()
	c.configureFirstBroker("--add-config", diskMoveRate+"=1")
	sent := c.writeThrough(topic, func() {
		moves := kadm.AlterReplicaLogDirsReq{second: kadm.TopicsSet{topic: {0: {}}}}
		answers, err := admin.AlterBrokerReplicaLogDirs(patiently(t), 0, moves)
		must(t, err)
		must(t, answers[topic][0].Err)
		c.awaitCopies(topic, map[string]bool{first: false, second: true})
		c.kill(0)
		c.start(0)
		c.awaitCopies(topic, map[string]bool{first: false, second: true})
		c.configureFirstBroker("--delete-config", diskMoveRate)
		c.awaitCopies(topic, map[string]bool{second: false})
	})
	c.holds(topic, sent)
	awaitGone(t, filepath.Join(first, topic+"-0"))
}

func TestAPlanMovesAReplicaBetweenDisksUnderItsThrottle(t *testing.T) {
	t.Parallel()
	c, first, second := withTwoDisks(t)
	topic := c.createTopic(ids{0})
	sent := c.produce(topic, numbered("m", 200, 500), kgo.ProducerBatchMaxBytes(2000), kgo.ProducerBatchCompression(kgo.NoCompression()))
	path := file(t, fmt.Sprintf(`{"version":1,"partitions":[{"topic":%q,"partition":0,"replicas":[0],"log_dirs":[%q]}]}`, topic, second))
	c.reassign(path, "--execute", "--replica-alter-log-dirs-throttle", "1").exits(0)
	c.awaitCopies(topic, map[string]bool{first: false, second: true})
	c.reassign(path, "--verify", "--wait", "--timeout", "300ms").exits(3)
	c.reassign(path, "--execute", "--additional", "--replica-alter-log-dirs-throttle", "100000000").exits(0)
	c.reassign(path, "--verify", "--wait").exits(0)
	c.awaitCopies(topic, map[string]bool{second: false})
	c.holds(topic, sent)
	eventually(t, func() error {
		return differs("whether the throttle remains", strings.Contains(c.znodes().text("/config/brokers/0"), diskMoveRate), false)
	})
}

func TestFailedDiskTakesOnlyItsOwnPartitionsOffline(t *testing.T) {
	t.Parallel()
	c, first, second := withTwoDisks(t)
	doomed, spared := c.createTopic(ids{0, 1}), c.createTopic(ids{0})
	c.awaitCopies(doomed, map[string]bool{first: false})
	c.awaitCopies(spared, map[string]bool{second: false})

	sent := c.writeThrough(doomed, func() {
		must(t, os.Rename(first, first+".unplugged"))
		must(t, os.WriteFile(first, nil, 0o600))
		c.awaitLeader(doomed, 1)
		c.awaitISR(doomed, 1)
	})
	c.holds(doomed, sent)
	failure := c.awaitEvent("log directory "+first+" of broker 0 is offline", "--kind", "disk")
	equal(t, "the partitions of the one event", fmt.Sprint(len(failure.Partitions), failure.Partitions[0].PassedOver), "1 [{0 log-offline}]")
	kept := c.produce(spared, numbered("m", 10, 0))

	// A start without the disk must not put an empty log in the place of the one on it.
	c.stop(0)
	c.start(0)
	c.awaitLeader(spared, 0)
	c.holds(spared, kept)
	c.awaitCopies(c.createTopic(ids{0}), map[string]bool{second: false})
	c.awaitCopies(doomed, map[string]bool{})

	c.stop(0)
	must(t, os.Remove(first))
	must(t, os.Rename(first+".unplugged", first))
	c.start(0)
	c.awaitISR(doomed, 0, 1)
	c.awaitCopies(doomed, map[string]bool{first: false})
}
