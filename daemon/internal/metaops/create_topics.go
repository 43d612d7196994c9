package metaops

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// useDefault is what a request gives as its partition count or replication factor to leave the choice to us.
const useDefault = -1

// CreateTopics writes each topic's overrides and assignment in one step.
func (o Ops) CreateTopics(ctx context.Context, request *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	wanted, repeated := distinct(request.Topics, func(topic kmsg.CreateTopicsRequestTopic) string { return topic.Topic })
	response := &kmsg.CreateTopicsResponse{Version: request.Version, Topics: make([]kmsg.CreateTopicsResponseTopic, len(wanted))}

	cluster, readErr := o.readForCreation(ctx, wanted)
	writes := batch{session: o.Session}
	for i, topic := range wanted {
		var plan newTopic
		done := func(err error) { response.Topics[i] = plan.answer(topic.Topic, cluster.settings, err) }
		err := errors.Join(readErr, ctx.Err())
		if repeated[topic.Topic] {
			err = repeatedInRequest(topic.Topic)
		}
		if err == nil {
			plan, err = cluster.plan(topic)
		}
		if err == nil && !request.ValidateOnly {
			err = o.mutate(plan.partitions)
		}
		if err != nil || request.ValidateOnly {
			plan.id = meta.TopicID{}
			done(err)
			continue
		}
		writes.add(ctx, write{plan.ops, plan.sizeBytes, plan.event(topic.Topic), done})
	}
	writes.flush(ctx)
	return response
}

// creationView is what new topics are checked against.
type creationView struct {
	settings *config.Broker
	brokers  placeable
	taken    map[string][]string      // topic names by collisionKey
	deleting []string                 // sorted
	configs  map[string]zkclient.Node // an interrupted creation or deletion may have left one behind
}

// collisionKey is the same for names that Kafka's metrics cannot tell apart.
func collisionKey(name string) string { return strings.ReplaceAll(name, ".", "_") }

func (o Ops) readForCreation(ctx context.Context, wanted []kmsg.CreateTopicsRequestTopic) (view creationView, err error) {
	if err = o.Session.Sync(ctx); err != nil {
		return view, err
	}
	existing, err := o.namesUnder(ctx, zkstore.TopicsPath)
	if err != nil {
		return view, err
	}
	view.taken = make(map[string][]string, len(existing))
	for _, name := range existing {
		view.take(name)
	}
	if view.deleting, err = o.namesUnder(ctx, zkstore.DeleteTopicsPath); err != nil {
		return view, err
	}
	if view.brokers, err = o.readPlaceable(ctx); err != nil {
		return view, err
	}
	if view.settings, err = o.settings(ctx); err != nil {
		return view, err
	}
	names := meta.Map(wanted, func(topic kmsg.CreateTopicsRequestTopic) string { return topic.Topic })
	view.configs, err = o.readForTopics(ctx, names, topicConfigPath)
	return view, err
}

func (v creationView) take(name string) {
	key := collisionKey(name)
	v.taken[key] = append(v.taken[key], name)
}

// newTopic is a topic that has passed every check.
type newTopic struct {
	id                 meta.TopicID
	partitions, factor int
	overrides          map[string]string
	ops                []zkclient.Op
	sizeBytes          int
}

func (v creationView) plan(wanted kmsg.CreateTopicsRequestTopic) (newTopic, error) {
	if err := v.checkName(wanted.Topic); err != nil {
		return newTopic{}, err
	}
	overrides, err := collect(wanted.Configs, func(entry kmsg.CreateTopicsRequestTopicConfig) (string, *string) { return entry.Name, entry.Value })
	if err != nil {
		return newTopic{}, err
	}
	if err := invalidConfig(v.settings.CheckTopicChange(nil, overrides), true); err != nil {
		return newTopic{}, err
	}
	overrides = v.settings.NormaliseTopic(overrides)
	topic := zkstore.Topic{ID: meta.NewTopicID()}
	if topic.Partitions, err = v.assignment(wanted); err != nil {
		return newTopic{}, err
	}
	topicData, err := encodeTopic(topic)
	if err != nil {
		return newTopic{}, err
	}
	configData := zkstore.EncodeConfig(overrides)
	v.take(wanted.Topic)
	return newTopic{
		id: topic.ID, partitions: len(topic.Partitions), factor: len(topic.Partitions[0].Replicas), overrides: overrides,
		ops: []zkclient.Op{
			zkclient.Replace(topicConfigPath(wanted.Topic), v.configs[wanted.Topic], configData),
			zkclient.Create(zkstore.TopicPath(wanted.Topic), topicData),
		},
		sizeBytes: len(configData) + len(topicData),
	}, nil
}

