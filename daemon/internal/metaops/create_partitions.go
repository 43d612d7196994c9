package metaops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// CreatePartitions adds partitions to topics.
func (o Ops) CreatePartitions(ctx context.Context, request *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	wanted, repeated := distinct(request.Topics, func(topic kmsg.CreatePartitionsRequestTopic) string { return topic.Topic })
	response := &kmsg.CreatePartitionsResponse{Version: request.Version}

	var brokers placeable
	readErr := o.Session.Sync(ctx)
	if readErr == nil {
		brokers, readErr = o.readPlaceable(ctx)
	}
	for _, topic := range wanted {
		err := readErr
		if repeated[topic.Topic] {
			err = repeatedInRequest(topic.Topic)
		}
		// The controller writes the same znode, so a lost race starts over.
		for again := err == nil; again; again = errors.Is(err, zkclient.ErrBadVersion) {
			err = o.grow(ctx, topic, brokers, request.ValidateOnly)
		}
		if errors.Is(err, zkclient.ErrNoNode) {
			err = unknownTopic(topic.Topic)
		}
		answer := kmsg.CreatePartitionsResponseTopic{Topic: topic.Topic}
		answer.ErrorCode, answer.ErrorMessage = outcome(err)
		response.Topics = append(response.Topics, answer)
	}
	return response
}

func (o Ops) grow(ctx context.Context, wanted kmsg.CreatePartitionsRequestTopic, brokers placeable, validateOnly bool) error {
	name := wanted.Topic
	if meta.CheckTopicName(name) != nil {
		return unknownTopic(name)
	}
	nodes, err := o.Session.GetMany(ctx, []string{zkstore.TopicPath(name), zkstore.DeleteTopicPath(name)})
	switch {
	case err != nil:
		return err
	case !nodes[0].Exists:
		return unknownTopic(name)
	case nodes[1].Exists:
		return meta.Refuse(kerr.InvalidTopicException, "Topic '%s' is marked for deletion.", name)
	}
	topic, err := zkstore.DecodeTopic(nodes[0])
	if err != nil {
		return fmt.Errorf("znode %s: %w", zkstore.TopicPath(name), err)
	}
	added, err := addedPartitions(wanted, topic.Partitions, brokers)
	if err != nil {
		return err
	}
	topic.Partitions = append(topic.Partitions, added...)
	data, err := encodeTopic(topic)
	if err != nil || validateOnly {
		return err
	}
	if err := o.mutate(len(added)); err != nil {
		return err
	}
	return o.Session.Commit(ctx, append(o.Session.Audit(ctx, events.Event{
		Kind: events.Topic, Topic: name, Summary: "added partitions to topic " + name,
		Before: map[string]string{"partitions": strconv.Itoa(len(topic.Partitions) - len(added))}, After: map[string]string{"partitions": strconv.Itoa(len(topic.Partitions))},
	}), zkclient.Set(zkstore.TopicPath(name), data, topic.Version))...)
}

func addedPartitions(wanted kmsg.CreatePartitionsRequestTopic, existing []meta.Assignment, brokers placeable) ([]meta.Assignment, error) {
	count, factor := int(wanted.Count)-len(existing), len(existing[0].Replicas)
	switch {
	case slices.ContainsFunc(existing, meta.Assignment.Moving):
		return nil, meta.Refuse(kerr.ReassignmentInProgress, "Topic '%s' is being reassigned; add partitions once that has finished.", wanted.Topic)
	case count < 0:
		return nil, meta.Refuse(kerr.InvalidPartitions,
			"Topic currently has %d partitions, which is higher than the requested %d. Partitions cannot be removed.", len(existing), wanted.Count)
	case count == 0:
		return nil, meta.Refuse(kerr.InvalidPartitions, "Topic already has %d partitions.", len(existing))
	case len(wanted.Assignment) == 0:
		return rules.Assign(brokers.live, brokers.states, existing, count, factor)
	case len(wanted.Assignment) != count:
		return nil, meta.Refuse(kerr.InvalidReplicaAssignment,
			"The topic would gain %d partitions, but %d are assigned; give one replica list for each new partition.", count, len(wanted.Assignment))
	}
	added := make([]meta.Assignment, count)
	for i, given := range wanted.Assignment {
		index, replicas := len(existing)+i, meta.BrokerIDs(given.Replicas)
		if err := checkReplicas(index, replicas, factor); err != nil {
			return nil, err
		}
		for _, id := range replicas {
			if !slices.ContainsFunc(brokers.live, func(broker meta.Broker) bool { return broker.ID == id }) {
				return nil, meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d names broker %d, which is not live; start it or choose another.", index, id)
			}
		}
		added[i].Replicas = replicas
	}
	return added, brokers.checkStates(added)
}
