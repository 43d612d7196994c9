package zkstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/undelete"
	"klamm/daemon/internal/zkclient"
)

const (
	// KeptTopicsPath has a child, named by its id, for each deleted topic that can still return.
	KeptTopicsPath = klammPath + "/kept-topics"

	keptFormat = 1
)

// ErrReturning means that a topic's znode only holds the name for a deleted topic that is being brought back.
var ErrReturning = fmt.Errorf("%w topic assignment: the topic is being undeleted", ErrMalformed)

type keptTopicJSON struct {
	versionJSON
	undelete.Topic
}

// KeptTopicPath holds an undelete.Topic.
func KeptTopicPath(id string) string { return KeptTopicsPath + "/" + id }

// EncodeKeptTopic writes the data of a KeptTopicPath.
func EncodeKeptTopic(topic undelete.Topic) []byte {
	return encode(keptTopicJSON{versionJSON{keptFormat}, topic})
}

// DecodeKeptTopic reads a KeptTopicPath.
func DecodeKeptTopic(data []byte) (undelete.Topic, error) {
	const what = "deleted topic"
	var document keptTopicJSON
	if err := decodeVersioned(what, data, keptFormat, &document); err != nil {
		return undelete.Topic{}, err
	}
	if _, err := meta.ParseTopicID(document.ID); err != nil || meta.CheckTopicName(document.Name) != nil || len(document.Replicas) == 0 {
		return undelete.Topic{}, malformed(what, "it needs a name, an id and replicas")
	}
	return document.Topic, nil
}

// KeptID takes a DeletedTopicPath, and returns the topic's id if it can still return.
func (s *Session) KeptID(ctx context.Context, deleted zkclient.Node) (meta.TopicID, error) {
	deletion, err := DecodeReplicaDeletion(meta.NoBroker, deleted.Data)
	if errors.Is(err, ErrMalformed) {
		return meta.TopicID{}, nil
	}
	if node, err := s.LookUp(ctx, KeptTopicPath(deletion.TopicID.String())); err != nil || !node.Exists {
		return meta.TopicID{}, err
	}
	return deletion.TopicID, nil
}

// EncodeReturning writes a TopicPath that holds the name for a deleted topic while it is brought back.
// Without partitions it is no topic yet, to Klamm or to Kafka.
func EncodeReturning(id string) []byte {
	none := map[string]brokerList{}
	return encode(topicJSON{Version: 3, Partitions: none, Adding: none, Removing: none, Returning: id})
}

// ReturningID reads what EncodeReturning wrote. It is empty for any other znode.
func ReturningID(node zkclient.Node) string {
	var document topicJSON
	if decode("topic assignment", node.Data, &document) != nil || len(document.Partitions) > 0 {
		return ""
	}
	return document.Returning
}

// FirstStates makes the writes that give a topic's partitions their states before any controller knows the topic.
// Each group is small enough for one commit.
func FirstStates(topic string, states map[int32]meta.Leadership) [][]zkclient.Op {
	groups := [][]zkclient.Op{{zkclient.Create(PartitionsPath(topic), nil)}}
	for _, index := range slices.Sorted(maps.Keys(states)) {
		id := meta.PartitionID{Topic: topic, Index: index}
		groups = append(groups, []zkclient.Op{zkclient.Create(PartitionPath(id), nil), zkclient.Create(StatePath(id), EncodeState(states[index]))})
	}
	return groups
}
