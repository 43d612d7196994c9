package roles

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

// LeaderAndISR takes up the roles of leader and follower. After an error, hang up: the controller then sends the request again.
func (a *Applier) LeaderAndISR(ctx context.Context, request *kmsg.LeaderAndISRRequest) (*kmsg.LeaderAndISRResponse, error) {
	directives := readDirectives(request)
	// A partition must not be led on default settings that its topic overrides, min.insync.replicas above all.
	if topics := a.Replicas.UnfamiliarTopics(directives); len(topics) > 0 {
		ctx, cancel := a.withTimeout(ctx)
		defer cancel()
		if err := a.Session().LoadTopicConfigs(ctx, a.Settings, topics); err != nil {
			return nil, fmt.Errorf("reading the settings of new topics: %w", err)
		}
		if err := a.noteSuccessors(ctx, directives); err != nil {
			return nil, fmt.Errorf("reading which topics were deleted: %w", err)
		}
	}
	a.loadThrottles(ctx, directives)

	var outcomes []replica.Outcome
	err := a.fenced(header{request.ControllerID, request.ControllerEpoch, request.BrokerEpoch, request.IsKRaftController}, func() {
		a.lackedLogs.CompareAndSwap(false, a.Store.MayLackLogs())
		outcomes = a.Replicas.Assume(directives)
		a.rolesChanged(outcomes)
		if request.Type == typeFull {
			a.rolesChanged(a.Replicas.Dismiss(a.Replicas.Unnamed(directives)))
			a.toldAll.Store(true)
			routine.Signal(a.unassigned)
		}
		if err := a.Replicas.AccountForLogs(); err != nil {
			a.Log.Warn("cannot note that no log is missing", "error", err)
		}
	})

	response := &kmsg.LeaderAndISRResponse{Version: request.Version, ErrorCode: meta.ErrorCode(err)}
	for i, outcome := range outcomes {
		id, topicID := directives[i].ID, directives[i].TopicID
		answer := kmsg.LeaderAndISRResponseTopicPartition{Topic: id.Topic, Partition: id.Index, ErrorCode: meta.ErrorCode(outcome.Err)}
		if fault := a.Replicas.Fault(id); fault != nil {
			wire.TagReplicaFault.Set(&answer.UnknownTags, int64(fault.Fault), int64(fault.Epoch))
		}
		if i == 0 || directives[i-1].ID.Topic != id.Topic {
			response.Topics = append(response.Topics, kmsg.LeaderAndISRResponseTopic{TopicID: topicID})
		}
		topic := &response.Topics[len(response.Topics)-1]
		// Each version encodes one of these two lists.
		topic.Partitions, response.Partitions = append(topic.Partitions, answer), append(response.Partitions, answer)
	}
	return response, nil
}

// noteSuccessors marks as new each partition whose log here belongs to a deleted topic of the same name. The controller says
// so only once, and may die first. The old log would then pass for evidence that the topic's znode has the wrong id.
func (a *Applier) noteSuccessors(ctx context.Context, directives []replica.Directive) error {
	logIDs := map[int]meta.TopicID{}
	for i, directive := range directives {
		if log := a.Store.Log(directive.ID); log != nil && !directive.New && log.TopicID().Conflicts(directive.TopicID) {
			logIDs[i] = log.TopicID()
		}
	}
	deleted, err := a.Session().WereDeleted(ctx, slices.Collect(maps.Values(logIDs)))
	for i, id := range logIDs {
		directives[i].New = deleted[id]
	}
	return err
}

func readDirectives(request *kmsg.LeaderAndISRRequest) []replica.Directive {
	var directives []replica.Directive
	read := func(topic string, topicID meta.TopicID, state kmsg.LeaderAndISRRequestTopicPartition) {
		elr, _ := wire.TagELR.Get(&state.UnknownTags)
		_, keepTruncated := wire.TagKeepTruncated.Get(&state.UnknownTags)
		directives = append(directives, replica.Directive{
			ID:            meta.PartitionID{Topic: topic, Index: state.Partition},
			TopicID:       topicID,
			New:           state.IsNew,
			ELR:           meta.ConvertIDs[meta.BrokerID](elr),
			KeepTruncated: keepTruncated,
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
