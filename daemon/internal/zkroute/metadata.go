package zkroute

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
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
	wire.AnswerBrokerStates(request, response, cluster.states)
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

// snapshot is the live brokers and some topics, as ZooKeeper had them.
type snapshot struct {
	brokers    []meta.Broker
	states     meta.BrokerStates
	topics     map[string]zkstore.Topic
	unreadable map[string]error
	deleting   []string
}

// readSnapshot reads the named topics, or all of them if names is nil.
func readSnapshot(ctx context.Context, session *zkstore.Session, names []string) (*snapshot, error) {
	var (
		s   snapshot
		err error
	)
	if names == nil {
		if names, err = session.Children(ctx, zkstore.TopicsPath); err != nil {
			return nil, err
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	names = slices.DeleteFunc(names, func(name string) bool { return meta.CheckTopicName(name) != nil })
	if s.topics, s.unreadable, err = session.Topics(ctx, names); err != nil {
		return nil, err
	}
	if s.deleting, err = session.Children(ctx, zkstore.DeleteTopicsPath); err != nil && !errors.Is(err, zkclient.ErrNoNode) {
		return nil, err
	}
	// Like a broker it describes a cluster whose states are unreadable. Nothing is placed until they are mended.
	if s.states, err = session.BrokerStates(ctx); zkclient.Ignore(err, zkstore.ErrMalformed) != nil {
		return nil, err
	}
	s.brokers, err = session.Brokers(ctx)
	return &s, err
}

func (s *snapshot) live(id meta.BrokerID) bool {
	return slices.ContainsFunc(s.brokers, func(broker meta.Broker) bool { return broker.ID == id })
}

// partitions lists those of every topic that was read, in order.
func (s *snapshot) partitions() []meta.PartitionID {
	var partitions []meta.PartitionID
	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		for index := range s.topics[name].Partitions {
			partitions = append(partitions, meta.PartitionID{Topic: name, Index: int32(index)})
		}
	}
	return partitions
}

// assignment finds a partition, or says why the controller would not act on it.
func (s *snapshot) assignment(p meta.PartitionID) (meta.Assignment, error) {
	if err := s.unreadable[p.Topic]; err != nil {
		return meta.Assignment{}, err
	}
	partitions := s.topics[p.Topic].Partitions
	if p.Index < 0 || int(p.Index) >= len(partitions) {
		return meta.Assignment{}, meta.Refuse(kerr.UnknownTopicOrPartition, "Partition %s does not exist.", p)
	}
	return partitions[p.Index], nil
}

// describe gives package rules what the znodes say of a partition. Kafka refuses a topic that is being deleted with a different code in each request.
func (s *snapshot) describe(p meta.PartitionID, state meta.Leadership, whenDeleting *kerr.Error) (rules.Partition, error) {
	assignment, err := s.assignment(p)
	if _, deleting := slices.BinarySearch(s.deleting, p.Topic); deleting && err == nil {
		err = meta.Refuse(whenDeleting, "Topic %s is being deleted.", p.Topic)
	}
	if len(state.ISR) == 0 || !s.live(state.Leader) { // it has no state yet, or no controller has noticed the death
		state.Leader = meta.NoBroker
	}
	return rules.Partition{
		ID: p, Assignment: assignment, Leader: state.Leader, ISR: state.ISR,
		Replica: func(id meta.BrokerID) rules.Replica { return rules.Replica{Alive: s.live(id), State: s.states[id]} },
	}, err
}

// topicsOf names the partitions' topics. The result is never nil, which would mean all topics.
func topicsOf(partitions []meta.PartitionID) []string {
	names := meta.Map(partitions, func(p meta.PartitionID) string { return p.Topic })
	return slices.Compact(names)
}

func sortedPartitions[V any](byPartition map[meta.PartitionID]V) []meta.PartitionID {
	return slices.SortedFunc(maps.Keys(byPartition), meta.PartitionID.Compare)
}

func appendPartitions(partitions []meta.PartitionID, topic string, indexes []int32) []meta.PartitionID {
	for _, index := range indexes {
		partitions = append(partitions, meta.PartitionID{Topic: topic, Index: index})
	}
	return partitions
}
