package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// These requests write znodes, which any broker may do, and then wait for the controller to act on them.

func (h *Handler) createTopics(ctx context.Context, caller *wire.Caller, request *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	ctx, cancel := h.withRequestTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	response := h.mutating(caller, request).CreateTopics(ctx, request)
	for i := range response.Topics {
		if topic := &response.Topics[i]; topic.ErrorCode == 0 && !request.ValidateOnly && request.TimeoutMillis > 0 {
			err := h.awaitController(ctx, hasPartitions(topic.Topic, topic.NumPartitions))
			topic.ErrorCode, topic.ErrorMessage = meta.ErrorCode(err), meta.ErrorMessage(err)
		}
	}
	return response
}

func (h *Handler) createPartitions(ctx context.Context, caller *wire.Caller, request *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	ctx, cancel := h.withRequestTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	response := h.mutating(caller, request).CreatePartitions(ctx, request)
	for i := range response.Topics {
		if topic := &response.Topics[i]; topic.ErrorCode == 0 && !request.ValidateOnly && request.TimeoutMillis > 0 {
			asked := slices.IndexFunc(request.Topics, func(t kmsg.CreatePartitionsRequestTopic) bool { return t.Topic == topic.Topic })
			err := h.awaitController(ctx, hasPartitions(topic.Topic, request.Topics[asked].Count))
			topic.ErrorCode, topic.ErrorMessage = meta.ErrorCode(err), meta.ErrorMessage(err)
		}
	}
	return response
}

func (h *Handler) deleteTopics(ctx context.Context, caller *wire.Caller, request *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	ctx, cancel := h.withRequestTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	before := h.View.Cluster()
	response := h.mutating(caller, request).DeleteTopics(ctx, request)
	for i := range response.Topics {
		if topic := &response.Topics[i]; topic.ErrorCode == 0 && topic.Topic != nil && request.TimeoutMillis > 0 {
			doomed := before.Topic(*topic.Topic)
			err := h.awaitController(ctx, func(cluster *meta.Cluster) bool {
				current := cluster.Topic(*topic.Topic)
				return current == nil || doomed != nil && current.ID.Conflicts(doomed.ID)
			})
			topic.ErrorCode, topic.ErrorMessage = meta.ErrorCode(err), meta.ErrorMessage(err)
		}
	}
	return response
}

func hasPartitions(name string, count int32) func(*meta.Cluster) bool {
	return func(cluster *meta.Cluster) bool {
		topic := cluster.Topic(name)
		return topic != nil && len(topic.Partitions) >= int(count)
	}
}

func (h *Handler) awaitController(ctx context.Context, done func(*meta.Cluster) bool) error {
	if _, ok := h.View.Await(ctx, done); !ok {
		return meta.Refuse(kerr.RequestTimedOut, "The change is stored, but the controller has not finished it yet; it will when the brokers concerned are up.")
	}
	return nil
}
