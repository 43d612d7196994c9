package controller

import (
	"context"
	"sync"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// readELRStates notes which ELR states are stored, and returns them.
func (t *term) readELRStates(ctx context.Context) (zkstore.StoredELRStates, error) {
	saved, err := t.session.ELRStates(ctx)
	t.elrStates = map[meta.TopicID]map[int32]bool{}
	for id, partitions := range saved {
		t.elrStates[id] = map[int32]bool{}
		for index := range partitions {
			t.elrStates[id][index] = true
		}
	}
	return saved, err
}

// addELRStates adds to the topics' states what Kafka's znodes have no place for.
// While a topic's id is in question they are stored under its spare id, so both places are tried.
// If the id has just been lost they are found by the topic's name, or a crashed replica would be trusted again.
func (t *term) addELRStates(topics []decide.Topic, saved zkstore.StoredELRStates) {
	idsByName := sync.OnceValue(saved.IDsByName)
	for _, topic := range topics {
		ids := []meta.TopicID{topic.ID, topic.SpareID}
		if topic.ID.IsZero() {
			ids = append(ids, idsByName()[topic.Name]...)
		}
		for _, id := range ids {
			for index := range topic.States {
				state := &topic.States[index]
				data, stored := saved[id][int32(index)]
				if !stored || !state.ELRState.IsZero() { //nolint:staticcheck // state.IsZero would read as something else
					continue
				}
				var err error
				if state.ELRState, err = zkstore.DecodeELRState(data, state.PartitionEpoch); err != nil {
					t.Log.Warn("going by the ISR alone, as Kafka would", "path", zkstore.ELRStatePath(id, int32(index)), "error", err)
				}
			}
		}
	}
}

func (t *term) removeELRStates(ctx context.Context, id meta.TopicID) error {
	if t.elrStates[id] == nil {
		return nil
	}
	delete(t.elrStates, id)
	return t.session.DeleteTree(ctx, t.fence, zkstore.ELRStatesPath(id))
}

// elrStateOps go in one step with the partition's state.
func (t *term) elrStateOps(p *decide.PartitionState) (ops []zkclient.Op) {
	healthy, exists := p.ELRState.IsZero(), t.elrStates[p.TopicID][p.ID.Index] //nolint:staticcheck // p.IsZero would read as something else
	if healthy && !exists {
		return nil
	}
	path := zkstore.ELRStatePath(p.TopicID, p.ID.Index)
	if healthy {
		delete(t.elrStates[p.TopicID], p.ID.Index)
		return append(ops, zkclient.Delete(path, zkclient.AnyVersion))
	}
	data := zkstore.EncodeELRState(p.ID.Topic, p.ELRState, p.PartitionEpoch)
	switch {
	case exists:
		return append(ops, zkclient.Set(path, data, zkclient.AnyVersion))
	case t.elrStates[p.TopicID] == nil:
		ops = append(ops, zkclient.Create(zkstore.ELRStatesPath(p.TopicID), nil))
		t.elrStates[p.TopicID] = map[int32]bool{}
	}
	t.elrStates[p.TopicID][p.ID.Index] = true
	return append(ops, zkclient.Create(path, data))
}

func (b *batch) saveIncarnation(ctx context.Context, write decide.SaveIncarnation) error {
	path := zkstore.IncarnationPath(write.Broker)
	node, err := present(b.session.Get(ctx, path))
	if err == nil {
		b.push(zkclient.Replace(path, node, zkstore.EncodeIncarnation(write.Incarnation)))
	}
	return err
}
