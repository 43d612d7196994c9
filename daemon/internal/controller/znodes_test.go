package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

var a0 = meta.PartitionID{Topic: "a"}

func TestManyPartitionsAreCreatedInFewCommitsAndSummarised(t *testing.T) {
	c := newCluster(t)
	controller := c.serving(c.start(0))
	before := c.read(zkstore.ControllerPath).Created
	c.create("a", slices.Repeat([][]meta.BrokerID{on(0)}, 1000)...)
	if commits := c.read(zkstore.TopicPath("a")).Modified - before; commits > 10 {
		t.Fatalf("%d commits", commits)
	}
	c.until("the broker has its roles", func() bool { return len(controller.knowledge().roles) == 1000 })
	c.untilLogged(`partitions=800 reason="new partition"`)

	topic := c.topic("a")
	topic.Partitions = append(topic.Partitions, meta.Assignment{Replicas: on(0)})
	c.write(zkstore.TopicPath("a"), string(zkstore.EncodeTopic(topic)))
	c.until("it has the added partition", func() bool { return len(controller.knowledge().roles) == 1001 })
}

func TestGarbageIsLoggedAndSurvived(t *testing.T) {
	c := newCluster(t)
	c.serving(c.start(0))
	c.create("a", on(0))
	c.write(zkstore.BrokersPath+"/nobody", "{")
	c.write(zkstore.BrokerPath(5), "{")
	c.write(zkstore.TopicPath("b"), "{")
	for _, path := range []string{zkstore.ReassignPath, zkstore.PreferredElectionPath, zkstore.ISRChangesPath + "/x", zkstore.DeleteTopicPath("absent")} {
		c.must(c.operator.Commit(t.Context(), zkclient.Create(path, []byte("{")), zkclient.Create(path+"/child", nil)))
		c.untilGone(path)
	}
	c.untilLogged("removing an unreadable request")
	c.untilLogged("ignoring a topic's znode")
	c.create("b", on(0))

	saved := string(c.read(zkstore.TopicPath("a")).Data)
	c.write(zkstore.TopicPath("a"), "{")
	c.until("the topic's znode is restored", func() bool { return string(c.read(zkstore.TopicPath("a")).Data) == saved })
	equal(c, "the epoch", c.epoch(), "1")
}

func TestMoveAndElectionByZnode(t *testing.T) {
	c := newCluster(t)
	source, _ := c.join(1), c.join(2)
	controller := c.serving(c.start(0))
	// The plan comes in the same instant as its topic.
	c.must(c.operator.Commit(t.Context(),
		zkclient.Create(zkstore.TopicPath("a"), zkstore.EncodeTopic(zkstore.Topic{Partitions: []meta.Assignment{{Replicas: on(0, 1)}}})),
		zkclient.Create(zkstore.ReassignPath, zkstore.EncodeReassignment(map[meta.PartitionID][]meta.BrokerID{a0: on(2, 0)}))))
	c.until("the move starts", func() bool { return c.topic("a").Partitions[0].Moving() })
	equal(c, "the answer", c.propose(controller, controller, "a", 0, 1, 2), 0)
	equal(c, "the assignment", fmt.Sprint(c.topic("a").Partitions), "[{[2 0] [] []}]")
	equal(c, "the plan existing", c.read(zkstore.ReassignPath).Exists, false)
	c.until("the old copy is deleted", func() bool { return source.knowledge().deleted[a0] })

	c.write(zkstore.PreferredElectionPath, string(zkstore.EncodePartitionList([]meta.PartitionID{a0})))
	c.untilGone(zkstore.PreferredElectionPath)
	equal(c, "the leader", c.state("a").Leader, 2)
}

