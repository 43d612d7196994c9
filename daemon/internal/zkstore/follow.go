package zkstore

import (
	"context"
	"slices"
	"strings"
	"time"

	"klamm/daemon/internal/meta"
)

// noticeAgeMax is how long Kafka keeps a config change notice for brokers that are slow to read it.
const noticeAgeMax = 15 * time.Minute

// Overrides is where a broker keeps the settings that it reads from ZooKeeper. *config.Live is one.
type Overrides interface {
	SetTopic(name string, overrides map[string]string) error
	SetBroker(overrides map[string]string) error
	SetClusterDefault(overrides map[string]string) error
}

// LoadTopicConfigs reads the topics' overrides into live. Creating a topic
// posts no notice, so a broker calls this when it first hosts one.
func (s *Session) LoadTopicConfigs(ctx context.Context, live Overrides, topics []string) error {
	// The controller may have heard of the topics from a server that is ahead of ours.
	if err := s.Sync(ctx); err != nil {
		return err
	}
	return s.loadConfigs(ctx, live, topicEntities(topics))
}

func topicEntities(topics []string) []Entity {
	entities := make([]Entity, len(topics))
	for i, topic := range topics {
		entities[i] = TopicEntity(topic)
	}
	return entities
}

// loadConfigs logs bad overrides and carries on: one bad znode must not stop a broker.
func (s *Session) loadConfigs(ctx context.Context, live Overrides, entities []Entity) error {
	s.configs.Lock()
	defer s.configs.Unlock()
	nodes, err := s.GetMany(ctx, pathsOf(entities, Entity.Path))
	if err != nil {
		return err
	}
	for i, entity := range entities {
		if err := applyConfig(live, entity, nodes[i]); err != nil {
			s.options.Log.Warn("ignoring bad settings in ZooKeeper", "znode", entity.Path(), "error", err)
		}
	}
	return nil
}

func applyConfig(live Overrides, entity Entity, node Node) error {
	overrides, err := DecodeConfig(node.Data)
	if err != nil {
		return err
	}
	topic, isTopic := entity.topic()
	switch {
	case isTopic && !node.Exists:
		return live.SetTopic(topic, nil)
	case isTopic:
		return live.SetTopic(topic, overrides)
	case entity == DefaultBrokerEntity:
		return live.SetClusterDefault(overrides)
	default:
		return live.SetBroker(overrides)
	}
}

// FollowConfigs loads into live the overrides of all topics, of this broker
// and of brokers by default, calls loaded, and then keeps them current. It
// returns ErrExpired when the session ends, and nil when ctx does.
func (s *Session) FollowConfigs(ctx context.Context, self meta.BrokerID, live Overrides, loaded func()) error {
	follower := configFollower{session: s, watcher: s.NewWatcher(), self: BrokerEntity(self), live: live}
	defer follower.watcher.Close()
	err := follower.loadAll(ctx)
	if err == nil {
		loaded()
		err = follower.follow(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

type configFollower struct {
	session *Session
	watcher *Watcher
	self    Entity
	live    Overrides
	seen    []string // the notices at the last listing, sorted
}

func (f *configFollower) listNotices(ctx context.Context) ([]string, error) {
	names, err := f.watcher.Children(ctx, ConfigChangesPath)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, configNoticePrefix) })
	return pathsOf(names, func(name string) string { return ConfigChangesPath + "/" + name }), ignore(err, ErrNoNode)
}

// loadAll lists the notices first: what they announce is then part of what it reads.
func (f *configFollower) loadAll(ctx context.Context) (err error) {
	if f.seen, err = f.listNotices(ctx); err != nil {
		return err
	}
	topics, err := f.session.Children(ctx, topicConfigsPath)
	if ignore(err, ErrNoNode) != nil {
		return err
	}
	return f.session.loadConfigs(ctx, f.live, append([]Entity{DefaultBrokerEntity, f.self}, topicEntities(topics)...))
}

func (f *configFollower) follow(ctx context.Context) error {
	purge := time.NewTicker(noticeAgeMax / 3)
	defer purge.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.session.ended:
			return ErrExpired
		case <-f.watcher.Changed():
			f.watcher.Take()
			if err := f.catchUp(ctx); err != nil {
				return err
			}
		case now := <-purge.C:
			if err := f.purge(ctx, now.Add(-noticeAgeMax)); err != nil {
				f.session.options.Log.Warn("could not remove old config change notices", "error", err)
			}
		}
	}
}

func (f *configFollower) catchUp(ctx context.Context) error {
	listed, err := f.listNotices(ctx)
	if err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Clone(listed), func(path string) bool {
		_, seen := slices.BinarySearch(f.seen, path)
		return seen
	})
	f.seen = listed
	notices, err := f.session.GetMany(ctx, fresh)
	if err != nil {
		return err
	}
	var entities []Entity
	for i, notice := range notices {
		if !notice.Exists { // removed unread, so it could have been about anything
			return f.loadAll(ctx)
		}
		entity, err := decodeConfigNotice(notice.Data)
		if err != nil {
			f.session.options.Log.Warn("ignoring a config change notice", "znode", fresh[i], "error", err)
		}
		topic, isTopic := entity.topic()
		if isTopic && meta.CheckTopicName(topic) == nil || entity == f.self || entity == DefaultBrokerEntity {
			entities = append(entities, entity)
		}
	}
	slices.Sort(entities)
	return f.session.loadConfigs(ctx, f.live, slices.Compact(entities))
}

// purge removes the notices that were posted before cutoff.
func (f *configFollower) purge(ctx context.Context, cutoff time.Time) error {
	for paths := range slices.Chunk(f.seen, batchOpsMax) {
		notices, err := f.session.GetMany(ctx, paths)
		if err != nil {
			return err
		}
		var deletes []Op
		for i, notice := range notices {
			if notice.Exists && notice.CreatedAt.Before(cutoff) {
				deletes = append(deletes, Delete(paths[i], AnyVersion))
			}
		}
		// Every broker purges. If another is at it too, leave the rest to that one.
		if err := f.session.Commit(ctx, deletes...); err != nil || len(deletes) < len(paths) {
			return ignore(err, ErrNoNode)
		}
	}
	return nil
}
