package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// origin is the controller as its requests name it.
type origin struct {
	controller meta.BrokerID
	epoch      meta.ControllerEpoch
	listener   string // on which followers reach leaders
}

// requests spells a message as Kafka's brokers expect it.
func (o origin) requests(message decide.Message, room *scratch) []kmsg.Request {
	var requests []kmsg.Request
	// A follower must know its leader's address before its role. Otherwise
	// roles go first, so that clients are not sent to a leader that is not one yet.
	metadataFirst := message.BrokersChanged
	if metadataFirst {
		requests = append(requests, o.updateMetadata(message, room))
	}
	// An earlier release sets aside what the whole state leaves out, so what is to be deleted must be gone by then.
	if deletions := slices.DeleteFunc(slices.Clone(message.Stops), func(stop decide.Stop) bool { return !stop.Delete }); message.Full && len(deletions) > 0 {
		requests = append(requests, o.stopReplica(decide.Message{To: message.To, Stops: deletions}))
		message.Stops = slices.DeleteFunc(slices.Clone(message.Stops), func(stop decide.Stop) bool { return stop.Delete })
	}
	if len(message.Roles) > 0 || message.Full {
		requests = append(requests, o.leaderAndISR(message, room))
	}
	if !metadataFirst && len(message.Metadata) > 0 {
		requests = append(requests, o.updateMetadata(message, room))
	}
	if len(message.Stops) > 0 {
		requests = append(requests, o.stopReplica(message))
	}
	return requests
}

func (o origin) leaderAndISR(message decide.Message, room *scratch) *kmsg.LeaderAndISRRequest {
	request := &kmsg.LeaderAndISRRequest{ControllerID: int32(o.controller), ControllerEpoch: int32(o.epoch), BrokerEpoch: int64(message.To.Epoch)}
	request.Type = wire.TypeIncremental
	if message.Full {
		request.Type = wire.TypeFull
	}
	leaders := map[meta.BrokerID]bool{}
	for _, roles := range meta.GroupBy(message.Roles, func(role decide.Role) meta.TopicID { return role.TopicID }) {
		topic := kmsg.LeaderAndISRRequestTopicState{Topic: roles[0].ID.Topic, TopicID: roles[0].TopicID}
		topic.PartitionStates = room.roles.take(len(roles))
		for i, role := range roles {
			p := &topic.PartitionStates[i]
			p.Default()
			p.Partition, p.ControllerEpoch = role.ID.Index, int32(role.ControllerEpoch)
			p.Leader, p.LeaderEpoch, p.ISR, p.ZKVersion = int32(role.Leader), int32(role.LeaderEpoch), room.int32s(role.ISR), int32(role.PartitionEpoch)
			p.Replicas, p.AddingReplicas, p.RemovingReplicas = room.int32s(role.Replicas), room.int32s(role.Adding), room.int32s(role.Removing)
			p.IsNew, p.LeaderRecoveryState = role.New, recoveryState(role.Recovering)
			setELR(&p.UnknownTags, role.PartitionState)
			if role.KeepTruncated {
				wire.TagKeepTruncated.Set(&p.UnknownTags)
			}
			leaders[role.Leader] = true
		}
		request.TopicStates = append(request.TopicStates, topic)
	}
	for _, broker := range message.Brokers {
		if endpoint, ok := broker.Endpoint(o.listener); ok && leaders[broker.ID] {
			leader := kmsg.LeaderAndISRRequestLiveLeader{BrokerID: int32(broker.ID), Host: endpoint.Host, Port: endpoint.Port}
			request.LiveLeaders = append(request.LiveLeaders, leader)
		}
	}
	return request
}

func setELR(tags *kmsg.Tags, state *decide.PartitionState) {
	if len(state.ELR) > 0 {
		wire.TagELR.Set(tags, meta.ConvertIDs[int64](state.ELRMembers())...)
	}
}

func (o origin) updateMetadata(message decide.Message, room *scratch) kmsg.Request {
	request := &kmsg.UpdateMetadataRequest{ControllerID: int32(o.controller), ControllerEpoch: int32(o.epoch), BrokerEpoch: int64(message.To.Epoch)}
	for _, states := range meta.GroupBy(message.Metadata, func(state *decide.PartitionState) meta.TopicID { return state.TopicID }) {
		topic := kmsg.UpdateMetadataRequestTopicState{Topic: states[0].ID.Topic, TopicID: states[0].TopicID}
		topic.PartitionStates = room.states.take(len(states))
		for i, state := range states {
			p := &topic.PartitionStates[i]
			p.Default()
			p.Partition, p.ControllerEpoch = state.ID.Index, int32(state.ControllerEpoch)
			p.Leader, p.LeaderEpoch, p.ISR, p.ZKVersion = int32(state.Leader), int32(state.LeaderEpoch), room.int32s(state.ISR), int32(state.PartitionEpoch)
			p.Replicas, p.OfflineReplicas = room.int32s(state.Replicas), room.int32s(state.Offline)
		}
		request.TopicStates = append(request.TopicStates, topic)
	}
	for _, broker := range message.Brokers {
		request.LiveBrokers = append(request.LiveBrokers, liveBroker(broker))
	}
	if message.Full {
		return wire.FullMetadata{UpdateMetadataRequest: request}
	}
	return request
}

func liveBroker(broker meta.Broker) kmsg.UpdateMetadataRequestLiveBroker {
	live := kmsg.UpdateMetadataRequestLiveBroker{ID: int32(broker.ID)}
	if broker.Rack != "" {
		live.Rack = &broker.Rack
	}
	for _, endpoint := range broker.Endpoints {
		e := kmsg.NewUpdateMetadataRequestLiveBrokerEndpoint()
		e.Host, e.Port, e.ListenerName, e.SecurityProtocol = endpoint.Host, endpoint.Port, endpoint.Listener, int16(endpoint.Protocol)
		live.Endpoints = append(live.Endpoints, e)
	}
	return live
}

func (o origin) stopReplica(message decide.Message) *kmsg.StopReplicaRequest {
	request := &kmsg.StopReplicaRequest{ControllerID: int32(o.controller), ControllerEpoch: int32(o.epoch), BrokerEpoch: int64(message.To.Epoch)}
	for _, stops := range meta.GroupBy(message.Stops, func(stop decide.Stop) string { return stop.Partition.Topic }) {
		topic := kmsg.StopReplicaRequestTopic{Topic: stops[0].Partition.Topic}
		for _, stop := range stops {
			p := kmsg.NewStopReplicaRequestTopicPartitionState()
			p.Partition, p.LeaderEpoch, p.Delete = stop.Partition.Index, int32(stop.LeaderEpoch), stop.Delete
			topic.PartitionStates = append(topic.PartitionStates, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

func recoveryState(recovering bool) int8 {
	if recovering {
		return 1
	}
	return 0
}
