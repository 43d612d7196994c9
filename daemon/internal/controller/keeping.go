package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/undelete"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	keptCheckInterval = 10 * time.Second
	// keptTopicsMax keeps the list of them within what ZooKeeper sends at once.
	keptTopicsMax = 10_000
)

// keeping looks after the deleted topics that can still return. It runs beside the term's loop, one thing at a time,
// and outlasts a caller who hangs up.
type keeping struct {
	*term
	work chan func(context.Context)
	wake chan struct{}

	mu        sync.Mutex
	returning map[string]bool // the names that the loop has seen held for a topic

	until map[string]time.Time // by topic id; it belongs to run
}

func newKeeping(t *term) *keeping {
	return &keeping{term: t, work: make(chan func(context.Context)), wake: make(chan struct{}, 1), returning: map[string]bool{}, until: map[string]time.Time{}}
}

// resume has a return finished, in case an earlier controller began it.
func (k *keeping) resume(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.returning[name] = true
	routine.Signal(k.wake)
}

func (k *keeping) run(ctx context.Context) {
	for ticks := time.Tick(keptCheckInterval); ; {
		var err error
		select {
		case work := <-k.work:
			work(ctx)
		case <-k.wake:
			err = routine.Contain(func() error { return k.finishReturns(ctx) })
		case <-ticks:
			err = routine.Contain(func() error { return errors.Join(k.finishReturns(ctx), k.expire(ctx, time.Now())) })
		case <-ctx.Done():
			return
		}
		if err != nil && ctx.Err() == nil {
			k.Log.Warn("cannot look after the deleted topics", "error", err)
		}
	}
}

// keepTopic records a topic that is about to be removed. It is part of the term's loop.
func (t *term) keepTopic(ctx context.Context, write decide.RemoveTopic) error {
	now, retention, id := time.Now().UTC().Truncate(time.Millisecond), t.Settings.Broker().DeletedTopicRetention(), write.ID.String()
	kept := undelete.Topic{Name: write.Name, ID: id, DeletedAt: now, Until: now.Add(retention), Behind: map[int32][]meta.BrokerID{}}
	for _, p := range write.Partitions {
		inSync := meta.Without(p.ISR, p.Doubted...)
		replicas := meta.Keep(p.Replicas, func(id meta.BrokerID) bool { return !slices.Contains(p.Adding, id) })
		if !slices.ContainsFunc(replicas, func(id meta.BrokerID) bool { return slices.Contains(inSync, id) }) {
			replicas = p.Replicas // Only a replica that a move has added has it all.
		}
		kept.Replicas, kept.LeaderEpoch = append(kept.Replicas, replicas), max(kept.LeaderEpoch, p.LeaderEpoch)
		if p.LeaderEpoch == meta.NoLeaderEpoch {
			kept.NeverLed = append(kept.NeverLed, p.ID.Index)
		} else if behind := meta.Without(replicas, inSync...); len(behind) > 0 {
			kept.Behind[p.ID.Index] = behind
		}
	}
	var err error
	if kept.Config, err = t.session.EntityConfig(ctx, zkstore.TopicEntity(write.Name)); err == nil && retention > 0 {
		maps.DeleteFunc(kept.Config, func(name, _ string) bool { return rules.IsThrottle(name) })
		// A record that exists is from before the removal began, and knows more than this one.
		err = t.session.CommitFenced(ctx, t.fence, []zkclient.Op{zkclient.Create(zkstore.KeptTopicPath(id), zkstore.EncodeKeptTopic(kept))})
	} else if err == nil {
		err = t.session.ForgetOwner(ctx, id)
	}
	if zkclient.IsAny(err, zkstore.ErrMalformed, zkclient.ErrTooLarge) {
		t.Log.Warn("this topic cannot be undeleted", "topic", write.Name, "error", err)
		return nil
	}
	return zkclient.Ignore(err, zkclient.ErrExists)
}

// expire purges the topics whose time is up, and the oldest of too many. An unreadable record may be a later release's, and stays.
func (k *keeping) expire(ctx context.Context, now time.Time) error {
	ids, err := k.session.Children(ctx, zkstore.KeptTopicsPath)
	if err != nil {
		return zkclient.Ignore(err, zkclient.ErrNoNode)
	}
	maps.DeleteFunc(k.until, func(id string, _ time.Time) bool {
		_, listed := slices.BinarySearch(ids, id)
		return !listed
	})
	unread, err := k.read(ctx, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !k.until[id].IsZero() }))
	if err != nil {
		return err
	}
	for _, topic := range unread {
		k.until[topic.ID] = topic.Until
	}
	oldest := slices.SortedFunc(maps.Keys(k.until), func(a, b string) int { return k.until[a].Compare(k.until[b]) })
	var due []string
	for i, id := range oldest {
		if !k.until[id].After(now) || i < len(oldest)-keptTopicsMax {
			due = append(due, id)
		}
	}
	expired, err := k.read(ctx, due)
	for _, topic := range expired {
		if topic.Until.Equal(k.until[topic.ID]) { // or else it has returned, and been deleted again
			err = cmp.Or(err, k.purge(ctx, topic))
		}
		delete(k.until, topic.ID)
	}
	return err
}

