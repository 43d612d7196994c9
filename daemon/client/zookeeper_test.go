package client

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func TestWrongChrootIsExplainedAndNotCreated(t *testing.T) {
	ctx, address := testContext(t), startStore(t).server.Address()
	for range 2 {
		_, err := Connect(ctx, Options{ZooKeeper: address + "/kafak"})
		wantFailure(t, err, false, "there is no /kafak")
	}
	_, err := Connect(ctx, Options{ZooKeeper: address})
	wantFailure(t, err, false, "chroot")
}

func TestMetadataComesFromZnodes(t *testing.T) {
	ctx, s := testContext(t), startStore(t)
	s.addTopic("a", ids{0, 1}, ids{1, 0}, ids{0})
	s.commit(zkclient.Create(zkstore.TopicPath("new"), assigned(ids{1})), zkclient.Create(zkstore.TopicPath("bad"), []byte("junk")))
	want := &Layout{Controller: -1, Topics: []Topic{
		{Name: "a", Partitions: []Placement{
			{Index: 0, Leader: -1, Replicas: []int32{0, 1}, ISR: []int32{1, 0}}, {Index: 1, Leader: -1, Replicas: []int32{0, 1}, ISR: []int32{0}},
		}},
		{Name: "new", Partitions: []Placement{{Leader: -1, Replicas: []int32{1}, ISR: []int32{}}}},
	}}
	layout, err := s.cluster.Layout(ctx, nil)
	must(t, err)
	equal(t, layout, want)

	stopped := startStopped(t)
	s.register(stopped, 1)
	want.Brokers, want.Topics[0].Partitions[0].Leader = []Broker{{ID: 1, Rack: "rack", Address: stopped.endpoint.Address()}}, 1
	want.Controller = 1
	layout, err = s.cluster.Layout(ctx, []string{"a", "new", "absent", "a/partitions"})
	must(t, err)
	equal(t, layout, want)

	_, err = s.cluster.Layout(ctx, []string{"bad"})
	wantFailure(t, err, false, zkstore.TopicPath("bad"))
}

func TestTopicIsCreatedInProcess(t *testing.T) {
	s := startStore(t)
	s.register(startStopped(t), 0)
	equal(t, begin[*kmsg.CreateTopicsResponse](t, s.cluster, createRequest())().Topics[0].ErrorCode, 0)
	topic, err := s.Topic(testContext(t), "a")
	must(t, err)
	equal(t, len(topic.Partitions), 2)
}

// beginMoves asks for a target for each partition of the topic in turn, and yields their error codes.
func beginMoves(s *store, topic string, timeoutMillis int32, targets ...[]int32) func() []int16 {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.TimeoutMillis, request.Topics = timeoutMillis, []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic}}
	for index, target := range targets {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: int32(index), Replicas: target})
	}
	await := begin[*kmsg.AlterPartitionAssignmentsResponse](s.t, s.cluster, request)
	return func() (codes []int16) {
		for _, partition := range await().Topics[0].Partitions {
			codes = append(codes, partition.ErrorCode)
		}
		return codes
	}
}

// startController refuses every move with REASSIGNMENT_IN_PROGRESS, which shows that it was asked.
func startController(t *testing.T) *fakeBroker {
	t.Helper()
	return startBroker(t, func(_ string, request kmsg.Request) kmsg.Response {
		switch response := request.ResponseKind().(type) {
		case *kmsg.AlterPartitionAssignmentsResponse:
			for _, asked := range request.(*kmsg.AlterPartitionAssignmentsRequest).Topics {
				topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: asked.Topic}
				for _, p := range asked.Partitions {
					topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: askedDirectly})
				}
				response.Topics = append(response.Topics, topic)
			}
			return response
		case *kmsg.ElectLeadersResponse:
			response.ErrorCode = askedDirectly
			return response
		}
		return nil
	})
}

var askedDirectly = kerr.ReassignmentInProgress.Code

func TestOnlyValidMovesArePostedAndAwaited(t *testing.T) {
	s := startStore(t)
	s.register(startStopped(t), 0, 1)
	s.commit(zkclient.Create(zkstore.TopicPath("a"), assigned(ids{0, 5}, ids{0}, ids{0}, ids{0})))
	await := beginMoves(s, "a", 60_000, []int32{1, 5}, []int32{1, 1}, []int32{9}, []int32{}, []int32{1})
	equal(t, string(s.awaitZnode(zkstore.ReassignPath)), `{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1,5]}]}`)

	want := map[Partition]Move{{Topic: "a"}: {Replicas: []int32{1, 5, 0}, Adding: []int32{1}, Removing: []int32{0}}}
	listed := func() {
		moves, err := s.cluster.Moves(testContext(t))
		must(t, err)
		equal(t, moves, want)
	}
	listed()
	s.commit(zkclient.Delete(zkstore.ReassignPath, 0), zkclient.Set(zkstore.TopicPath("a"), zkstore.EncodeTopic(zkstore.Topic{
		Partitions: []meta.Assignment{{Replicas: ids{1, 5, 0}, Adding: ids{1}, Removing: ids{0}}},
	}), 0))
	invalid := kerr.InvalidReplicaAssignment.Code
	equal(t, await(), []int16{0, invalid, invalid, invalid, kerr.UnknownTopicOrPartition.Code})
	listed()
}

func TestMoveThatNoControllerTakesUpStaysPending(t *testing.T) {
	s := startStore(t)
	s.addTopic("a", ids{0, 1}, ids{0})
	equal(t, beginMoves(s, "a", 30, []int32{1, 0})(), []int16{kerr.RequestTimedOut.Code})
	s.awaitZnode(zkstore.ReassignPath)
}

