package controller

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

func TestControlledShutdownIsSavedAndHeardBeforeItsAnswer(t *testing.T) {
	c := newCluster(t)
	leaving, unreachable := c.join(1), c.join(2)
	unreachable.set(&unreachable.deaf, true)
	controller := c.serving(c.start(0))
	c.create("a", on(1, 0))
	c.create("alone", on(1, 9))

	response := controller.ControlledShutdown(t.Context(), &kmsg.ControlledShutdownRequest{BrokerID: 1, BrokerEpoch: int64(leaving.Epoch)})
	equal(c, "the leader that its successor knows", controller.knowledge().roles[a0], 0)
	equal(c, "the ISR", fmt.Sprint(c.state("a").ISR), "[0]")
	if response.ErrorCode != 0 || len(response.PartitionsRemaining) != 1 || response.PartitionsRemaining[0].Topic != "alone" {
		t.Fatalf("%+v", response)
	}
}

func TestQueuedProposalsShareACommit(t *testing.T) {
	const partitions = 50
	c := newCluster(t)
	c.join(1)
	controller := c.serving(c.start(0))
	c.create("a", slices.Repeat([][]meta.BrokerID{on(0, 1)}, partitions)...)

	term, busy, resume := controller.term.Load(), make(chan struct{}), make(chan struct{})
	term.tasks <- task{run: func(*decide.State) { close(busy); <-resume }}
	<-busy
	var leaders sync.WaitGroup
	for index := range int32(partitions) {
		leaders.Go(func() {
			response := controller.AlterPartition(t.Context(), &kmsg.AlterPartitionRequest{
				Version: 1, BrokerEpoch: int64(controller.Epoch),
				Topics: []kmsg.AlterPartitionRequestTopic{{Topic: "a", Partitions: []kmsg.AlterPartitionRequestTopicPartition{{Partition: index, NewISR: []int32{0}}}}},
			})
			if answer := response.Topics[0].Partitions[0]; answer.ErrorCode != 0 || answer.PartitionEpoch != 1 {
				t.Errorf("%+v", answer)
			}
		})
	}
	c.until("all are queued", func() bool { return len(term.tasks) == partitions })
	close(resume)
	leaders.Wait()
	for index := range int32(partitions) {
		equal(c, "the commit", c.read(zkstore.StatePath(meta.PartitionID{Topic: "a", Index: index})).Modified, c.read(zkstore.StatePath(a0)).Modified)
	}
}

func TestProposalsNameTheirTopicAndBrokersExactly(t *testing.T) {
	c := newCluster(t)
	controller := c.serving(c.start(0))
	c.create("a", on(0, 1))
	follower := c.join(1)
	c.until("the follower is known", func() bool { return follower.knowledge().fullRoles == 1 })
	propose := func(topic meta.TopicID, leaderEpoch, followerEpoch meta.BrokerEpoch) int16 {
		response := controller.AlterPartition(t.Context(), &kmsg.AlterPartitionRequest{
			Version: 3, BrokerEpoch: int64(leaderEpoch),
			Topics: []kmsg.AlterPartitionRequestTopic{{TopicID: topic, Partitions: []kmsg.AlterPartitionRequestTopicPartition{{
				NewEpochISR: []kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{{BrokerID: 0, BrokerEpoch: -1}, {BrokerID: 1, BrokerEpoch: int64(followerEpoch)}},
			}}}},
		})
		if response.ErrorCode != 0 {
			return response.ErrorCode
		}
		return response.Topics[0].Partitions[0].ErrorCode
	}
	id := c.topic("a").ID
	equal(c, "the answer", propose(id, controller.Epoch-1, follower.Epoch), kerr.StaleBrokerEpoch.Code)
	equal(c, "the answer", propose(meta.NewTopicID(), controller.Epoch, follower.Epoch), kerr.UnknownTopicID.Code)
	equal(c, "the answer", propose(id, controller.Epoch, follower.Epoch-1), kerr.IneligibleReplica.Code)
	equal(c, "the answer", propose(id, controller.Epoch, follower.Epoch), 0)
}

