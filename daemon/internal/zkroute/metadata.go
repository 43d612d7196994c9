package zkroute

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

// readMetadata answers as a broker would. Like a broker, it leaves a topic
// with a malformed znode out of the list of all; asked for by name, it is an error.
func readMetadata(ctx context.Context, session *zkstore.Session, request *kmsg.MetadataRequest) (kmsg.Response, error) {
	var names []string
	if request.Topics != nil {
		names = []string{}
	}
	for _, topic := range request.Topics {
		if topic.Topic == nil {
			return nil, errors.New("ZooKeeper cannot look up a topic by its id; give its name")
		}
		names = append(names, *topic.Topic)
	}
	cluster, err := readSnapshot(ctx, session, names)
	if err != nil {
		return nil, err
	}
	// A partition whose state is malformed is shown like one that has none: without a leader.
	states, _, err := session.States(ctx, cluster.partitions())
	if err != nil {
		return nil, err
	}
	controller, err := readController(ctx, session)
	if err != nil {
		return nil, err
	}
	clusterID, err := session.ClusterID(ctx)
	if err != nil {
		return nil, err
	}

	response := request.ResponseKind().(*kmsg.MetadataResponse)
	response.ControllerID = int32(controller)
	if clusterID != "" {
		response.ClusterID = &clusterID
	}
	for _, broker := range cluster.brokers {
		response.Brokers = append(response.Brokers, describeBroker(broker))
	}
	if names == nil {
		names = slices.Sorted(maps.Keys(cluster.topics))
	}
	for _, name := range names {
		if err := cluster.unreadable[name]; err != nil {
			return nil, err
		}
		response.Topics = append(response.Topics, cluster.describeTopic(name, states))
	}
	return response, nil
}

func describeBroker(broker meta.Broker) kmsg.MetadataResponseBroker {
	plain := slices.IndexFunc(broker.Endpoints, func(endpoint meta.Endpoint) bool { return endpoint.Protocol == meta.Plaintext })
	endpoint := broker.Endpoints[max(plain, 0)]
	described := kmsg.MetadataResponseBroker{NodeID: int32(broker.ID), Host: endpoint.Host, Port: endpoint.Port}
	if broker.Rack != "" {
		described.Rack = &broker.Rack
	}
	return described
}

func (s *snapshot) describeTopic(name string, states map[meta.PartitionID]meta.Leadership) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.IsInternal = &name, meta.IsInternalTopic(name)
	topic, found := s.topics[name]
	if !found {
		if described.ErrorCode = meta.ErrorCode(meta.CheckTopicName(name)); described.ErrorCode == 0 {
			described.ErrorCode = kerr.UnknownTopicOrPartition.Code
		}
		return described
	}
	described.TopicID = topic.ID
	for index, assignment := range topic.Partitions {
		partition := kmsg.NewMetadataResponseTopicPartition()
		partition.Partition, partition.Replicas = int32(index), meta.Int32s(assignment.Replicas)
		partition.OfflineReplicas = meta.Int32s(slices.DeleteFunc(slices.Clone(assignment.Replicas), s.live))
		state, found := states[meta.PartitionID{Topic: name, Index: int32(index)}]
		partition.Leader, partition.ISR = int32(state.Leader), meta.Int32s(state.ISR)
		if found {
			partition.LeaderEpoch = int32(state.LeaderEpoch)
		}
		// With no controller left to say so, the znode goes on naming a dead leader.
		if !found || !s.live(state.Leader) {
			partition.Leader, partition.ErrorCode = int32(meta.NoBroker), kerr.LeaderNotAvailable.Code
		}
		described.Partitions = append(described.Partitions, partition)
	}
	return described
}
