package roles

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

// LeaderAndISR takes up the roles of leader and follower. After an error, hang up: the controller then sends the request again.
func (a *Applier) LeaderAndISR(ctx context.Context, request *kmsg.LeaderAndISRRequest) (*kmsg.LeaderAndISRResponse, error) {
	roles := readRoles(request)
	// A partition must not be led on default settings that its topic overrides, min.insync.replicas above all.
	if topics := a.Replicas.UnfamiliarTopics(roles); len(topics) > 0 {
		ctx, cancel := a.withTimeout(ctx)
		defer cancel()
		if err := a.Session().LoadTopicConfigs(ctx, a.Settings, topics); err != nil {
			return nil, fmt.Errorf("reading the settings of new topics: %w", err)
		}
		if err := a.markRecreated(ctx, roles); err != nil {
			return nil, fmt.Errorf("reading which topics were deleted: %w", err)
		}
	}
	a.loadThrottles(ctx, roles)

	var outcomes []replica.Outcome
	err := a.fenced(header{request.ControllerID, request.ControllerEpoch, request.BrokerEpoch, request.IsKRaftController}, func() {
		outcomes = a.Replicas.ApplyLeaderAndISR(roles)
		a.rolesChanged(outcomes)
		a.toldIn.Store(a.Session())
		if request.Type == wire.TypeFull {
			a.rolesChanged(a.Replicas.StopReplicas(a.Replicas.Unnamed(roles)))
			a.toldAll.Store(true)
			routine.Signal(a.unassigned)
		}
		if err := a.Replicas.AccountForLogs(); err != nil {
			a.Log.Warn("cannot note that no log is missing", "error", err)
		}
	})

	// Each version encodes one of two lists: by topic, or the same answers in a row.
	answers := make([]kmsg.LeaderAndISRResponseTopicPartition, len(outcomes))
	response := &kmsg.LeaderAndISRResponse{Version: request.Version, ErrorCode: meta.ErrorCode(err), Partitions: answers}
	topicStart := 0
	for i, outcome := range outcomes {
		id := roles[i].ID
		answers[i] = kmsg.LeaderAndISRResponseTopicPartition{Topic: id.Topic, Partition: id.Index, ErrorCode: meta.ErrorCode(outcome.Err)}
		if fault := a.Replicas.Fault(id); fault != nil {
			wire.TagReplicaFault.Set(&answers[i].UnknownTags, int64(fault.Fault), int64(fault.Epoch))
		}
		if next := i + 1; next == len(outcomes) || roles[next].ID.Topic != id.Topic {
			response.Topics = append(response.Topics, kmsg.LeaderAndISRResponseTopic{TopicID: roles[i].TopicID, Partitions: answers[topicStart:next]})
			topicStart = next
		}
	}
	return response, nil
}

// markRecreated marks as new each partition whose log here belongs to a deleted topic of the same name. The controller says
// so only once, and may die first. The old log would then pass for evidence that the topic's znode has the wrong id.
func (a *Applier) markRecreated(ctx context.Context, roles []replica.Role) error {
	logIDs := map[int]meta.TopicID{}
	for i, role := range roles {
		if log := a.Store.Log(role.ID); log != nil && !role.New && log.TopicID().Conflicts(role.TopicID) {
			logIDs[i] = log.TopicID()
		}
	}
	deleted, err := a.Session().WereDeleted(ctx, slices.Collect(maps.Values(logIDs)))
	for i, id := range logIDs {
		roles[i].New = deleted[id]
	}
	return err
}

func readRoles(request *kmsg.LeaderAndISRRequest) []replica.Role {
	count := len(request.PartitionStates)
	for _, topic := range request.TopicStates {
		count += len(topic.PartitionStates)
	}
	roles := make([]replica.Role, 0, count)
	read := func(topic string, topicID meta.TopicID, state kmsg.LeaderAndISRRequestTopicPartition) {
		elr, _ := wire.TagELR.Get(&state.UnknownTags)
		_, keepTruncated := wire.TagKeepTruncated.Get(&state.UnknownTags)
		roles = append(roles, replica.Role{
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
	return roles
}

// loadThrottles puts a move's throttle in force before its first byte is copied. The throttle is
// saved before the move, but its notice may arrive after. Failing to read it delays no role.
func (a *Applier) loadThrottles(ctx context.Context, roles []replica.Role) {
	var topics []string
	for _, role := range roles {
		if len(role.Assignment.Adding) > 0 {
			topics = append(topics, role.ID.Topic)
		}
	}
	if len(topics) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := a.Session().LoadThrottles(ctx, a.Settings, a.Self, slices.Compact(topics)); err != nil {
		a.Log.Warn("a move may start before its throttle is in force", "error", err)
	}
}