// read leaves out the records that are gone or unreadable.
func (k *keeping) read(ctx context.Context, ids []string) (topics []undelete.Topic, _ error) {
	nodes, err := k.session.GetMany(ctx, meta.Map(ids, zkstore.KeptTopicPath))
	for _, node := range nodes {
		if topic, unreadable := zkstore.DecodeKeptTopic(node.Data); unreadable == nil {
			topics = append(topics, topic)
		}
	}
	return topics, err
}

// purge removes the record. A broker that then reads of the topic's deletion keeps nothing.
func (k *keeping) purge(ctx context.Context, topic undelete.Topic) error {
	ops, err := k.deletionsOf(ctx, topic)
	if err != nil {
		return err
	}
	ops = append(ops, k.session.Audit(ctx, events.Event{Kind: events.Topic, Topic: topic.Name, Summary: "purged deleted topic " + topic.Name})...)
	if err := k.session.CommitFenced(ctx, k.fence, append(ops, zkclient.Delete(zkstore.KeptTopicPath(topic.ID), zkclient.AnyVersion))); err != nil {
		return err
	}
	return k.session.ForgetOwner(ctx, topic.ID)
}

// deletionsOf tells each Klamm broker that held a replica of the topic's deletion once more.
func (k *keeping) deletionsOf(ctx context.Context, topic undelete.Topic) (ops []zkclient.Op, _ error) {
	id, err := meta.ParseTopicID(topic.ID)
	if err != nil {
		return nil, err
	}
	brokers := topic.Brokers()
	folders, err := k.session.GetMany(ctx, meta.Map(brokers, zkstore.ReplicaDeletionsPath))
	for i, folder := range folders {
		if folder.Exists {
			ops = append(ops, zkstore.RecordReplicaDeletion(meta.ReplicaDeletion{Broker: brokers[i], Topic: topic.Name, TopicID: id}))
		}
	}
	return ops, err
}

// answer gives work its turn, on behalf of the caller.
func (c *Controller) answer(ctx context.Context, request *wire.DocumentRequest, work func(context.Context, *keeping) (any, error)) *wire.DocumentResponse {
	t, actor := c.term.Load(), events.ActorIn(ctx)
	if t == nil {
		return request.Answer(nil, errNotController)
	}
	answered := make(chan *wire.DocumentResponse, 1)
	turn := func(ctx context.Context) {
		if actor != nil {
			ctx = events.WithActor(ctx, func() events.Actor { return *actor })
		}
		var document any
		err := routine.Contain(func() (err error) {
			document, err = work(ctx, t.keeping)
			return err
		})
		if ctx.Err() != nil || zkclient.IsAny(err, zkstore.ErrFenced, zkclient.ErrExpired) {
			err = errNotController
		}
		answered <- request.Answer(document, err)
	}
	for queue := t.keeping.work; ; queue = nil {
		select {
		case queue <- turn:
		case response := <-answered:
			return response
		case <-t.ended:
			return request.Answer(nil, errNotController)
		case <-ctx.Done():
			return request.Answer(nil, errTimedOut)
		}
	}
}

// DescribeDeletedTopics lists what can return, with what the brokers still hold of it.
func (c *Controller) DescribeDeletedTopics(ctx context.Context, request *wire.DocumentRequest) *wire.DocumentResponse {
	return c.answer(ctx, request, func(ctx context.Context, k *keeping) (any, error) {
		ids, err := k.session.Children(ctx, zkstore.KeptTopicsPath)
		if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
			return nil, err
		}
		topics, err := k.read(ctx, ids)
		if err != nil {
			return nil, err
		}
		reports, _, err := k.order(ctx, undelete.Order{Step: undelete.Describe})
		listed := []undelete.Listed{}
		for _, topic := range slices.DeleteFunc(topics, func(topic undelete.Topic) bool { return topic.Until.Before(time.Now()) }) {
			entry := undelete.Listed{Name: topic.Name, ID: topic.ID, DeletedAt: topic.DeletedAt, Until: topic.Until, Partitions: len(topic.Replicas)}
			for _, report := range reports {
				for _, log := range report[topic.ID] {
					entry.SizeBytes += log.SizeBytes
				}
			}
			if _, obstacle := topic.Elect(reports); obstacle != nil {
				entry.Obstacle = obstacle.Error()
			}
			listed = append(listed, entry)
		}
		return listed, err
	})
}

// AlterDeletedTopics brings a deleted topic back, or purges it. Asking again is no error.
func (c *Controller) AlterDeletedTopics(ctx context.Context, request *wire.DocumentRequest) *wire.DocumentResponse {
	var change undelete.Change
	if err := request.Read(&change); err != nil {
		return request.Answer(nil, err)
	}
	id, err := meta.ParseTopicID(change.TopicID)
	if err != nil {
		return request.Answer(nil, meta.Refuse(kerr.InvalidRequest, "%v", err))
	}
	return c.answer(ctx, request, func(ctx context.Context, k *keeping) (any, error) {
		found, err := k.read(ctx, []string{change.TopicID})
		switch {
		case err != nil:
			return nil, err
		case len(found) > 0 && change.Purge:
			return undelete.Outcome{}, k.purge(ctx, found[0])
		case len(found) > 0:
			return k.undelete(ctx, found[0])
		}
		return ask(ctx, k.term, onceCommitted, func(state *decide.State) (undelete.Outcome, error) {
			if change.Purge || state.HasTopic(id) {
				return undelete.Outcome{}, nil
			}
			return undelete.Outcome{}, meta.Refuse(kerr.UnknownTopicID, "no deleted topic with the id %v is kept any longer", id)
		})
	})
}