func (v creationView) checkName(name string) error {
	if err := meta.CheckTopicName(name); err != nil {
		return err
	}
	if name == meta.KRaftMetadataTopic {
		// Kafka skips the folders of such a topic when it starts, and takes one of them for its own on the way to KRaft.
		return meta.Refuse(kerr.InvalidTopicException, "Topic name '%s' is reserved for the metadata of KRaft clusters; choose another.", name)
	}
	// Such a topic would keep the internal one from ever being created.
	if internal := collisionKey(name); internal != name && meta.IsInternalTopic(internal) {
		return meta.Refuse(kerr.InvalidTopicException, "Topic '%s' collides with the internal topic %s. Names must differ in more than '.' and '_'.", name, internal)
	}
	_, deleting := slices.BinarySearch(v.deleting, name)
	switch alike := v.taken[collisionKey(name)]; {
	case deleting:
		return meta.Refuse(kerr.TopicAlreadyExists, "Topic '%s' is marked for deletion. Create it again once it is gone.", name)
	case slices.Contains(alike, name):
		return topicExists(name)
	case len(alike) > 0:
		return meta.Refuse(kerr.InvalidTopicException,
			"Topic '%s' collides with existing topics: %s. Names must differ in more than '.' and '_'.", name, strings.Join(alike, ", "))
	}
	return nil
}

func topicExists(name string) error {
	return meta.Refuse(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
}

func (v creationView) assignment(wanted kmsg.CreateTopicsRequestTopic) ([]meta.Assignment, error) {
	count, factor := wanted.NumPartitions, wanted.ReplicationFactor
	if len(wanted.ReplicaAssignment) > 0 {
		if count != useDefault || factor != useDefault {
			return nil, meta.Refuse(kerr.InvalidRequest, "Give either a replica assignment, or a partition count and replication factor, not both.")
		}
		given, err := givenAssignment(wanted.ReplicaAssignment)
		return given, cmp.Or(err, v.brokers.checkStates(given))
	}
	if count == useDefault {
		count = v.settings.DefaultPartitions
	}
	if factor == useDefault {
		factor = v.settings.DefaultReplicationFactor
	}
	switch {
	case count < 1:
		return nil, meta.Refuse(kerr.InvalidPartitions, "Number of partitions must be larger than 0.")
	case factor < 1:
		return nil, meta.Refuse(kerr.InvalidReplicationFactor, "Replication factor must be larger than 0.")
	}
	return rules.Assign(v.brokers.live, v.brokers.states, nil, int(count), int(factor))
}

// givenAssignment accepts brokers that are not live, as Kafka does: they may only be restarting.
func givenAssignment(given []kmsg.CreateTopicsRequestTopicReplicaAssignment) ([]meta.Assignment, error) {
	partitions := make([]meta.Assignment, len(given))
	for _, partition := range given {
		index := int(partition.Partition)
		if index < 0 || index >= len(partitions) || partitions[index].Replicas != nil {
			return nil, meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d is out of place; number the partitions from 0 to %d, each once.", index, len(partitions)-1)
		}
		partitions[index].Replicas = meta.BrokerIDs(partition.Replicas)
	}
	for index, partition := range partitions {
		if err := checkReplicas(index, partition.Replicas, len(partitions[0].Replicas)); err != nil {
			return nil, err
		}
	}
	return partitions, nil
}

func (t newTopic) event(name string) events.Event {
	after := map[string]string{"partitions": strconv.Itoa(t.partitions), "replication_factor": strconv.Itoa(t.factor)}
	maps.Copy(after, t.overrides)
	return events.Event{Kind: events.Topic, Topic: name, Summary: "created topic " + name, After: after}
}

func (t newTopic) answer(name string, settings *config.Broker, err error) kmsg.CreateTopicsResponseTopic {
	answer := kmsg.NewCreateTopicsResponseTopic()
	answer.Topic = name
	if errors.Is(err, zkclient.ErrExists) || errors.Is(err, zkclient.ErrBadVersion) {
		err = topicExists(name)
	}
	if answer.ErrorCode, answer.ErrorMessage = outcome(err); err != nil {
		return answer
	}
	answer.TopicID, answer.NumPartitions, answer.ReplicationFactor = t.id, int32(t.partitions), int16(t.factor)
	for _, entry := range settings.DescribeTopic(t.overrides) {
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: entry.Name, Value: entry.Value, Source: int8(entry.Source)})
	}
	return answer
}

// checkReplicas refuses a replica list given for a partition whose siblings have factor replicas.
func checkReplicas(index int, replicas []meta.BrokerID, factor int) error {
	switch err := rules.CheckReplicas(replicas); {
	case errors.Is(err, rules.ErrNoReplicas):
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d has no replicas; give it at least one.", index)
	case errors.Is(err, rules.ErrNegativeBroker):
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d names broker %d; broker ids are not negative.", index, slices.Min(replicas))
	case errors.Is(err, rules.ErrDuplicateReplica):
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d names a broker twice in %v; each replica needs its own.", index, replicas)
	case len(replicas) != factor:
		return meta.Refuse(kerr.InvalidReplicaAssignment,
			"All partitions should have the same number of replicas: partition 0 has %d and partition %d has %d.", factor, index, len(replicas))
	}
	return nil
}

func encodeTopic(topic zkstore.Topic) ([]byte, error) {
	data := zkstore.EncodeTopic(topic)
	if len(data) > rules.AssignmentBytesMax {
		return nil, rules.TooManyPartitions(len(topic.Partitions))
	}
	return data, nil
}
