package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

const findCoordinatorBatchVersion = 4

// The kinds of key that FindCoordinator asks about.
const (
	groupKey         = 0
	transactionalKey = 1
	shareKey         = 2
)

func (h *Handler) findCoordinator(ctx context.Context, caller *wire.Caller, request *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	keys := request.CoordinatorKeys
	if request.Version < findCoordinatorBatchVersion {
		keys = []string{request.CoordinatorKey}
	}
	topic, refusal := h.coordinatorTopic(ctx, request.CoordinatorType)
	cluster, response := h.View.Cluster(), kmsg.NewPtrFindCoordinatorResponse()
	for _, key := range keys {
		answer, err := kmsg.FindCoordinatorResponseCoordinator{NodeID: int32(meta.NoBroker), Port: -1}, refusal
		if err == nil {
			answer, err = coordinatorOf(cluster, topic, key, caller.Listener)
		}
		answer.Key, answer.ErrorCode, answer.ErrorMessage = key, meta.ErrorCode(err), meta.ErrorMessage(err)
		response.Coordinators = append(response.Coordinators, answer)
	}
	if request.Version < findCoordinatorBatchVersion {
		only := response.Coordinators[0]
		response.NodeID, response.Host, response.Port = only.NodeID, only.Host, only.Port
		response.ErrorCode, response.ErrorMessage = only.ErrorCode, only.ErrorMessage
	}
	return response
}

// coordinatorTopic names the topic that holds a kind of key, and creates it on first use.
func (h *Handler) coordinatorTopic(ctx context.Context, keyType int8) (topic string, err error) {
	switch keyType {
	case groupKey:
		topic = meta.OffsetsTopic
	case transactionalKey:
		topic = meta.TransactionsTopic
	case shareKey:
		return "", meta.Refuse(kerr.CoordinatorNotAvailable, "Share groups are not supported; use a consumer group.")
	default:
		return "", meta.Refuse(kerr.InvalidRequest, "Key type %d is unknown; use 0 for a group or 1 for a transactional id.", keyType)
	}
	if h.firstCluster(ctx).Topic(topic) == nil {
		if err := h.createInternalTopic(ctx, topic); err != nil {
			return "", meta.Refuse(kerr.CoordinatorNotAvailable, "%v", err)
		}
	}
	return topic, nil
}

func coordinatorOf(cluster *meta.Cluster, topic, key, listener string) (kmsg.FindCoordinatorResponseCoordinator, error) {
	nobody := kmsg.FindCoordinatorResponseCoordinator{NodeID: int32(meta.NoBroker), Port: -1}
	partition, found := coordinator.Locate(cluster, topic, key)
	if !found {
		return nobody, meta.Refuse(kerr.CoordinatorNotAvailable, "%s is being created; try again.", topic)
	}
	leader, _ := cluster.Broker(partition.Leader)
	endpoint, listens := leader.Endpoint(listener)
	if !listens {
		return nobody, meta.Refuse(kerr.CoordinatorNotAvailable, "%s-%d has no leader on listener %s; try again.", topic, partition.Index, listener)
	}
	return kmsg.FindCoordinatorResponseCoordinator{NodeID: int32(leader.ID), Host: endpoint.Host, Port: endpoint.Port}, nil
}