func TestMergedMoveThatGoesUnnoticedIsSentToTheController(t *testing.T) {
	s := startStore(t)
	s.register(startController(t), 0, 1)
	s.addTopic("a", ids{0}, ids{0})
	earlier := map[meta.PartitionID][]meta.BrokerID{{Topic: "b"}: {1}}
	s.commit(zkclient.Create(zkstore.ReassignPath, zkstore.EncodeReassignment(earlier)))
	equal(t, beginMoves(s, "a", 60_000, []int32{1})(), []int16{askedDirectly})
	maps.Copy(earlier, map[meta.PartitionID][]meta.BrokerID{{Topic: "a"}: {1}})
	equal(t, s.awaitZnode(zkstore.ReassignPath), zkstore.EncodeReassignment(earlier))
}

func TestDroppedMoveIsSentToTheController(t *testing.T) {
	s := startStore(t)
	s.register(startController(t), 0, 1)
	s.addTopic("a", ids{0}, ids{0})
	await := beginMoves(s, "a", 60_000, []int32{1})
	s.awaitZnode(zkstore.ReassignPath)
	s.commit(zkclient.Delete(zkstore.ReassignPath, 0))
	equal(t, await(), []int16{askedDirectly})
}

func TestWhatFitsNoZnodeIsSentToTheController(t *testing.T) {
	const count = 4000
	s, topic := startStore(t), strings.Repeat("a", 249)
	s.register(startController(t), 0, 1)
	s.commit(zkclient.Create(zkstore.TopicPath(topic), assigned(slices.Repeat([]ids{{0}}, count)...)))
	equal(t, beginMoves(s, topic, 60_000, slices.Repeat([][]int32{{1}}, count)...)(), slices.Repeat([]int16{askedDirectly}, count))
	equal(t, beginMoves(s, topic, 60_000, nil)(), []int16{askedDirectly})

	unclean := kmsg.NewPtrElectLeadersRequest()
	unclean.ElectionType = 1
	equal(t, begin[*kmsg.ElectLeadersResponse](t, s.cluster, unclean)().ErrorCode, askedDirectly)
}

func electionCodes(response *kmsg.ElectLeadersResponse) map[string]int16 {
	codes := map[string]int16{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			codes[fmt.Sprint(topic.Topic, "-", partition.Partition)] = partition.ErrorCode
		}
	}
	return codes
}

func TestElectionWaitsItsTurnAndReportsEachPartition(t *testing.T) {
	s := startStore(t)
	s.register(startStopped(t), 0, 1)
	s.addTopic("a", ids{0, 1}, ids{1, 0}, ids{0, 1}, ids{1}, ids{1, 0})
	s.addTopic("down", ids{5, 1}, ids{1, 5})
	s.addTopic("doomed", ids{0, 1}, ids{1, 0})
	s.commit(zkclient.Create(zkstore.DeleteTopicPath("doomed"), nil), zkclient.Create(zkstore.PreferredElectionPath, []byte("earlier")))
	unavailable := kerr.PreferredLeaderNotAvailable.Code

	all := kmsg.NewPtrElectLeadersRequest()
	all.TimeoutMillis = 30
	equal(t, electionCodes(begin[*kmsg.ElectLeadersResponse](t, s.cluster, all)()), map[string]int16{
		"a-0": kerr.RequestTimedOut.Code, "a-2": unavailable, "a-3": kerr.RequestTimedOut.Code, "down-0": unavailable, "doomed-0": kerr.InvalidTopicException.Code,
	})
	equal(t, string(s.awaitZnode(zkstore.PreferredElectionPath)), "earlier")

	some := kmsg.NewPtrElectLeadersRequest()
	some.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{0, 1, 2, 3, 4}}}
	await := begin[*kmsg.ElectLeadersResponse](t, s.cluster, some)
	s.commit(zkclient.Delete(zkstore.PreferredElectionPath, 0))
	equal(t, s.awaitZnode(zkstore.PreferredElectionPath), zkstore.EncodePartitionList([]meta.PartitionID{{Topic: "a"}, {Topic: "a", Index: 3}}))
	s.commit(zkclient.Delete(zkstore.PreferredElectionPath, 0),
		zkclient.Set(zkstore.StatePath(meta.PartitionID{Topic: "a"}), zkstore.EncodeState(meta.Leadership{ISR: ids{1, 0}}), 0))
	equal(t, electionCodes(await()), map[string]int16{
		"a-0": 0, "a-1": kerr.ElectionNotNeeded.Code, "a-2": unavailable, "a-3": unavailable, "a-4": kerr.UnknownTopicOrPartition.Code,
	})
}

func TestLargeElectionIsSplit(t *testing.T) {
	const electionSizeMax = 1500
	s := startStore(t)
	s.register(startStopped(t), 0, 1)
	for _, topic := range []string{"a", "b"} {
		s.addTopic(topic, ids{0, 1}, slices.Repeat([]ids{{1, 0}}, electionSizeMax/2+1)...)
	}
	await := begin[*kmsg.ElectLeadersResponse](t, s.cluster, kmsg.NewPtrElectLeadersRequest())
	for _, size := range []int{electionSizeMax, 2} {
		partitions, err := zkstore.DecodePartitionList(s.awaitZnode(zkstore.PreferredElectionPath))
		must(t, err)
		equal(t, len(partitions), size)
		s.commit(zkclient.Delete(zkstore.PreferredElectionPath, 0))
	}
	equal(t, len(electionCodes(await())), electionSizeMax+2)
}
