package group

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkstore"
)

var auditBackoff = routine.Backoff{First: 100 * time.Millisecond, Max: 10 * time.Second}

// removeOffsetsOfDeletedTopics catches up on the deletions that no coordinator of this partition acted on.
// It spares what is committed from now on, which may belong to a new topic of the same name.
func (m *machine) removeOffsetsOfDeletedTopics() {
	topics := map[string]bool{}
	for _, g := range m.groups {
		for _, partition := range g.offsets.Partitions() {
			topics[partition.Topic] = true
		}
	}
	maps.DeleteFunc(topics, func(name string, _ bool) bool { return meta.CheckTopicName(name) != nil })
	if m.audit == nil || len(topics) == 0 {
		return
	}
	loaded := m.applied
	m.stopAudit = m.audit(m, slices.Sorted(maps.Keys(topics)), func(gone map[string]meta.TopicID) {
		m.log.Info("removing the offsets of deleted topics", "topics", slices.Sorted(maps.Keys(gone)))
		m.forgetOffsetsUpTo(m.stillDeleted(gone), loaded)
	})
}

// auditor asks ZooKeeper on behalf of machines. The view will not do: it also lacks the topics that it is yet to hear of.
type auditor struct {
	session func() *zkstore.Session
	view    *meta.MetadataCache
	log     *slog.Logger
	tell    func(context.Context, func(*machine)) error
	running sync.WaitGroup
}

// start is an environment's audit, which ends with ctx at the latest.
func (a *auditor) start(ctx context.Context, m *machine, topics []string, forget func(gone map[string]meta.TopicID)) (cancel func()) {
	ctx, cancel = context.WithCancel(ctx)
	report := func(gone map[string]meta.TopicID) error {
		return a.tell(ctx, func(led *machine) {
			if led == m {
				forget(gone)
			}
		})
	}
	a.running.Go(func() {
		for rounds := 0; ; rounds++ {
			err := routine.Contain(func() (err error) {
				topics, err = a.check(ctx, topics, report)
				return err
			})
			if len(topics) == 0 || ctx.Err() != nil {
				return
			}
			if err != nil {
				a.log.Warn("could not look for offsets of deleted topics; it will be tried again", "error", err)
			}
			if !auditBackoff.Wait(ctx, rounds) {
				return
			}
		}
	})
	return cancel
}

// check reports the topics that are recorded as deleted. It returns those that are still in question:
// one that only ZooKeeper has may be in the middle of a deletion, of which the view will say no more.
func (a *auditor) check(ctx context.Context, topics []string, report func(gone map[string]meta.TopicID) error) (open []string, err error) {
	session, cluster := a.session(), a.view.Cluster()
	if err := session.Sync(ctx); err != nil {
		return topics, err
	}
	var paths []string
	for _, name := range topics {
		paths = append(paths, zkstore.TopicPath(name), zkstore.DeletedTopicPath(name))
	}
	nodes, err := session.GetMany(ctx, paths)
	if err != nil {
		return topics, err
	}
	gone := map[string]meta.TopicID{}
	for i, name := range topics {
		if exists, deleted := nodes[2*i].Exists, nodes[2*i+1].Exists; !exists && deleted {
			if gone[name], err = session.KeptID(ctx, nodes[2*i+1]); err != nil {
				return topics, err
			}
		} else if exists && cluster.Topic(name) == nil {
			open = append(open, name)
		}
	}
	if len(gone) > 0 {
		if err := report(gone); err != nil {
			return topics, err
		}
	}
	return open, nil
}
