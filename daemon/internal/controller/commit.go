package controller

import (
	"context"
	"maps"
	"slices"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// commit makes the writes in order and then removes the requests that they answer, as few Multis, each behind the fence.
// Only a long run of independent writes has no order.
func (t *term) commit(ctx context.Context, writes []decide.Write, consumed []zkclient.Op) error {
	folders, err := t.existingFolders(ctx, writes)
	if err != nil {
		return err
	}
	b := &batch{term: t, folders: folders}
	for len(writes) > 0 {
		count := independentUpdates(writes)
		if count > zkclient.BatchOpsMax {
			err = b.updateInAnyOrder(ctx, writes[:count])
		} else {
			count = min(len(writes), zkclient.BatchOpsMax)
			err = b.addAll(ctx, writes[:count])
		}
		if writes = writes[count:]; err != nil {
			return err
		}
	}
	for _, op := range consumed {
		b.push(op)
	}
	return b.flush(ctx)
}

// batch is the operations not yet sent to ZooKeeper.
type batch struct {
	*term
	groups  [][]zkclient.Op
	folders map[string]bool // the parents of state znodes that exist, or will by now
}

func (b *batch) push(ops ...zkclient.Op) { b.groups = append(b.groups, ops) }

func (b *batch) take() (groups [][]zkclient.Op) {
	groups, b.groups = b.groups, nil
	return groups
}

func (b *batch) flush(ctx context.Context) error {
	return b.session.CommitFenced(ctx, b.fence, b.take()...)
}

// independentUpdates counts the leading writes that each change the state of another existing partition, as those of a
// failover do. A partition's safety rests on no other's state, so any of them may be saved without the rest.
func independentUpdates(writes []decide.Write) int {
	var updated meta.PartitionMap[bool]
	for _, write := range writes {
		save, ok := write.(decide.SaveLeadership)
		// A new partition, or one with an ELR state, may need a folder that an earlier write creates.
		if !ok || save.PartitionEpoch == 0 || !save.ELRState.IsZero() || !updated.Set(save.ID, true) { //nolint:staticcheck // save.IsZero would read as something else
			break
		}
	}
	return updated.Len()
}

func (b *batch) updateInAnyOrder(ctx context.Context, writes []decide.Write) error {
	if err := b.flush(ctx); err != nil {
		return err
	}
	b.groups = make([][]zkclient.Op, 0, len(writes))
	if err := b.addAll(ctx, writes); err != nil {
		return err
	}
	return b.session.CommitFencedInAnyOrder(ctx, b.fence, b.take()...)
}

func (b *batch) addAll(ctx context.Context, writes []decide.Write) error {
	for _, write := range writes {
		if err := b.add(ctx, write); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) add(ctx context.Context, write decide.Write) error {
	switch write := write.(type) {
	case decide.SaveLeadership:
		b.saveLeadership(write)
	case decide.SaveIncarnation:
		return b.saveIncarnation(ctx, write)
	case decide.SaveStates:
		b.saveStates(ctx, write)
	case decide.SaveTopic:
		return b.saveTopic(ctx, write)
	case decide.RemoveELRStates:
		if err := b.flush(ctx); err != nil {
			return err
		}
		return b.removeELRStates(ctx, write.ID)
	case decide.SavePlan:
		return b.savePlan(ctx, write)
	case decide.SaveJob:
		return b.saveJob(ctx, write)
	case decide.RemoveJob:
		return b.removeJob(ctx, write.ID)
	case decide.SaveThrottles:
		return b.saveThrottles(ctx, write)
	case decide.DropDeletionRequest:
		return b.session.DeleteTree(ctx, b.fence, zkstore.DeleteTopicPath(write.Name))
	case decide.RemoveTopic:
		if err := b.flush(ctx); err != nil {
			return err
		}
		return b.removeTopic(ctx, write)
	}
	return nil
}

func (b *batch) saveLeadership(write decide.SaveLeadership) {
	path, data := zkstore.StatePath(write.ID), zkstore.EncodeState(write.Leadership)
	ops := b.elrStateOps(write.PartitionState)
	if write.PartitionEpoch > 0 {
		b.push(append(ops, zkclient.Set(path, data, int32(write.PartitionEpoch)-1))...)
		return
	}
	for _, folder := range []string{zkstore.PartitionsPath(write.ID.Topic), zkstore.PartitionPath(write.ID)} {
		if !b.folders[folder] {
			b.folders[folder] = true
			ops = append(ops, zkclient.Create(folder, nil))
		}
	}
	b.push(slices.Concat(ops, b.nameReused(write.ID.Topic), b.nameReused(zkstore.DeletedID(write.TopicID)), []zkclient.Op{zkclient.Create(path, data)})...)
}

func (b *batch) savePlan(ctx context.Context, write decide.SavePlan) error {
	if data := zkstore.EncodeReassignment(write.Targets); len(write.Targets) > 0 {
		if len(data) <= znodeBytesMax {
			b.push(zkclient.Replace(zkstore.ReassignPath, zkclient.Node{Exists: !write.Create, Version: write.Version}, data))
			return nil
		}
		b.Log.Warn("removing a request that is too large to rewrite; its moves carry on", "path", zkstore.ReassignPath)
	}
	exists, err := b.prune(ctx, zkstore.ReassignPath)
	if exists {
		b.push(zkclient.Delete(zkstore.ReassignPath, write.Version))
	}
	return err
}

// existingFolders finds which parents of the state znodes about to be created are already there.
func (t *term) existingFolders(ctx context.Context, writes []decide.Write) (map[string]bool, error) {
	born := map[string][]meta.PartitionID{}
	for _, write := range writes {
		if save, ok := write.(decide.SaveLeadership); ok && save.PartitionEpoch == 0 {
			born[save.ID.Topic] = append(born[save.ID.Topic], save.ID)
		}
	}
	folders := map[string]bool{}
	look := func(paths []string) error {
		nodes, err := t.session.GetMany(ctx, paths)
		for i, node := range nodes {
			folders[paths[i]] = node.Exists
		}
		return err
	}
	if err := look(meta.Map(slices.Collect(maps.Keys(born)), zkstore.PartitionsPath)); err != nil {
		return nil, err
	}
	var inner []string
	for topic, partitions := range born {
		if folders[zkstore.PartitionsPath(topic)] {
			inner = append(inner, meta.Map(partitions, zkstore.PartitionPath)...)
		}
	}
	return folders, look(inner)
}

func (t *term) removeTopic(ctx context.Context, write decide.RemoveTopic) error {
	if err := t.unthrottle(ctx, write.Name, write.Idle); err != nil {
		return err
	}
	if err := t.removeELRStates(ctx, write.ID); err != nil {
		return err
	}
	if err := t.keepTopic(ctx, write); err != nil {
		return err
	}
	// These go in one step with the topic, so that none can apply to a successor of the same name.
	finally, err := t.recordTopicDeletion(ctx, write)
	if err != nil {
		return err
	}
	for _, path := range []string{zkstore.TopicEntity(write.Name).Path(), zkstore.DeleteTopicPath(write.Name)} {
		exists, err := t.prune(ctx, path)
		if err != nil {
			return err
		}
		if exists {
			finally = append(finally, zkclient.Delete(path, zkclient.AnyVersion))
		}
	}
	finally = append(finally, zkstore.ConfigNotice(zkstore.TopicEntity(write.Name)))
	if err := t.session.DeleteTree(ctx, t.fence, zkstore.TopicPath(write.Name), finally...); err != nil {
		return err
	}
	t.Log.Info("deleted topic", "topic", write.Name)
	return nil
}

// prune readies a znode for deletion by removing whatever someone has put below it.
func (t *term) prune(ctx context.Context, path string) (exists bool, err error) {
	names, err := t.session.Children(ctx, path)
	if err != nil {
		return false, zkclient.Ignore(err, zkclient.ErrNoNode)
	}
	for _, name := range names {
		if err := t.session.DeleteTree(ctx, t.fence, path+"/"+name); err != nil {
			return false, err
		}
	}
	return true, nil
}
