package controller

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// The versions of AlterPartition that changed how it names things.
const (
	alterPartitionTopicIDsVersion     = 2
	alterPartitionBrokerEpochsVersion = 3
)

// AlterPartition changes ISRs as their leader proposes. Requests that arrive together share a commit.
func (c *Controller) AlterPartition(ctx context.Context, request *kmsg.AlterPartitionRequest) *kmsg.AlterPartitionResponse {
	topics, err := ask(events.WithoutActor(ctx), c.term.Load(), onceCommitted, func(state *decide.State) ([]kmsg.AlterPartitionResponseTopic, error) {
		if err := state.CheckBroker(meta.BrokerID(request.BrokerID), meta.BrokerEpoch(request.BrokerEpoch)); err != nil {
			return nil, err
		}
		topics := make([]kmsg.AlterPartitionResponseTopic, len(request.Topics))
		for i, topic := range request.Topics {
			topics[i] = alterTopic(state, request, topic)
		}
		return topics, nil
	})
	response := request.ResponseKind().(*kmsg.AlterPartitionResponse)
	response.Topics, response.ErrorCode = topics, meta.ErrorCode(err)
	return response
}

func alterTopic(state *decide.State, request *kmsg.AlterPartitionRequest, asked kmsg.AlterPartitionRequestTopic) kmsg.AlterPartitionResponseTopic {
	topic := kmsg.AlterPartitionResponseTopic{Topic: asked.Topic, TopidID: asked.TopicID}
	name, known := asked.Topic, true
	if request.Version >= alterPartitionTopicIDsVersion {
		name, known = state.TopicName(asked.TopicID)
	}
	for _, p := range asked.Partitions {
		var accepted *decide.PartitionState
		var err error
		switch {
		case !known:
			err = kerr.UnknownTopicID
		case p.LeaderRecoveryState != recoveryState(true) && p.LeaderRecoveryState != recoveryState(false):
			err = kerr.InvalidRequest
		default:
			accepted, err = state.Propose(proposalOf(request, name, p))
		}
		answer := kmsg.AlterPartitionResponseTopicPartition{Partition: p.Partition, ErrorCode: meta.ErrorCode(err)}
		if err != nil {
			accepted = &decide.PartitionState{}
		}
		setELR(&answer.UnknownTags, accepted)
		answer.LeaderID, answer.LeaderEpoch, answer.ISR = int32(accepted.Leader), int32(accepted.LeaderEpoch), meta.Int32s(accepted.ISR)
		answer.LeaderRecoveryState, answer.PartitionEpoch = recoveryState(accepted.Recovering), int32(accepted.PartitionEpoch)
		topic.Partitions = append(topic.Partitions, answer)
	}
	return topic
}

func proposalOf(request *kmsg.AlterPartitionRequest, topic string, p kmsg.AlterPartitionRequestTopicPartition) decide.Proposal {
	proposal := decide.Proposal{
		Partition:      meta.PartitionID{Topic: topic, Index: p.Partition},
		From:           meta.BrokerID(request.BrokerID),
		LeaderEpoch:    meta.LeaderEpoch(p.LeaderEpoch),
		PartitionEpoch: meta.PartitionEpoch(p.PartitionEpoch),
		Recovering:     p.LeaderRecoveryState == recoveryState(true),
		Legacy:         request.Version < alterPartitionTopicIDsVersion,
	}
	if request.Version < alterPartitionBrokerEpochsVersion {
		proposal.ISR = meta.BrokerIDs(p.NewISR)
		return proposal
	}
	for _, member := range p.NewEpochISR {
		proposal.ISR = append(proposal.ISR, meta.BrokerID(member.BrokerID))
		proposal.BrokerEpochs = append(proposal.BrokerEpochs, meta.BrokerEpoch(member.BrokerEpoch))
	}
	return proposal
}

// ControlledShutdown hands over what a broker leads, and answers once the other brokers have heard.
func (c *Controller) ControlledShutdown(ctx context.Context, request *kmsg.ControlledShutdownRequest) *kmsg.ControlledShutdownResponse {
	remaining, err := ask(events.WithoutActor(ctx), c.term.Load(), onceDelivered, func(state *decide.State) ([]meta.PartitionID, error) {
		return state.Shutdown(meta.BrokerID(request.BrokerID), meta.BrokerEpoch(request.BrokerEpoch))
	})
	response := request.ResponseKind().(*kmsg.ControlledShutdownResponse)
	response.ErrorCode = meta.ErrorCode(err)
	for _, id := range remaining {
		p := kmsg.ControlledShutdownResponsePartitionsRemaining{Topic: id.Topic, Partition: id.Index}
		response.PartitionsRemaining = append(response.PartitionsRemaining, p)
	}
	return response
}

// AllocateProducerIDs gives a broker a block of ids that nobody has had.
func (c *Controller) AllocateProducerIDs(ctx context.Context, request *kmsg.AllocateProducerIDsRequest) *kmsg.AllocateProducerIDsResponse {
	response := request.ResponseKind().(*kmsg.AllocateProducerIDsResponse)
	first, err := c.allocateProducerIDs(ctx, meta.BrokerID(request.BrokerID), meta.BrokerEpoch(request.BrokerEpoch))
	if response.ErrorCode = meta.ErrorCode(err); err == nil {
		response.ProducerIDStart, response.ProducerIDLen = int64(first), zkstore.ProducerIDBlockSize
	}
	return response
}

func (c *Controller) allocateProducerIDs(ctx context.Context, broker meta.BrokerID, epoch meta.BrokerEpoch) (meta.ProducerID, error) {
	t := c.term.Load()
	_, err := ask(ctx, t, onceCommitted, func(state *decide.State) (struct{}, error) { return struct{}{}, state.CheckBroker(broker, epoch) })
	if err != nil {
		return meta.NoProducer, err
	}
	// The block is no part of the state, so the term need not wait for it.
	first, err := t.session.AllocateProducerIDs(ctx, t.fence, broker)
	switch {
	case errors.Is(err, zkstore.ErrFenced) || errors.Is(err, zkclient.ErrExpired):
		err = errNotController
	case err != nil && ctx.Err() != nil:
		err = errTimedOut
	case err != nil:
		t.Log.Error("cannot allocate producer ids", "broker", broker, "error", err)
	}
	return first, err
}
