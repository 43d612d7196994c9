package controller

import (
	"context"
	"maps"
	"strings"
	"sync"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// readELRStates notes which ELR states are stored, and returns them by path.
func (t *term) readELRStates(ctx context.Context) (map[string][]byte, error) {
	saved, err := t.session.ELRStates(ctx)
	t.elrStates = map[string]bool{}
	for path := range saved {
		t.elrStates[path] = true
	}
	return saved, err
}

// addELRStates adds to the topics' states what Kafka's znodes have no place for.
// While a topic's id is in question they are stored under its spare id, so both places are tried.
// If the id has just been lost they are found by the topic's name, or a crashed replica would be trusted again.
func (t *term) addELRStates(topics []decide.Topic, saved map[string][]byte) {
	idsByName := sync.OnceValue(func() map[string][]meta.TopicID { return zkstore.ELRStateIDs(saved) })
	for _, topic := range topics {
		ids := []meta.TopicID{topic.ID, topic.SpareID}
		if topic.ID.IsZero() {
			ids = append(ids, idsByName()[topic.Name]...)
		}
		for _, id := range ids {
			if !t.elrStates[zkstore.ELRStatesPath(id)] {
				continue
			}
			for index := range topic.States {
				state, path := &topic.States[index], zkstore.ELRStatePath(id, int32(index))
				if !t.elrStates[path] || !state.ELRState.IsZero() { //nolint:staticcheck // state.IsZero would read as something else
					continue
				}
				var err error
				if state.ELRState, err = zkstore.DecodeELRState(saved[path], state.PartitionEpoch); err != nil {
					t.Log.Warn("going by the ISR alone, as Kafka would", "path", path, "error", err)
				}
			}
		}
	}
}

func (t *term) removeELRStates(ctx context.Context, id meta.TopicID) error {
	folder := zkstore.ELRStatesPath(id)
	if !t.elrStates[folder] {
		return nil
	}
	maps.DeleteFunc(t.elrStates, func(path string, _ bool) bool { return strings.HasPrefix(path, folder) })
	return t.session.DeleteTree(ctx, t.fence, folder)
}

// elrStateOps go in one step with the partition's state.
func (t *term) elrStateOps(p *decide.PartitionState) (ops []zkclient.Op) {
	healthy := p.ELRState.IsZero() //nolint:staticcheck // p.IsZero would read as something else
	if healthy && len(t.elrStates) == 0 {
		return nil
	}
	folder, path := zkstore.ELRStatesPath(p.TopicID), zkstore.ELRStatePath(p.TopicID, p.ID.Index)
	exists := t.elrStates[path]
	switch {
	case healthy && exists:
		delete(t.elrStates, path)
		return append(ops, zkclient.Delete(path, zkclient.AnyVersion))
	case healthy:
		return nil
	}
	data := zkstore.EncodeELRState(p.ID.Topic, p.ELRState, p.PartitionEpoch)
	switch {
	case exists:
		return append(ops, zkclient.Set(path, data, zkclient.AnyVersion))
	case !t.elrStates[folder]:
		ops = append(ops, zkclient.Create(folder, nil))
	}
	t.elrStates[folder], t.elrStates[path] = true, true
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
