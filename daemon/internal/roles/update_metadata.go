package roles

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// UpdateMetadata changes what this broker tells clients of the cluster.
func (a *Applier) UpdateMetadata(ctx context.Context, request *kmsg.UpdateMetadataRequest) *kmsg.UpdateMetadataResponse {
	brokers, changes := readLiveBrokers(request), readTopicChanges(request)
	err := a.fenced(header{request.ControllerID, request.ControllerEpoch, request.BrokerEpoch, request.IsKRaftController}, func() {
		before := a.View.Cluster()
		base := before
		if wire.IsFullMetadata(request) {
			base, a.klammEpoch = &meta.Cluster{}, a.controllerEpoch // Kafka's sends none.
		}
		after := base.With(meta.BrokerID(request.ControllerID), brokers, changes)
		a.Groups.TopicsDeleted(ctx, a.deletedTopics(ctx, before, after, changes))
		a.Groups.TopicsAppeared(ctx, appearedTopics(before, after, changes))
		a.View.Publish(after)
		if !slices.EqualFunc(before.Brokers, after.Brokers, meta.Broker.SameAddresses) {
			a.Replicas.CheckISRs() // no high watermark should wait for the dead
		}
	})
	return &kmsg.UpdateMetadataResponse{ErrorCode: meta.ErrorCode(err)}
}

// deletedTopics names the topics that an update shows to have been deleted on request. One that has merely vanished, or has
// another id, may still be the same topic. It counts only if its deletion is recorded: then this broker has missed the news.
// Each name maps to the topic's id if it may return.
func (a *Applier) deletedTopics(ctx context.Context, before, after *meta.Cluster, changes []meta.Topic) map[string]meta.TopicID {
	deleted := map[string]meta.TopicID{}
	note := func(topic *meta.Topic) {
		if deleted[topic.Name] = topic.ID; !a.keepsDeleted() {
			deleted[topic.Name] = meta.TopicID{}
		}
	}
	for _, change := range changes {
		if before.Topic(change.Name) != nil && slices.ContainsFunc(change.Partitions, meta.Partition.IsDeleted) {
			note(before.Topic(change.Name))
		}
	}
	vanished := slices.DeleteFunc(before.IDsGoneFrom(after), func(id meta.TopicID) bool {
		_, noted := deleted[before.TopicByID(id).Name]
		return noted
	})
	ctx, cancel := a.withTimeout(ctx)
	defer cancel()
	recorded, err := a.Session().WereDeleted(ctx, vanished)
	if err != nil {
		a.Log.Warn("cannot tell whether some topics were deleted, so their group offsets stay", "error", err)
	}
	for _, id := range vanished {
		if recorded[id] {
			note(before.TopicByID(id))
		}
	}
	return deleted
}

func appearedTopics(before, after *meta.Cluster, changes []meta.Topic) map[string]meta.TopicID {
	appeared := map[string]meta.TopicID{}
	for _, change := range changes {
		if before.TopicByID(change.ID) == nil && after.TopicByID(change.ID) != nil {
			appeared[change.Name] = change.ID
		}
	}
	return appeared
}

func readLiveBrokers(request *kmsg.UpdateMetadataRequest) []meta.Broker {
	brokers := make([]meta.Broker, len(request.LiveBrokers))
	for i, live := range request.LiveBrokers {
		brokers[i] = meta.Broker{ID: meta.BrokerID(live.ID), Epoch: meta.NoBrokerEpoch}
		if live.Rack != nil {
			brokers[i].Rack = *live.Rack
		}
		if request.Version == 0 {
			live.Endpoints = []kmsg.UpdateMetadataRequestLiveBrokerEndpoint{{Host: live.Host, Port: live.Port}}
		}
		for _, endpoint := range live.Endpoints {
			protocol := meta.SecurityProtocol(endpoint.SecurityProtocol)
			brokers[i].Endpoints = append(brokers[i].Endpoints, meta.Endpoint{
				Listener: cmp.Or(strings.ToUpper(endpoint.ListenerName), protocol.String()),
				Host:     endpoint.Host, Port: endpoint.Port, Protocol: protocol,
			})
		}
	}
	return brokers
}

func readTopicChanges(request *kmsg.UpdateMetadataRequest) []meta.Topic {
	topics := request.TopicStates
	for i, state := range request.PartitionStates { // before version 5
		topics = append(topics, kmsg.UpdateMetadataRequestTopicState{Topic: state.Topic, PartitionStates: request.PartitionStates[i : i+1]})
	}
	changes := make([]meta.Topic, len(topics))
	for t, topic := range topics {
		changes[t] = meta.Topic{Name: topic.Topic, ID: topic.TopicID, Partitions: make([]meta.Partition, len(topic.PartitionStates))}
		for p, state := range topic.PartitionStates {
			changes[t].Partitions[p] = meta.Partition{
				Index: state.Partition, Leader: meta.BrokerID(state.Leader), LeaderEpoch: meta.LeaderEpoch(state.LeaderEpoch),
				Replicas: state.Replicas, ISR: state.ISR, Offline: state.OfflineReplicas,
			}
		}
	}
	return changes
}
