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

// readSuccessions notes which successions are stored, and returns them by path.
func (t *term) readSuccessions(ctx context.Context) (map[string][]byte, error) {
	saved, err := t.session.Successions(ctx)
	t.successions = map[string]bool{}
	for path := range saved {
		t.successions[path] = true
	}
	return saved, err
}

// addSuccessions adds to the topics' states what Kafka's znodes have no place for.
// While a topic's id is in question they are stored under its spare id, so both places are tried.
// If the id has just been lost they are found by the topic's name, or a crashed replica would be trusted again.
func (t *term) addSuccessions(topics []decide.Topic, saved map[string][]byte) {
	idsByName := sync.OnceValue(func() map[string][]meta.TopicID { return zkstore.SuccessionIDs(saved) })
	for _, topic := range topics {
		ids := []meta.TopicID{topic.ID, topic.SpareID}
		if topic.ID.IsZero() {
			ids = append(ids, idsByName()[topic.Name]...)
		}
		for _, id := range ids {
			if !t.successions[zkstore.SuccessionsPath(id)] {
				continue
			}
			for index := range topic.States {
				state, path := &topic.States[index], zkstore.SuccessionPath(id, int32(index))
				if !t.successions[path] || !state.Succession.IsZero() { //nolint:staticcheck // state.IsZero would read as something else
					continue
				}
				var err error
				if state.Succession, err = zkstore.DecodeSuccession(saved[path], state.PartitionEpoch); err != nil {
					t.Log.Warn("going by the ISR alone, as Kafka would", "path", path, "error", err)
				}
			}
		}
	}
}

func (t *term) removeSuccessions(ctx context.Context, id meta.TopicID) error {
	folder := zkstore.SuccessionsPath(id)
	if !t.successions[folder] {
		return nil
	}
	maps.DeleteFunc(t.successions, func(path string, _ bool) bool { return strings.HasPrefix(path, folder) })
	return t.session.DeleteTree(ctx, t.fence, folder)
}

// successionOps go in one step with the partition's state.
func (t *term) successionOps(p *decide.PartitionState) (ops []zkclient.Op) {
	healthy := p.Succession.IsZero() //nolint:staticcheck // p.IsZero would read as something else
	if healthy && len(t.successions) == 0 {
		return nil
	}
	folder, path := zkstore.SuccessionsPath(p.TopicID), zkstore.SuccessionPath(p.TopicID, p.ID.Index)
	data, exists := zkstore.EncodeSuccession(p.ID.Topic, p.Succession, p.PartitionEpoch), t.successions[path]
	switch {
	case healthy && exists:
		delete(t.successions, path)
		return append(ops, zkclient.Delete(path, zkclient.AnyVersion))
	case healthy:
		return nil
	case exists:
		return append(ops, zkclient.Set(path, data, zkclient.AnyVersion))
	case !t.successions[folder]:
		ops = append(ops, zkclient.Create(folder, nil))
	}
	t.successions[folder], t.successions[path] = true, true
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
