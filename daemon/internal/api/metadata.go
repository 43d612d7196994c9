package api

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

const (
	metadataAutoCreateFlagVersion  = 4
	metadataListenerMissingVersion = 6
	metadataByTopicIDVersion       = 12

	// metadataWaitMax is how long a request is held for news that is on its way,
	// which spares the client an error and its own, longer, wait to try again.
	metadataWaitMax = 2 * time.Second
)

// topicOperations is what a client may do to a topic where there are no ACLs.
var topicOperations = operationBits(kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
	kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)

func (h *Handler) metadata(ctx context.Context, caller *wire.Caller, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	cluster := h.firstCluster(ctx)
	var refusals map[string]error
	if h.Settings.Broker().AutoCreateTopics && (request.AllowAutoTopicCreation || request.Version < metadataAutoCreateFlagVersion) {
		cluster, refusals = h.autoCreate(ctx, caller, cluster, request.Topics)
	}

	response := kmsg.NewPtrMetadataResponse()
	response.ClusterID, response.ControllerID = &h.ClusterID, int32(cluster.Controller)
	response.Brokers = brokersOn(cluster, caller.Listener)
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = clusterOperations
	}
	if _, asked := wire.TagHiddenTopics.Get(&request.UnknownTags); asked {
		wire.TagHiddenTopics.Set(&response.UnknownTags, 0) // unless the guard hides some
	}
	wire.AnswerBrokerStates(request, response, h.Controller.BrokerStates())
	describer := topicDescriber{cluster, caller.Listener, request}
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		for _, topic := range cluster.Topics() {
			response.Topics = append(response.Topics, describer.topic(topic))
		}
	}
	described := make(map[*meta.Topic]bool, len(request.Topics))
	for _, asked := range request.Topics {
		topic, err := findTopic(cluster, asked, request.Version, refusals)
		if err != nil {
			unknown := kmsg.NewMetadataResponseTopic()
			unknown.Topic, unknown.TopicID, unknown.ErrorCode = asked.Topic, asked.TopicID, meta.ErrorCode(err)
			if unknown.Topic == nil && request.Version < metadataByTopicIDVersion {
				unknown.Topic = new("")
			}
			response.Topics = append(response.Topics, unknown)
		} else if !described[topic] {
			described[topic] = true
			response.Topics = append(response.Topics, describer.topic(topic))
		}
	}
	return response
}

// firstCluster holds a request that arrives before the controller's first word: an empty cluster would mislead its sender.
func (h *Handler) firstCluster(ctx context.Context) *meta.Cluster {
	heard := func(cluster *meta.Cluster) bool { return len(cluster.Brokers) > 0 }
	if cluster := h.View.Cluster(); heard(cluster) {
		return cluster
	}
	ctx, cancel := context.WithTimeout(ctx, metadataWaitMax)
	defer cancel()
	cluster, _ := h.View.Await(ctx, heard)
	return cluster
}

func brokersOn(cluster *meta.Cluster, listener string) []kmsg.MetadataResponseBroker {
	var brokers []kmsg.MetadataResponseBroker
	for _, broker := range cluster.Brokers {
		if endpoint, listens := broker.Endpoint(listener); listens {
			entry := kmsg.MetadataResponseBroker{NodeID: int32(broker.ID), Host: endpoint.Host, Port: endpoint.Port}
			if broker.Rack != "" {
				entry.Rack = &broker.Rack
			}
			brokers = append(brokers, entry)
		}
	}
	return brokers
}

func findTopic(cluster *meta.Cluster, asked kmsg.MetadataRequestTopic, version int16, refusals map[string]error) (*meta.Topic, error) {
	if id := meta.TopicID(asked.TopicID); asked.Topic == nil || *asked.Topic == "" && !id.IsZero() {
		if version < metadataByTopicIDVersion {
			return nil, kerr.InvalidRequest
		}
		if topic := cluster.TopicByID(id); topic != nil {
			return topic, nil
		}
		return nil, kerr.UnknownTopicID
	}
	if topic := cluster.Topic(*asked.Topic); topic != nil {
		return topic, nil
	}
	if err := errors.Join(meta.CheckTopicName(*asked.Topic), refusals[*asked.Topic]); err != nil {
		return nil, err
	}
	return nil, kerr.UnknownTopicOrPartition
}

