package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"klamm/admin"
)

var keepsDeletedTopics = settings{
	"klamm.deleted.topic.retention.ms": "3600000", "log.segment.delete.delay.ms": "0",
	"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "2",
}

const readersOfDeleted = "readers"

func (c cluster) commitOffset(topic string, offset int64) {
	c.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	eventually(c.t, func() error { return c.admin().CommitAllOffsets(patiently(c.t), readersOfDeleted, offsets) })
}

// committedOffsets is all that the group has, in partition 0 of each topic.
func (c cluster) committedOffsets() map[string]int64 {
	c.t.Helper()
	fetched, err := c.admin().FetchOffsets(patiently(c.t), readersOfDeleted)
	must(c.t, err)
	offsets := map[string]int64{}
	fetched.Each(func(offset kadm.OffsetResponse) { offsets[offset.Topic] = offset.At })
	return offsets
}

func (c cluster) deletedTopics() admin.DeletedTopics {
	c.t.Helper()
	return parse[admin.DeletedTopics](c.t, c.run("topics", "--list", "--deleted", "--output", "json"))
}

func TestDeletedTopicReturnsWholeAfterRestartsAndASuccessor(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 2, keepsDeletedTopics).via(route)
		topic := c.createTopicWith(settings{"retention.ms": "-1"}, ids{0, 1}, ids{1, 0})
		sent := c.produce(topic, numbered("m", 100, 100))
		c.commitOffset(topic, 40)
		c.run("topics", "--delete", "--topic", topic)
		first := c.deletedTopics().Topics[0]
		equal(t, "has a size", first.SizeBytes > 2*100*100/10, true)
		equal(t, "offsets", c.committedOffsets(), map[string]int64{})

		c.run("topics", "--create", "--topic", topic, "--partitions", "1", "--replication-factor", "2")
		c.produce(topic, numbered("successor", 3, 0))
		c.commitOffset(topic, 2)
		contains(t, c.try("topics", "--undelete", "--topic", topic).exits(1).stderr, "created anew", "--topic-id "+first.ID)
		c.run("topics", "--delete", "--topic", topic)
		c.stop(0)
		c.kill(1)
		c.start(0, 1)

		contains(t, c.run("topics", "--undelete", "--topic-id", first.ID), "Undeleted topic "+topic)
		c.holds(topic, sent)
		equal(t, "offsets", c.committedOffsets(), map[string]int64{topic: 40})
		contains(t, c.run("topics", "--describe", "--topic", topic), first.ID, "retention.ms=-1", "PartitionCount: 2")
		c.holds(topic, append(sent, c.produce(topic, numbered("after", 3, 0))...))
		c.awaitIdenticalReplicas(topic, 0, 1)
		contains(t, c.run("events", "--topic", topic), "undeleted topic")

		c.run("topics", "--delete", "--purge", "--topic", topic)
		equal(t, "kept topics", len(c.deletedTopics().Topics), 0)
		eventually(t, func() error {
			left, err := filepath.Glob(filepath.Join(c.Brokers[0].LogDir, topic+"*"))
			must(t, err)
			return differs("folders", left, nil)
		})
		contains(t, c.try("topics", "--undelete", "--topic", topic).exits(1).stderr, "--list --deleted")
	})
}

func TestDeletedTopicWaitsForTheReplicaThatWasInSync(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, keepsDeletedTopics)
	topic := c.createTopic(ids{0, 1})
	sent := c.produce(topic, numbered("both", 10, 0))
	c.stop(1)
	sent = append(sent, c.produce(topic, numbered("only on 0", 10, 0))...)
	c.run("topics", "--delete", "--topic", topic)
	c.stop(0)
	c.start(1)
	contains(t, c.try("topics", "--undelete", "--topic", topic).exits(1).stderr, "needs broker 0")
	lacks(t, c.run("topics", "--list"), topic)
	c.start(0)
	c.run("topics", "--undelete", "--topic", topic)
	c.holds(topic, sent)
	c.awaitISR(topic, 0, 1)
}

func TestControllerFinishesAReturnThatAnotherBegan(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, keepsDeletedTopics)
	topic := c.createTopic(ids{0})
	sent := c.produce(topic, numbered("m", 10, 0))
	c.run("topics", "--delete", "--topic", topic)
	id := c.deletedTopics().Topics[0].ID
	c.stop(0)
	c.znodes().create("/brokers/topics/"+topic, strings.ReplaceAll(`{"version":3,"partitions":{},"klamm_returning":"ID"}`, "ID", id))
	c.start(0)
	c.awaitLeader(topic, 0)
	c.holds(topic, sent)
}