func TestMoveListCancelAndElectByRequest(t *testing.T) {
	c := newCluster(t)
	c.join(1)
	c.join(2)
	controller := c.serving(c.start(0))
	c.create("a", on(0, 1), on(0))
	reassign := func(replicas []int32) int16 {
		return controller.AlterPartitionAssignments(t.Context(), &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: "a", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}},
		}}).Topics[0].Partitions[0].ErrorCode
	}
	list := func(topics []kmsg.ListPartitionReassignmentsRequestTopic) (moves string) {
		for _, topic := range controller.ListPartitionReassignments(t.Context(), &kmsg.ListPartitionReassignmentsRequest{Topics: topics}).Topics {
			for _, p := range topic.Partitions {
				moves += fmt.Sprint(topic.Topic, p.Replicas, p.AddingReplicas, p.RemovingReplicas)
			}
		}
		return moves
	}
	equal(c, "the answer", reassign([]int32{}), kerr.InvalidReplicaAssignment.Code)
	equal(c, "the answer", reassign([]int32{1, 2}), 0)
	equal(c, "the list", list(nil), "a[1 2 0] [2] [0]")
	equal(c, "the list", list([]kmsg.ListPartitionReassignmentsRequestTopic{{Topic: "a", Partitions: []int32{1}}}), "")
	equal(c, "the answer", reassign(nil), 0)
	equal(c, "the list", list(nil), "")

	equal(c, "the answer", controller.ElectLeaders(t.Context(), &kmsg.ElectLeadersRequest{ElectionType: 9}).ErrorCode, kerr.InvalidRequest.Code)
	all := controller.ElectLeaders(t.Context(), kmsg.NewPtrElectLeadersRequest())
	equal(c, "the number of elections", len(all.Topics[0].Partitions), 1)
	equal(c, "the leader", controller.knowledge().leaders[a0], 1)
	named := controller.ElectLeaders(t.Context(), &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{0}}}})
	equal(c, "the answer", named.Topics[0].Partitions[0].ErrorCode, kerr.ElectionNotNeeded.Code)
}

func TestProducerIDBlocksNeverOverlap(t *testing.T) {
	c := newCluster(t)
	controller := c.serving(c.start(0))
	starts := make([]int64, 4)
	var brokers sync.WaitGroup
	for i := range starts {
		brokers.Go(func() {
			starts[i] = controller.AllocateProducerIDs(t.Context(), &kmsg.AllocateProducerIDsRequest{BrokerEpoch: int64(controller.Epoch)}).ProducerIDStart
		})
	}
	brokers.Wait()
	slices.Sort(starts)
	equal(c, "the blocks", fmt.Sprint(starts), "[0 1000 2000 3000]")
	equal(c, "the answer", controller.AllocateProducerIDs(t.Context(), &kmsg.AllocateProducerIDsRequest{}).ErrorCode, kerr.StaleBrokerEpoch.Code)
}

func TestABrokerFarBehindIsSentEverythingInstead(t *testing.T) {
	c := newCluster(t)
	slow := c.join(1)
	controller := c.serving(c.start(0))
	c.create("a", on(0, 1))
	c.until("the broker has its role", func() bool { return len(slow.knowledge().leaders) == 1 })
	slow.set(&slow.deaf, true)
	for i := range backlogMax + 5 {
		equal(c, "the answer", c.propose(controller, controller, "a", []int32{0, 1}[:1+i%2]...), 0)
	}
	c.create("b", on(1))
	equal(c, "the overflow being logged", strings.Contains(c.log.String(), "far behind"), true)

	slow.set(&slow.deaf, false)
	c.until("it catches up", func() bool { return len(slow.knowledge().roles) == 2 })
	equal(c, "the number of full messages", slow.knowledge().fullRoles, 2)
}

func TestAReplicaOnABrokenDiskDoesNotLead(t *testing.T) {
	c := newCluster(t)
	broken := c.join(1)
	broken.set(&broken.diskless, true)
	c.serving(c.start(0))
	c.create("a", on(1, 0))
	c.untilLeader("a", 0)
}

func TestOlderVersionsOfFullMetadataCarryNoTag(t *testing.T) {
	request := origin{}.updateMetadata(decide.Message{Full: true}, new(scratch))
	for _, test := range []struct {
		version int16
		tags    int
	}{{8, 1}, {7, 0}} {
		request.SetVersion(test.version)
		decoded := kmsg.UpdateMetadataRequest{Version: test.version}
		if err := decoded.ReadFrom(request.AppendTo(nil)); err != nil || decoded.UnknownTags.Len() != test.tags {
			t.Errorf("version %d: %d tags, error %v", test.version, decoded.UnknownTags.Len(), err)
		}
	}
}
