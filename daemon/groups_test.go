package daemon

import (
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// startGroupCoordinator returns a broker that coordinates every group, and has the topic "jobs".
func startGroupCoordinator(t *testing.T) (*testCluster, *testBroker) {
	c := startCluster(t, 1, map[string]string{
		"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
		"transaction.state.log.replication.factor": "1", "transaction.state.log.num.partitions": "1", "transaction.state.log.min.isr": "1",
	})
	b := c.brokers[0]
	c.create("jobs", nil, []int32{0})
	until(t, "the coordinator has loaded", func() bool {
		return ask[*kmsg.FindCoordinatorResponse](b, &kmsg.FindCoordinatorRequest{}).ErrorCode == 0 &&
			ask[*kmsg.DescribeGroupsResponse](b, &kmsg.DescribeGroupsRequest{Groups: []string{"any"}}).Groups[0].ErrorCode == 0
	})
	return c, b
}

// commitJobs commits an offset in partitions 0 and 1, of which only the first exists.
func (b *testBroker) commitJobs(request *kmsg.OffsetCommitRequest, offset int64, metadata string) []kmsg.OffsetCommitResponseTopicPartition {
	request.RetentionTimeMillis, request.Topics = -1, []kmsg.OffsetCommitRequestTopic{{Topic: "jobs", Partitions: []kmsg.OffsetCommitRequestTopicPartition{
		{Offset: offset, Timestamp: -1, Metadata: &metadata}, {Partition: 1},
	}}}
	return ask[*kmsg.OffsetCommitResponse](b, request).Topics[0].Partitions
}

func (b *testBroker) committedJobs(version int16, group string) int64 {
	request := &kmsg.OffsetFetchRequest{
		Version: version, Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "jobs", Partitions: []int32{0}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "jobs", Partitions: []int32{0}}}}},
	}
	response := ask[*kmsg.OffsetFetchResponse](b, request)
	if len(response.Groups) > 0 {
		return response.Groups[0].Topics[0].Partitions[0].Offset
	}
	return response.Topics[0].Partitions[0].Offset
}

func TestGroupLivesAndDiesAtEveryVersion(t *testing.T) {
	_, b := startGroupCoordinator(t)
	for version := range int16(10) {
		group := "v" + strconv.Itoa(int(version))
		join := &kmsg.JoinGroupRequest{
			Version: version, Group: group, SessionTimeoutMillis: 60_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
		}
		joined := ask[*kmsg.JoinGroupResponse](b, join)
		if version >= 4 {
			wantCode(t, joined.ErrorCode, kerr.MemberIDRequired)
			join.MemberID = joined.MemberID
			joined = ask[*kmsg.JoinGroupResponse](b, join)
		}
		wantCode(t, joined.ErrorCode, nil)
		me := joined.MemberID
		synced := ask[*kmsg.SyncGroupResponse](b, &kmsg.SyncGroupRequest{
			Version: min(version, 5), Group: group, Generation: 1, MemberID: me,
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: me, MemberAssignment: []byte("all")}},
		})
		wantCode(t, ask[*kmsg.HeartbeatResponse](b, &kmsg.HeartbeatRequest{Version: min(version, 4), Group: group, Generation: 1, MemberID: me}).ErrorCode, nil)

		committed := b.commitJobs(&kmsg.OffsetCommitRequest{Version: max(version, 1), Group: group, Generation: 1, MemberID: me}, 42, "")
		wantCode(t, committed[0].ErrorCode, nil)
		wantCode(t, committed[1].ErrorCode, kerr.UnknownTopicOrPartition)
		described := ask[*kmsg.DescribeGroupsResponse](b, &kmsg.DescribeGroupsRequest{Version: min(version, 5), Groups: []string{group}}).Groups[0]
		listed := ask[*kmsg.ListGroupsResponse](b, &kmsg.ListGroupsRequest{Version: min(version, 5), StatesFilter: []string{"STABLE"}}).Groups
		if offset := b.committedJobs(max(version, 1), group); offset != 42 || string(synced.MemberAssignment) != "all" ||
			described.State != "Stable" || described.Members[0].ClientHost != "/127.0.0.1" || len(listed) != 1 {
			t.Fatalf("v%d: offset %d, synced %+v, described %+v, listed %+v", version, offset, synced, described, listed)
		}

		deletion := &kmsg.DeleteGroupsRequest{Version: min(version, 2), Groups: []string{group}}
		wantCode(t, ask[*kmsg.DeleteGroupsResponse](b, deletion).Groups[0].ErrorCode, kerr.NonEmptyGroup)
		leave := &kmsg.LeaveGroupRequest{Version: min(version, 5), Group: group, MemberID: me, Members: []kmsg.LeaveGroupRequestMember{{MemberID: me}}}
		wantCode(t, ask[*kmsg.LeaveGroupResponse](b, leave).ErrorCode, nil)
		wantCode(t, ask[*kmsg.DeleteGroupsResponse](b, deletion).Groups[0].ErrorCode, nil)
	}
}

