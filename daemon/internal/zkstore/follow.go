package zkstore

import (
	"context"
	"slices"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// noticeAgeMax is how long Kafka keeps a config change notice for brokers that are slow to read it.
const noticeAgeMax = 15 * time.Minute

// Overrides is where a broker keeps the settings that it reads from ZooKeeper. *config.Live is one.
type Overrides interface {
	SetTopic(name string, overrides map[string]string) error
	SetBroker(overrides map[string]string) error
	SetClusterDefault(overrides map[string]string) error

	// These stand in for the setters when a znode cannot be decoded, and return what to report.
	TopicUnreadable(name string, cause error) error
	BrokerUnreadable(cause error) error
	ClusterDefaultUnreadable(cause error) error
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
	return meta.Map(topics, TopicEntity)
}

// loadConfigs logs bad overrides and carries on: one bad znode must not stop a broker.
func (s *Session) loadConfigs(ctx context.Context, live Overrides, entities []Entity) error {
	s.configs.Lock()
	defer s.configs.Unlock()
	nodes, err := s.GetMany(ctx, meta.Map(entities, Entity.Path))
	if err != nil {
		return err
	}
	for i, entity := range entities {
		if err := applyConfig(live, entity, nodes[i]); err != nil {
			s.Log().Warn("ignoring bad settings in ZooKeeper", "znode", entity.Path(), "error", err)
		}
	}
	return nil
}

func applyConfig(live Overrides, entity Entity, node zkclient.Node) error {
	overrides, err := DecodeConfig(node.Data)
	topic, isTopic := entity.topic()
	switch {
	case err != nil && isTopic:
		return live.TopicUnreadable(topic, err)
	case err != nil && entity == DefaultBrokerEntity:
		return live.ClusterDefaultUnreadable(err)
	case err != nil:
		return live.BrokerUnreadable(err)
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
	own, changes := BrokerEntity(self), s.configChanges()
	changes.loadAll = func(ctx context.Context) error {
		topics, err := s.Children(ctx, topicConfigsPath)
		if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
			return err
		}
		return s.loadConfigs(ctx, live, append([]Entity{DefaultBrokerEntity, own}, topicEntities(topics)...))
	}
	changes.apply = func(ctx context.Context, paths []string, notices []zkclient.Node) error {
		var entities []Entity
		for i, notice := range notices {
			entity, err := decodeConfigNotice(notice.Data)
			if err != nil {
				s.Log().Warn("ignoring a config change notice", "znode", paths[i], "error", err)
			}
			topic, isTopic := entity.topic()
			if isTopic && meta.CheckTopicName(topic) == nil || entity == own || entity == DefaultBrokerEntity {
				entities = append(entities, entity)
			}
		}
		slices.Sort(entities)
		return s.loadConfigs(ctx, live, slices.Compact(entities))
	}
	return changes.follow(ctx, loaded)
}

func (s *Session) configChanges() *feed {
	return &feed{session: s, parents: []string{ConfigChangesPath}, prefix: configNoticePrefix}
}

// ReloadConfigs reads the entities' overrides into live now, ahead of their notices.
func (s *Session) ReloadConfigs(ctx context.Context, live Overrides, entities []Entity) error {
	if len(entities) == 0 {
		return nil
	}
	return s.loadConfigs(ctx, live, entities)
}

// LoadThrottles reads into live the overrides of the topics and of this broker, without waiting
// for their notices.
func (s *Session) LoadThrottles(ctx context.Context, live Overrides, self meta.BrokerID, topics []string) error {
	if err := s.Sync(ctx); err != nil {
		return err
	}
	return s.loadConfigs(ctx, live, append(topicEntities(topics), BrokerEntity(self)))
}
