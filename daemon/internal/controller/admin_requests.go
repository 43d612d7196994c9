package controller

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
)

// elections is indexed by an ElectLeaders request's type.
var elections = []func(*decide.State, meta.PartitionID) error{(*decide.State).ElectPreferred, (*decide.State).ElectUnclean}

// verdict is how a request went for one partition.
type verdict struct {
	partition meta.PartitionID
	err       error
}

func verdictsByTopic(verdicts []verdict) [][]verdict {
	return groupBy(verdicts, func(v verdict) string { return v.partition.Topic })
}

// ElectLeaders holds preferred or unclean elections, for the named partitions or for all that need one.
func (c *Controller) ElectLeaders(ctx context.Context, request *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	ctx, cancel := withTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	var named []meta.PartitionID
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			named = append(named, meta.PartitionID{Topic: topic.Topic, Index: index})
		}
	}
	slices.SortFunc(named, meta.PartitionID.Compare)
	named = slices.Compact(named)

	verdicts, err := ask(ctx, c.term.Load(), onceDelivered, func(state *decide.State) ([]verdict, error) {
		if request.ElectionType < 0 || int(request.ElectionType) >= len(elections) {
			return nil, meta.Refuse(kerr.InvalidRequest, "Election type %d is unknown; use 0 for preferred or 1 for unclean.", request.ElectionType)
		}
		partitions, all := named, request.Topics == nil
		if all {
			partitions = state.Partitions()
		}
		var verdicts []verdict
		for _, id := range partitions {
			if err := elections[request.ElectionType](state, id); !all || !errors.Is(err, kerr.ElectionNotNeeded) {
				verdicts = append(verdicts, verdict{id, err})
			}
		}
		return verdicts, nil
	})
	response := request.ResponseKind().(*kmsg.ElectLeadersResponse)
	if response.ErrorCode = meta.ErrorCode(err); err != nil {
		for _, id := range named { // version 0 has no other place for it
			verdicts = append(verdicts, verdict{id, err})
		}
	}
	for _, verdicts := range verdictsByTopic(verdicts) {
		topic := kmsg.NewElectLeadersResponseTopic()
		topic.Topic = verdicts[0].partition.Topic
		for _, v := range verdicts {
			p := kmsg.NewElectLeadersResponseTopicPartition()
			p.Partition, p.ErrorCode, p.ErrorMessage = v.partition.Index, meta.ErrorCode(v.err), meta.ErrorMessage(v.err)
			topic.Partitions = append(topic.Partitions, p)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

// AlterPartitionAssignments starts, replaces or cancels moves. It answers when they are saved, not when they finish.
func (c *Controller) AlterPartitionAssignments(ctx context.Context, request *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	ctx, cancel := withTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	var moves []decide.Move
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			move := decide.Move{Partition: meta.PartitionID{Topic: topic.Topic, Index: p.Partition}}
			if p.Replicas != nil {
				move.Replicas = meta.BrokerIDs(p.Replicas)
			}
			moves = append(moves, move)
		}
	}
	outcomes, err := ask(ctx, c.term.Load(), onceDelivered, func(state *decide.State) ([]error, error) { return state.Reassign(moves), nil })

	response := request.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	response.ErrorCode, response.ErrorMessage = meta.ErrorCode(err), meta.ErrorMessage(err)
	verdicts := make([]verdict, len(outcomes))
	for i, outcome := range outcomes {
		verdicts[i] = verdict{moves[i].Partition, outcome}
	}
	for _, verdicts := range verdictsByTopic(verdicts) {
		topic := kmsg.NewAlterPartitionAssignmentsResponseTopic()
		topic.Topic = verdicts[0].partition.Topic
		for _, v := range verdicts {
			p := kmsg.NewAlterPartitionAssignmentsResponseTopicPartition()
			p.Partition, p.ErrorCode, p.ErrorMessage = v.partition.Index, meta.ErrorCode(v.err), meta.ErrorMessage(v.err)
			topic.Partitions = append(topic.Partitions, p)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

// ListPartitionReassignments lists the moves under way, among the named partitions or among all.
func (c *Controller) ListPartitionReassignments(ctx context.Context, request *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	ctx, cancel := withTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	moves, err := ask(ctx, c.term.Load(), onceCommitted, func(state *decide.State) ([]*decide.PartitionState, error) { return state.Moves(), nil })
	if request.Topics != nil {
		named := map[meta.PartitionID]bool{}
		for _, topic := range request.Topics {
			for _, index := range topic.Partitions {
				named[meta.PartitionID{Topic: topic.Topic, Index: index}] = true
			}
		}
		moves = slices.DeleteFunc(moves, func(move *decide.PartitionState) bool { return !named[move.ID] })
	}

	response := request.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	response.ErrorCode, response.ErrorMessage = meta.ErrorCode(err), meta.ErrorMessage(err)
	for _, moves := range groupBy(moves, func(move *decide.PartitionState) string { return move.ID.Topic }) {
		topic := kmsg.NewListPartitionReassignmentsResponseTopic()
		topic.Topic = moves[0].ID.Topic
		for _, move := range moves {
			p := kmsg.NewListPartitionReassignmentsResponseTopicPartition()
			p.Partition = move.ID.Index
			p.Replicas, p.AddingReplicas, p.RemovingReplicas = meta.Int32s(move.Replicas), meta.Int32s(move.Adding), meta.Int32s(move.Removing)
			topic.Partitions = append(topic.Partitions, p)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}
