package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// deletedTopicsKept is how many records of deleted topics are kept, at least, for brokers that were away. A topic has two.
const deletedTopicsKept = 2000

// deletionRecords is what a term knows of the znodes that record deletions.
type deletionRecords struct {
	folders map[meta.BrokerID]bool // the brokers that are known to have a folder
	topics  map[string]bool        // the names under zkstore.DeletedTopicsPath
}

func (t *term) readDeletionRecords(ctx context.Context) error {
	names, err := t.session.DeletedTopics(ctx)
	t.deletions = deletionRecords{folders: map[meta.BrokerID]bool{}, topics: map[string]bool{}}
	for _, name := range names {
		t.deletions.topics[name] = true
	}
	return err
}

func (t *term) recordReplicaDeletions(ctx context.Context, deletions []meta.ReplicaDeletion) (ops []zkclient.Op, err error) {
	for _, deletion := range deletions {
		if !t.deletions.folders[deletion.Broker] {
			if err := t.session.EnsureReplicaDeletions(ctx, deletion.Broker); err != nil {
				return nil, err
			}
			t.deletions.folders[deletion.Broker] = true
		}
		ops = append(ops, zkstore.RecordReplicaDeletion(deletion))
	}
	return ops, nil
}

// saveTopic records the dropped replicas in the same step, so that no change of controller can forget them.
// If both will not fit in one, the records go first: a broker ignores one for a replica that it still has.
func (b *batch) saveTopic(ctx context.Context, write decide.SaveTopic) error {
	records, err := b.recordReplicaDeletions(ctx, write.Deletions)
	if err != nil {
		return err
	}
	save := zkclient.Set(zkstore.TopicPath(write.Name), zkstore.EncodeTopic(zkstore.Topic{ID: write.ID, Partitions: write.Assignments}), write.Version)
	if together := append(slices.Clip(records), save); b.session.SizeBytes(together) <= znodeBytesMax {
		b.push(together...)
	} else {
		b.push(records...)
		b.push(save)
	}
	return nil
}

// recordTopicDeletion returns the operations that go in one step with the removal of the topic's znode.
func (t *term) recordTopicDeletion(ctx context.Context, write decide.RemoveTopic) ([]zkclient.Op, error) {
	if err := t.forgetOldDeletions(ctx); err != nil {
		return nil, err
	}
	ops, err := t.recordReplicaDeletions(ctx, write.Deletions)
	for _, name := range []string{write.Name, zkstore.DeletedID(write.ID)} {
		ops = append(ops, t.nameReused(name)...)
		ops, t.deletions.topics[name] = append(ops, zkclient.Create(zkstore.DeletedTopicPath(name), zkstore.EncodeDeletedTopic(write.Name, write.ID))), true
	}
	return ops, err
}

// nameReused removes the record of an earlier topic's deletion, which says nothing of the new topic.
func (t *term) nameReused(topic string) []zkclient.Op {
	if !t.deletions.topics[topic] {
		return nil
	}
	delete(t.deletions.topics, topic)
	return []zkclient.Op{zkclient.Delete(zkstore.DeletedTopicPath(topic), zkclient.AnyVersion)}
}

// forgetDeletionsOf is nameReused for the topics that have returned, whose partitions are not new.
func (t *term) forgetDeletionsOf(ctx context.Context, topics []decide.Topic) error {
	var removals [][]zkclient.Op
	for _, topic := range topics {
		if len(topic.States) > 0 && t.deletions.topics[zkstore.DeletedID(topic.ID)] {
			removals = append(removals, slices.Concat(t.nameReused(topic.Name), t.nameReused(zkstore.DeletedID(topic.ID))))
		}
	}
	return t.session.CommitFenced(ctx, t.fence, removals...)
}

// forgetOldDeletions lets twice the number pile up, because finding the oldest takes a read of each.
func (t *term) forgetOldDeletions(ctx context.Context) error {
	if len(t.deletions.topics) < 2*deletedTopicsKept {
		return nil
	}
	names := slices.Sorted(maps.Keys(t.deletions.topics))
	nodes, err := t.session.GetMany(ctx, meta.Map(names, zkstore.DeletedTopicPath))
	if err != nil {
		return err
	}
	created := map[string]int64{}
	for i, node := range nodes {
		created[names[i]] = node.Created
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(created[a], created[b]) })
	removals := meta.Map(names[:len(names)-deletedTopicsKept], t.nameReused)
	return t.session.CommitFenced(ctx, t.fence, removals...)
}
