package zkstore

import (
	"context"
	"fmt"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// What proves that data is garbage. That a znode is absent proves nothing: it may have been removed by mistake.
const (
	replicaDeletionsPath = klammPath + "/deletions"
	// DeletedTopicsPath has two children for each of the topics that were deleted last: its name and its id, each until it is used again.
	DeletedTopicsPath = klammPath + "/deleted-topics"

	deletionFormat = 1
)

type deletionJSON struct {
	versionJSON
	Topic   string                     `json:"topic"`
	TopicID string                     `json:"topic_id"`
	Moved   map[int32]meta.LeaderEpoch `json:"moved,omitempty"`
}

// ReplicaDeletionsPath is the parent of the deletions that a broker has yet to carry out.
func ReplicaDeletionsPath(broker meta.BrokerID) string {
	return fmt.Sprint(replicaDeletionsPath, "/", broker)
}

// EnsureReplicaDeletions creates a ReplicaDeletionsPath, unless it exists.
func (s *Session) EnsureReplicaDeletions(ctx context.Context, broker meta.BrokerID) error {
	return s.Ensure(ctx, klammPath, replicaDeletionsPath, ReplicaDeletionsPath(broker))
}

// RecordReplicaDeletion leaves the record for its broker, which removes it when it is done.
func RecordReplicaDeletion(deletion meta.ReplicaDeletion) zkclient.Op {
	document := deletionJSON{versionJSON{deletionFormat}, deletion.Topic, deletion.TopicID.String(), deletion.Moved}
	return zkclient.CreateSequential(ReplicaDeletionsPath(deletion.Broker)+"/deletion_", encode(document))
}

// DecodeReplicaDeletion reads a child of the broker's ReplicaDeletionsPath.
func DecodeReplicaDeletion(broker meta.BrokerID, data []byte) (meta.ReplicaDeletion, error) {
	const what = "replica deletion"
	var document deletionJSON
	if err := decodeVersioned(what, data, deletionFormat, &document); err != nil {
		return meta.ReplicaDeletion{}, err
	}
	id, err := meta.ParseTopicID(document.TopicID)
	if err != nil || id.IsZero() || meta.CheckTopicName(document.Topic) != nil {
		return meta.ReplicaDeletion{}, malformed(what, "it needs a topic's name and id")
	}
	return meta.ReplicaDeletion{Broker: broker, Topic: document.Topic, TopicID: id, Moved: document.Moved}, nil
}

// DeletedTopicPath exists if the last topic of that name was deleted on request.
func DeletedTopicPath(topic string) string { return DeletedTopicsPath + "/" + topic }

// DeletedID names the child of DeletedTopicsPath that stands for an id. No topic can have that name.
func DeletedID(id meta.TopicID) string { return "id=" + id.String() }

// WereDeleted picks the ids of topics that are recorded as deleted.
func (s *Session) WereDeleted(ctx context.Context, ids []meta.TopicID) (map[meta.TopicID]bool, error) {
	deleted := map[meta.TopicID]bool{}
	if len(ids) == 0 {
		return deleted, nil
	}
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	nodes, err := s.GetMany(ctx, meta.Map(ids, func(id meta.TopicID) string { return DeletedTopicPath(DeletedID(id)) }))
	for i, node := range nodes {
		deleted[ids[i]] = node.Exists
	}
	return deleted, err
}

// EncodeDeletedTopic writes the data of a DeletedTopicPath.
func EncodeDeletedTopic(name string, id meta.TopicID) []byte {
	return encode(deletionJSON{versionJSON: versionJSON{deletionFormat}, Topic: name, TopicID: id.String()})
}

// DeletedTopics lists the children of DeletedTopicsPath, which it creates if it must, as it does KeptTopicsPath.
func (s *Session) DeletedTopics(ctx context.Context) ([]string, error) {
	if err := s.Ensure(ctx, klammPath, DeletedTopicsPath, KeptTopicsPath); err != nil {
		return nil, err
	}
	return s.Children(ctx, DeletedTopicsPath)
}
