package roles

import (
	"context"
	"errors"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// A log that no topic claims is left where it is: the topic's znode may have been removed by mistake, or
// this broker may have been started under the wrong id. A log is deleted on the controller's StopReplica,
// or on the record that the controller leaves in ZooKeeper for a broker that may miss that request.

// DeleteRecordedReplicas carries out the deletions that were recorded while the broker was away. It must come before the first registration.
func (a *Applier) DeleteRecordedReplicas(ctx context.Context, session *zkstore.Session) error {
	names, err := session.Children(ctx, zkstore.ReplicaDeletionsPath(a.Self))
	if errors.Is(err, zkclient.ErrNoNode) {
		return nil
	} else if err != nil {
		return err
	}
	return (&collector{Applier: a, session: session, unseen: a.Store.MayLackLogs(), skipped: map[string]bool{}}).collect(ctx, names)
}

// FollowDeletions carries out the recorded deletions as they come. It returns nil when ctx ends, and zkclient.ErrExpired when the session does.
func (a *Applier) FollowDeletions(ctx context.Context, session *zkstore.Session) error {
	watcher := session.NewWatcher()
	defer watcher.Close()
	c := &collector{Applier: a, session: session, skipped: map[string]bool{}}
	for {
		watcher.Take()
		err := c.catchUp(ctx, watcher)
		if err != nil && ctx.Err() == nil && !errors.Is(err, zkclient.ErrExpired) {
			a.Log.Warn("cannot read which replicas are to be deleted; trying again at the next change", "error", err)
		}
		select {
		case <-watcher.Changed():
		case <-a.unassigned:
		case <-session.Expired():
			return zkclient.ErrExpired
		case <-ctx.Done():
			return nil
		}
	}
}

// collector works through the records of one session.
type collector struct {
	*Applier
	session *zkstore.Session
	unseen  bool            // a disk may be missing, so a log that is not found may still exist
	skipped map[string]bool // the paths of records that only a later start can finish
}

func (c *collector) catchUp(ctx context.Context, watcher *zkclient.Watcher) error {
	// Until the controller has named all that this broker has, a log without a role may be about to get one from a
	// request that is older than the record. With its log deleted, the broker would then lead on an empty one.
	if !c.toldAll.Load() {
		return nil
	}
	// A record written while the broker was registering is about partitions that it was never told of.
	if c.unseen = c.Replicas.LackedLogs() && !c.caughtUp; c.unseen {
		if err := c.session.Sync(ctx); err != nil {
			return err
		}
	}
	names, err := watcher.Children(ctx, zkstore.ReplicaDeletionsPath(c.Self))
	if err == nil || errors.Is(err, zkclient.ErrNoNode) {
		err = c.collect(ctx, names)
	}
	c.caughtUp = c.caughtUp || err == nil
	return err
}

func (c *collector) collect(ctx context.Context, names []string) error {
	var paths []string
	for _, name := range names {
		if path := zkstore.ReplicaDeletionsPath(c.Self) + "/" + name; !c.skipped[path] {
			paths = append(paths, path)
		}
	}
	nodes, err := c.session.GetMany(ctx, paths)
	if err != nil {
		return err
	}
	var finished []zkclient.Op
	for i, node := range nodes {
		if !node.Exists {
			continue
		}
		progress, err := c.carryOut(ctx, node)
		if ctx.Err() != nil || errors.Is(err, zkclient.ErrExpired) {
			return errors.Join(err, ctx.Err())
		} else if err != nil {
			c.Log.Warn("cannot carry out a recorded deletion; it is tried again at the next start", "path", paths[i], "error", err)
		}
		switch progress {
		case replica.Deleted:
			finished = append(finished, zkclient.Delete(paths[i], zkclient.AnyVersion))
		case replica.OutOfReach:
			c.skipped[paths[i]] = true
		case replica.StillAssigned:
		}
	}
	const removalsMax = 500 // in one request
	for removals := range slices.Chunk(finished, removalsMax) {
		if err := c.session.Commit(ctx, removals...); err != nil {
			return err
		}
	}
	return nil
}

func (c *collector) carryOut(ctx context.Context, record zkclient.Node) (replica.Progress, error) {
	deletion, err := zkstore.DecodeReplicaDeletion(c.Self, record.Data)
	if err != nil {
		return replica.OutOfReach, err
	}
	c.collecting.Lock()
	defer c.collecting.Unlock()
	if len(deletion.Moved) == 0 {
		kept, err := c.session.LookUp(ctx, zkstore.KeptTopicPath(deletion.TopicID.String()))
		if err != nil {
			return replica.OutOfReach, err
		}
		deletion.Kept = kept.Exists
	}
	// Read after the record, so never older than it. The partition may have been moved back, or the topic restored.
	topic, err := c.session.Topic(ctx, deletion.Topic)
	if errors.Is(err, zkstore.ErrReturning) {
		return replica.StillAssigned, nil
	} else if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
		return replica.OutOfReach, err
	}
	wanted := func(index int32, logID meta.TopicID) bool {
		return int(index) < len(topic.Partitions) && slices.Contains(topic.Partitions[index].Replicas, c.Self) && !topic.ID.Conflicts(logID)
	}
	return c.Replicas.DeleteRecordedReplicas(deletion, wanted, c.unseen)
}