func TestDeletingAMovingTopicTakesItsThrottles(t *testing.T) {
	c := newCluster(t)
	destination := c.join(1)
	c.serving(c.start(0))
	c.create("a", on(0))
	c.write(zkstore.TopicEntity("a").Path(), `{"version":1,"config":{"leader.replication.throttled.replicas":"0:0"}}`)
	c.write(zkstore.BrokerEntity(1).Path(), `{"version":1,"config":{"follower.replication.throttled.rate":"1","log.retention.ms":"5"}}`)
	c.write(zkstore.ReassignPath, `{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1]}]}`)
	c.until("the move starts", func() bool { return len(destination.knowledge().roles) == 1 })

	c.write(zkstore.DeleteTopicPath("a"), "")
	c.untilGone(zkstore.TopicPath("a"))
	for _, path := range []string{zkstore.DeleteTopicPath("a"), zkstore.TopicEntity("a").Path(), zkstore.ReassignPath} {
		equal(c, path+" existing", c.read(path).Exists, false)
	}
	equal(c, "the broker's settings", string(c.read(zkstore.BrokerEntity(1).Path()).Data), `{"version":1,"config":{"log.retention.ms":"5"}}`)
	equal(c, "the leader in the metadata", destination.knowledge().leaders[a0], meta.LeaderOfDeleted)
	equal(c, "the copy being deleted", destination.knowledge().deleted[a0], true)

	c.create("a", on(1))
	equal(c, "the successor's epoch", c.state("a").LeaderEpoch, 0)
}

func TestUncleanElectionFollowsTheSettings(t *testing.T) {
	c := newCluster(t)
	leader := c.join(1)
	controller := c.serving(c.start(0))
	allow := func(topic, value string) {
		c.write(zkstore.TopicEntity(topic).Path(), string(zkstore.EncodeConfig(map[string]string{uncleanSetting: value})))
	}
	allow("early", "true")
	allow("never", "false")
	for _, topic := range []string{"early", "late", "default", "never"} {
		c.create(topic, on(1, 0))
		equal(c, "the answer", c.propose(controller, leader, topic, 1), 0)
	}
	leader.session.Close()
	c.untilLeader("early", 0)
	equal(c, "the leader", c.state("late").Leader, meta.NoBroker)

	allow("late", "true")
	c.untilLeader("late", 0)
	equal(c, "the leader", c.state("default").Leader, meta.NoBroker)

	c.must(controller.settings.SetClusterDefault(map[string]string{uncleanSetting: "true"}))
	c.untilLeader("default", 0)
	equal(c, "the leader", c.state("never").Leader, meta.NoBroker)
	c.untilLogged("records may be lost")
}

func TestLeadersReturnByThemselves(t *testing.T) {
	c := newCluster(t)
	c.properties["leader.imbalance.check.interval.seconds"] = "1"
	controller := c.serving(c.start(0))
	c.create("a", on(1, 0))
	preferred := c.join(1)
	c.until("the broker is known", func() bool { return preferred.knowledge().fullRoles == 1 })
	equal(c, "the answer", c.propose(controller, controller, "a", 0, 1), 0)
	c.untilLeader("a", 1)
}

func TestALeaderThatWritesItsOwnISR(t *testing.T) {
	c := newCluster(t)
	c.join(1)
	controller := c.serving(c.start(0))
	c.create("a", on(0, 1))
	write := func(isr ...meta.BrokerID) {
		state := c.state("a")
		state.ISR = isr
		c.write(zkstore.StatePath(a0), string(zkstore.EncodeState(state)))
	}
	write(0)
	c.write(zkstore.ISRChangesPath+"/isr_change_1", string(zkstore.EncodePartitionList([]meta.PartitionID{a0})))
	c.untilGone(zkstore.ISRChangesPath + "/isr_change_1")
	equal(c, "the answer", c.propose(controller, controller, "a", 0, 1), 0)
	equal(c, "having read everything again", strings.Contains(c.log.String(), "reading it again"), false)

	// With no notice, the controller's next write is refused and it reads everything again.
	write(0)
	c.write(zkstore.ReassignPath, `{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1]}]}`)
	c.until("the move starts", func() bool { return c.topic("a").Partitions[0].Moving() })
	equal(c, "the leader", c.state("a").Leader, 0)
	equal(c, "the epoch", c.epoch(), "1")
}