// autoCreate creates the topics that are missing. It says of each why it might still be.
func (h *Handler) autoCreate(ctx context.Context, caller *wire.Caller, cluster *meta.Cluster, asked []kmsg.MetadataRequestTopic) (*meta.Cluster, map[string]error) {
	// Metadata has no error for a quota, so the version is one whose clients are only throttled.
	creation := &kmsg.CreateTopicsRequest{Version: strictMutationsSince[kmsg.CreateTopics] - 1, TimeoutMillis: int32(metadataWaitMax.Milliseconds())}
	refusals := map[string]error{}
	for _, topic := range asked {
		name := topic.Topic
		if name == nil || cluster.Topic(*name) != nil || refusals[*name] != nil || meta.CheckTopicName(*name) != nil {
			continue
		}
		refusals[*name] = kerr.LeaderNotAvailable
		if !meta.IsInternalTopic(*name) {
			creation.Topics = append(creation.Topics, kmsg.CreateTopicsRequestTopic{Topic: *name, NumPartitions: -1, ReplicationFactor: -1})
		} else if err := h.createInternalTopic(ctx, *name); err != nil {
			refusals[*name] = err
		}
	}
	if len(creation.Topics) == 0 {
		return h.View.Cluster(), refusals
	}
	for _, created := range h.createTopicsFor(ctx, caller, creation).Topics {
		switch err := kerr.ErrorForCode(created.ErrorCode); {
		case err == nil:
			h.Log.Info("created a topic on first use, as auto.create.topics.enable allows", "topic", created.Topic)
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			refusals[created.Topic] = err
		case !errors.Is(err, kerr.TopicAlreadyExists) && !errors.Is(err, kerr.RequestTimedOut):
			refusals[created.Topic] = err
			h.Log.Warn("cannot create a topic on first use", "topic", created.Topic, "error", *created.ErrorMessage)
		}
	}
	return h.View.Cluster(), refusals
}

type topicDescriber struct {
	cluster  *meta.Cluster
	listener string
	request  *kmsg.MetadataRequest
}

func (d topicDescriber) topic(topic *meta.Topic) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &topic.Name, topic.ID, meta.IsInternalTopic(topic.Name)
	if d.request.IncludeTopicAuthorizedOperations {
		described.AuthorizedOperations = topicOperations
	}
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, partition := range topic.Partitions {
		described.Partitions[i] = d.partition(partition)
	}
	return described
}

func (d topicDescriber) partition(partition meta.Partition) kmsg.MetadataResponseTopicPartition {
	described := kmsg.MetadataResponseTopicPartition{
		Partition: partition.Index, Leader: int32(partition.Leader), LeaderEpoch: int32(partition.LeaderEpoch),
		Replicas: partition.Replicas, ISR: partition.ISR,
	}
	for _, id := range partition.Replicas {
		if d.unreachable(id) || slices.Contains(partition.Offline, id) {
			described.OfflineReplicas = append(described.OfflineReplicas, id)
		}
	}
	if d.request.Version == 0 && slices.ContainsFunc(partition.Replicas, d.unreachable) {
		// Clients of version 0 expect to find every replica among the brokers.
		described.Replicas = slices.DeleteFunc(slices.Clone(partition.Replicas), d.unreachable)
		described.ISR = slices.DeleteFunc(slices.Clone(partition.ISR), d.unreachable)
		described.ErrorCode = kerr.ReplicaNotAvailable.Code
	}
	if d.unreachable(described.Leader) {
		described.Leader, described.ErrorCode = int32(meta.NoBroker), kerr.LeaderNotAvailable.Code
		if _, alive := d.cluster.Broker(partition.Leader); alive && d.request.Version >= metadataListenerMissingVersion {
			described.ErrorCode = kerr.ListenerNotFound.Code
		}
	}
	return described
}

func (d topicDescriber) unreachable(id int32) bool {
	broker, _ := d.cluster.Broker(meta.BrokerID(id))
	_, listens := broker.Endpoint(d.listener)
	return !listens
}
