package zkroute

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// snapshot is the live brokers and some topics, as ZooKeeper had them.
type snapshot struct {
	brokers    []meta.Broker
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
		Replica: func(id meta.BrokerID) rules.Replica { return rules.Replica{Alive: s.live(id)} },
	}, err
}

// topicsOf names the partitions' topics. The result is never nil, which would mean all topics.
func topicsOf(partitions []meta.PartitionID) []string {
	names := make([]string, len(partitions))
	for i, p := range partitions {
		names[i] = p.Topic
	}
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
