package controller

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/wire"
)

// elections is indexed by an ElectLeaders request's type.
var elections = []func(*decide.State, meta.PartitionID) error{(*decide.State).ElectPreferred, (*decide.State).ElectUnclean}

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

	results, err := ask(ctx, c.term.Load(), onceDelivered, func(state *decide.State) ([]metaops.PartitionResult, error) {
		if request.ElectionType < 0 || int(request.ElectionType) >= len(elections) {
			return nil, meta.Refuse(kerr.InvalidRequest, "Election type %d is unknown; use 0 for preferred or 1 for unclean.", request.ElectionType)
		}
		partitions, all := named, request.Topics == nil
		if all {
			partitions = state.Partitions()
		}
		var results []metaops.PartitionResult
		for _, id := range partitions {
			if err := elections[request.ElectionType](state, id); !all || !errors.Is(err, kerr.ElectionNotNeeded) {
				results = append(results, metaops.PartitionResult{Partition: id, Err: err})
			}
		}
		return results, nil
	})
	response := request.ResponseKind().(*kmsg.ElectLeadersResponse)
	if response.ErrorCode = meta.ErrorCode(err); err != nil {
		for _, id := range named { // version 0 has no other place for it
			results = append(results, metaops.PartitionResult{Partition: id, Err: err})
		}
	}
	response.Topics = metaops.AnswerElections(results)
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
	results := make([]metaops.PartitionResult, len(outcomes))
	for i, outcome := range outcomes {
		results[i] = metaops.PartitionResult{Partition: moves[i].Partition, Err: outcome}
	}
	response.Topics = metaops.AnswerReassignments(results)
	return response
}

// ListPartitionReassignments lists the moves under way, among the named partitions or among all.
func (c *Controller) ListPartitionReassignments(ctx context.Context, request *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	ctx, cancel := withTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	moves, err := ask(ctx, c.term.Load(), onceCommitted, func(state *decide.State) ([]*decide.PartitionState, error) { return state.Moves(), nil })
	named := map[meta.PartitionID]bool{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			named[meta.PartitionID{Topic: topic.Topic, Index: index}] = true
		}
	}
	listed := map[meta.PartitionID]meta.Assignment{}
	for _, move := range moves {
		if request.Topics == nil || named[move.ID] {
			listed[move.ID] = move.Assignment
		}
	}

	response := request.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	response.ErrorCode, response.ErrorMessage, response.Topics = meta.ErrorCode(err), meta.ErrorMessage(err), metaops.ListMoves(listed)
	return response
}

// PreviewChanges says what would come of elections, reassignments and cancellations. Only the controller knows all that they depend on.
func (c *Controller) PreviewChanges(ctx context.Context, request *wire.DocumentRequest) *wire.DocumentResponse {
	var changes []rules.Change
	if json.Unmarshal(request.Document, &changes) != nil {
		return request.Answer(nil, meta.Refuse(kerr.InvalidRequest, "The request is not a list of changes."))
	}
	return request.Answer(ask(ctx, c.term.Load(), onceCommitted, func(state *decide.State) (forecasts []rules.Forecast, _ error) {
		for _, change := range changes {
			forecasts = append(forecasts, state.Preview(change))
		}
		return forecasts, nil
	}))
}
