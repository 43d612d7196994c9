package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/wire"
)

func (h *Handler) leaderAndISR(ctx context.Context, _ *wire.Caller, request *kmsg.LeaderAndISRRequest) (wire.Reply, error) {
	directives := readDirectives(request)
	// A partition must not be led on default settings that its topic overrides, min.insync.replicas above all.
	// Hanging up has the controller send the request again.
	if topics := h.Replicas.UnfamiliarTopics(directives); len(topics) > 0 {
		ctx, cancel := h.withPatience(ctx, 0)
		defer cancel()
		if err := h.Session().LoadTopicConfigs(ctx, h.Settings, topics); err != nil {
			return wire.Reply{}, fmt.Errorf("reading the settings of new topics: %w", err)
		}
	}
	h.loadThrottles(ctx, directives)

	var outcomes []replica.Outcome
	err := h.obey(command{request.ControllerID, request.ControllerEpoch, request.BrokerEpoch, request.IsKRaftController}, func() {
		outcomes = h.Replicas.Assume(directives)
		h.rolesChanged(outcomes)
		if request.Type == commandIsFull {
			h.rolesChanged(h.Replicas.Dismiss(h.Replicas.Unnamed(directives)))
		}
	})
	if err == nil && request.Type == commandIsFull {
		if err := h.setStraysAside(ctx, directives); err != nil {
			h.Log.Warn("leaving in place the logs that the controller did not name", "error", err)
		}
	}

	response := &kmsg.LeaderAndISRResponse{Version: request.Version, ErrorCode: meta.ErrorCode(err)}
	for i, outcome := range outcomes {
		id, topicID := directives[i].ID, directives[i].TopicID
		answer := kmsg.LeaderAndISRResponseTopicPartition{Topic: id.Topic, Partition: id.Index, ErrorCode: meta.ErrorCode(outcome.Err)}
		if i == 0 || directives[i-1].ID.Topic != id.Topic {
			response.Topics = append(response.Topics, kmsg.LeaderAndISRResponseTopic{TopicID: topicID})
		}
		topic := &response.Topics[len(response.Topics)-1]
		// Each version encodes one of these two lists.
		topic.Partitions, response.Partitions = append(topic.Partitions, answer), append(response.Partitions, answer)
	}
	return wire.Reply{Response: response}, nil
}

func readDirectives(request *kmsg.LeaderAndISRRequest) []replica.Directive {
	var directives []replica.Directive
	read := func(topic string, topicID meta.TopicID, state kmsg.LeaderAndISRRequestTopicPartition) {
		directives = append(directives, replica.Directive{
			ID:      meta.PartitionID{Topic: topic, Index: state.Partition},
			TopicID: topicID,
			New:     state.IsNew,
			Assignment: meta.Assignment{
				Replicas: meta.BrokerIDs(state.Replicas),
				Adding:   meta.BrokerIDs(state.AddingReplicas),
				Removing: meta.BrokerIDs(state.RemovingReplicas),
			},
			Leadership: meta.Leadership{
				Leader:          meta.BrokerID(state.Leader),
				LeaderEpoch:     meta.LeaderEpoch(state.LeaderEpoch),
				ISR:             meta.BrokerIDs(state.ISR),
				PartitionEpoch:  meta.PartitionEpoch(state.ZKVersion),
				ControllerEpoch: meta.ControllerEpoch(state.ControllerEpoch),
			},
		})
	}
	for _, state := range request.PartitionStates {
		read(state.Topic, meta.TopicID{}, state)
	}
	for _, topic := range request.TopicStates {
		for _, state := range topic.PartitionStates {
			read(topic.Topic, topic.TopicID, state)
		}
	}
	return directives
}