func TestOffsetsAreRefusedAndRemoved(t *testing.T) {
	_, b := startGroupCoordinator(t)
	commit := func(group string, offset int64, metadata string) int16 {
		return b.commitJobs(&kmsg.OffsetCommitRequest{Version: 9, Group: group, Generation: -1}, offset, metadata)[0].ErrorCode
	}
	wantCode(t, commit("first", 1, ""), nil)
	wantCode(t, commit("second", 2, ""), nil)
	wantCode(t, commit("second", 3, strings.Repeat("m", 4097)), kerr.OffsetMetadataTooLarge)
	wantCode(t, commit(strings.Repeat("g", 1<<15), 4, ""), kerr.InvalidGroupID)
	wantCode(t, ask[*kmsg.OffsetDeleteResponse](b, &kmsg.OffsetDeleteRequest{
		Group: "first", Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "jobs", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}},
	}).ErrorCode, nil)
	if first, second := b.committedJobs(9, "first"), b.committedJobs(9, "second"); first != -1 || second != 2 {
		t.Fatalf("the offsets are %d and %d, want none and 2", first, second)
	}

	deletion := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"jobs"}, TimeoutMillis: int32(patience.Milliseconds())}
	wantCode(t, ask[*kmsg.DeleteTopicsResponse](b, deletion).Topics[0].ErrorCode, nil)
	if offset := b.committedJobs(9, "second"); offset != -1 {
		t.Fatalf("the offset %d outlived its topic", offset)
	}
}

func TestOffsetsCommitWithTheirTransaction(t *testing.T) {
	_, b := startGroupCoordinator(t)
	var producer *kmsg.InitProducerIDResponse
	until(t, "the producer has an id", func() bool {
		ask[*kmsg.FindCoordinatorResponse](b, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: "app", CoordinatorType: 1})
		producer = ask[*kmsg.InitProducerIDResponse](b, &kmsg.InitProducerIDRequest{
			TransactionalID: new("app"), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1,
		})
		return producer.ErrorCode == 0
	})
	id, epoch := producer.ProducerID, producer.ProducerEpoch
	send := func(offset int64) int16 {
		return ask[*kmsg.TxnOffsetCommitResponse](b, &kmsg.TxnOffsetCommitRequest{
			Version: 3, TransactionalID: "app", Group: "team", ProducerID: id, ProducerEpoch: epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "jobs", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
		}).Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, send(1), kerr.InvalidTxnState) // the group is not part of a transaction yet
	add := &kmsg.AddOffsetsToTxnRequest{TransactionalID: "app", ProducerID: id, ProducerEpoch: epoch, Group: "team"}
	wantCode(t, ask[*kmsg.AddOffsetsToTxnResponse](b, add).ErrorCode, nil)
	wantCode(t, send(2), nil)
	wantCode(t, send(3), nil)
	if offset := b.committedJobs(9, "team"); offset != -1 {
		t.Fatalf("offset %d counts before its transaction has committed", offset)
	}
	wantCode(t, ask[*kmsg.EndTxnResponse](b, &kmsg.EndTxnRequest{TransactionalID: "app", ProducerID: id, ProducerEpoch: epoch, Commit: true}).ErrorCode, nil)
	until(t, "the offset counts", func() bool { return b.committedJobs(9, "team") == 3 })
}

func TestInternalTopicsWaitForEnoughBrokers(t *testing.T) {
	c := startCluster(t, 1, map[string]string{"offsets.topic.replication.factor": "2", "offsets.topic.num.partitions": "1"})
	b, find := c.brokers[0], &kmsg.FindCoordinatorRequest{Version: 6, CoordinatorKeys: []string{"team"}}
	refused := ask[*kmsg.FindCoordinatorResponse](b, find).Coordinators[0]
	wantCode(t, refused.ErrorCode, kerr.CoordinatorNotAvailable)
	if !strings.Contains(*refused.ErrorMessage, "offsets.topic.replication.factor is 2") {
		t.Fatal(*refused.ErrorMessage)
	}

	c.brokers = append(c.brokers, nil)
	c.start(1, t.TempDir())
	metadata := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new(meta.OffsetsTopic)}}}
	until(t, "the topic has two replicas", func() bool {
		partitions := ask[*kmsg.MetadataResponse](b, metadata).Topics[0].Partitions
		return len(partitions) == 1 && len(partitions[0].Replicas) == 2
	})
	until(t, "the group has a coordinator", func() bool { return ask[*kmsg.FindCoordinatorResponse](b, find).Coordinators[0].ErrorCode == 0 })
}
