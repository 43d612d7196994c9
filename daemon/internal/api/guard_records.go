package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/wire"
)

func writeTopics(a access, request *kmsg.ProduceRequest) (v authorization) {
	if request.TransactionID != nil {
		v = refuseIf(request, a.need(opWrite, aTransaction, *request.TransactionID))
	}
	if v.refusal == nil {
		v = sift(request, &request.Topics, "Topics", func(t *kmsg.ProduceRequestTopic) error { return a.need(opWrite, aTopic, t.Topic) })
	}
	if replica.Acks(request.Acks) == replica.AcksNone && (v.refusal != nil || v.amend != nil) {
		v.hangUp = fmt.Errorf("the ACLs do not let %s write this, and with acks=0 there is no other way to say so", a.client.Principal)
	}
	return v
}

// readOrReplicate leaves a consumer's topics to screenFor, since its session holds more than its request names.
func readOrReplicate(a access, request *kmsg.FetchRequest) authorization {
	if follower, _ := wire.FetchingFollower(request); follower < 0 || a.needOnCluster(opClusterAction) == nil {
		return authorization{}
	}
	response := new(wire.FetchResponse)
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			response.Partitions = append(response.Partitions, wire.FetchedPartition{
				Partition: meta.PartitionID{Topic: topic.Topic, Index: partition.Partition}, TopicID: topic.TopicID,
				ErrorCode:     kerr.TopicAuthorizationFailed.Code,
				HighWatermark: meta.NoOffset, LastStableOffset: meta.NoOffset, StartOffset: meta.NoOffset,
			})
		}
	}
	return authorization{refusal: &wire.Reply{Fetch: response}}
}

// screenFor is asked before each read of a consumer's, so a revoked permission holds for open sessions too.
func (h *Handler) screenFor(caller *wire.Caller, follower meta.BrokerID) func(replica.Target) error {
	if h.Authorizer == nil || follower >= 0 {
		return nil
	}
	a := h.accessOf(caller)
	return func(target replica.Target) error {
		name := target.Partition.Topic
		if !target.TopicID.IsZero() {
			topic := h.View.Cluster().TopicByID(target.TopicID)
			if topic == nil {
				return kerr.UnknownTopicID
			}
			name = topic.Name
		}
		return a.need(opRead, aTopic, name)
	}
}

// describeOffsets treats a caller that claims to be a replica, but may not act as one, as a consumer:
// it does not learn of records that are not committed.
func describeOffsets(a access, request *kmsg.ListOffsetsRequest) authorization {
	if meta.BrokerID(request.ReplicaID) != meta.NoBroker && a.mayOnCluster(opClusterAction) {
		return authorization{}
	}
	request.ReplicaID = int32(meta.NoBroker)
	return sift(request, &request.Topics, "Topics", func(t *kmsg.ListOffsetsRequestTopic) error { return a.need(opDescribe, aTopic, t.Topic) })
}

// describeEpochs pays no heed to the replica id, which changes nothing in the answer.
func describeEpochs(a access, request *kmsg.OffsetForLeaderEpochRequest) authorization {
	if a.mayOnCluster(opClusterAction) {
		return authorization{}
	}
	return sift(request, &request.Topics, "Topics", func(t *kmsg.OffsetForLeaderEpochRequestTopic) error { return a.need(opDescribe, aTopic, t.Topic) })
}

func deleteFromTopics(a access, request *kmsg.DeleteRecordsRequest) authorization {
	return sift(request, &request.Topics, "Topics", func(t *kmsg.DeleteRecordsRequestTopic) error { return a.need(opDelete, aTopic, t.Topic) })
}

func readProducers(a access, request *kmsg.DescribeProducersRequest) authorization {
	return sift(request, &request.Topics, "Topics", func(t *kmsg.DescribeProducersRequestTopic) error { return a.need(opRead, aTopic, t.Topic) })
}
