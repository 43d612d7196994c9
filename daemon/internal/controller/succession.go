package controller

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/zkstore"
)

// readSuccessions adds to the snapshot what Kafka's znodes have no place for.
func (t *term) readSuccessions(ctx context.Context, snapshot *decide.Snapshot) (err error) {
	if snapshot.Incarnations, err = t.session.Incarnations(ctx); err != nil {
		return err
	}
	saved, err := t.session.Successions(ctx)
	if err != nil {
		return err
	}
	t.successions = map[string]bool{}
	for path := range saved {
		t.successions[path] = true
	}
	for _, topic := range snapshot.Topics {
		if !t.successions[zkstore.SuccessionsPath(topic.ID)] {
			continue
		}
		for index := range topic.States {
			state, path := &topic.States[index], zkstore.SuccessionPath(topic.ID, int32(index))
			if t.successions[path] {
				if state.Succession, err = zkstore.DecodeSuccession(saved[path], state.PartitionEpoch); err != nil {
					t.Log.Warn("going by the ISR alone, as Kafka would", "path", path, "error", err)
				}
			}
		}
	}
	return nil
}

// successionOps go in one step with the partition's state.
func (t *term) successionOps(p *decide.PartitionState) (ops []zkstore.Op) {
	healthy := p.Succession.IsZero() //nolint:staticcheck // p.IsZero would read as something else
	if healthy && len(t.successions) == 0 {
		return nil
	}
	folder, path := zkstore.SuccessionsPath(p.TopicID), zkstore.SuccessionPath(p.TopicID, p.ID.Index)
	data, exists := zkstore.EncodeSuccession(p.Succession, p.PartitionEpoch), t.successions[path]
	switch {
	case healthy && exists:
		delete(t.successions, path)
		return append(ops, zkstore.Delete(path, zkstore.AnyVersion))
	case healthy:
		return nil
	case exists:
		return append(ops, zkstore.Set(path, data, zkstore.AnyVersion))
	case !t.successions[folder]:
		ops = append(ops, zkstore.Create(folder, nil))
	}
	t.successions[folder], t.successions[path] = true, true
	return append(ops, zkstore.Create(path, data))
}

func (b *batch) saveIncarnation(ctx context.Context, write decide.SaveIncarnation) error {
	path := zkstore.IncarnationPath(write.Broker)
	node, err := present(b.session.Get(ctx, path))
	if err == nil {
		b.push(zkstore.Replace(path, node, zkstore.EncodeIncarnation(write.Incarnation)))
	}
	return err
}

// askLogEnds follows the roles that stopped the replicas, so the logs that it asks about stand still.
func (s *sender) askLogEnds(ctx context.Context, roles []decide.Role) (delivered bool) {
	request, asked := kmsg.NewPtrListOffsetsRequest(), map[meta.PartitionID]meta.LeaderEpoch{}
	request.ReplicaID = int32(replica.Inspector)
	for _, role := range roles {
		if role.InDoubt() && s.to.Incarnation != "" {
			query := kmsg.NewListOffsetsRequestTopicPartition()
			query.Partition, query.CurrentLeaderEpoch, query.Timestamp = role.ID.Index, int32(role.LeaderEpoch), int64(replica.Latest)
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: role.ID.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{query}})
			asked[role.ID] = role.LeaderEpoch
		}
	}
	if len(asked) == 0 {
		return true
	}
	response, delivered := s.deliver(ctx, request)
	if !delivered {
		return false
	}
	var ends []decide.LogEnd
	var warnings []string
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, answer := range topic.Partitions {
			id := meta.PartitionID{Topic: topic.Topic, Index: answer.Partition}
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				warnings = append(warnings, "broker did not say how its log of "+id.String()+" ends: "+err.Error())
			} else {
				ends = append(ends, decide.LogEnd{Partition: id, LeaderEpoch: asked[id], LastEpoch: meta.LeaderEpoch(answer.LeaderEpoch), Offset: meta.Offset(answer.Offset)})
			}
		}
	}
	logWarnings(s.log, warnings)
	s.report(ctx, func(state *decide.State) { state.LogsEnded(s.to.ID, s.to.Epoch, ends) })
	return true
}
