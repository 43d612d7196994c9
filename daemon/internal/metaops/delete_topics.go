package metaops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// deletionDisabledVersion is the first DeleteTopics whose clients know TOPIC_DELETION_DISABLED.
const deletionDisabledVersion = 3

// topicRef is a topic as a request names it: by name or by id.
type topicRef struct {
	name string
	id   meta.TopicID
}

// DeleteTopics marks topics for deletion. One that is marked already counts as
// a success. The answer for a topic given by id has its name too.
func (o Ops) DeleteTopics(ctx context.Context, request *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	// Deleting twice is the same as deleting once.
	wanted, _ := distinct(topicRefs(request), func(ref topicRef) topicRef { return ref })
	response := &kmsg.DeleteTopicsResponse{Version: request.Version, Topics: make([]kmsg.DeleteTopicsResponseTopic, len(wanted))}

	view, readErr := o.readForDeletion(ctx, wanted, request.Version)
	writes := batch{session: o.Session}
	for i, ref := range wanted {
		name, err := ref.name, readErr
		if err == nil {
			name, err = view.resolve(ref)
		}
		done := func(err error) { response.Topics[i] = deletionAnswer(topicRef{name, ref.id}, err) }
		_, marked := slices.BinarySearch(view.marked, name)
		if !marked && err == nil {
			err = o.mutateAll(ctx, name)
		}
		if marked || err != nil {
			done(err)
			continue
		}
		// Without the check, a marker could outlive its topic and doom the next one of that name.
		writes.add(ctx, write{done: done, event: view.event(name), sizeBytes: len(view.configs[name].Data), ops: []zkclient.Op{
			zkclient.Check(zkstore.TopicPath(name), zkclient.AnyVersion),
			zkclient.Create(zkstore.DeleteTopicPath(name), nil),
		}})
	}
	writes.flush(ctx)
	return response
}

func topicRefs(request *kmsg.DeleteTopicsRequest) []topicRef {
	refs := meta.Map(request.TopicNames, func(name string) topicRef { return topicRef{name: name} })
	for _, topic := range request.Topics {
		ref := topicRef{id: topic.TopicID}
		if topic.Topic != nil {
			ref.name = *topic.Topic
		}
		refs = append(refs, ref)
	}
	return refs
}

type deletionView struct {
	names, marked   []string // sorted
	namesByID       map[meta.TopicID]string
	topics, configs map[string]zkclient.Node // of those wanted
}

func (o Ops) readForDeletion(ctx context.Context, wanted []topicRef, version int16) (view deletionView, err error) {
	if !o.Defaults.DeleteTopics {
		code := kerr.TopicDeletionDisabled
		if version < deletionDisabledVersion {
			code = kerr.InvalidRequest
		}
		return view, meta.Refuse(code, "Topic deletion is disabled; set delete.topic.enable=true on the brokers to allow it.")
	}
	if err = o.Session.Sync(ctx); err != nil {
		return view, err
	}
	if view.names, err = o.namesUnder(ctx, zkstore.TopicsPath); err != nil {
		return view, err
	}
	if view.marked, err = o.namesUnder(ctx, zkstore.DeleteTopicsPath); err != nil {
		return view, err
	}
	if slices.ContainsFunc(wanted, func(ref topicRef) bool { return !ref.id.IsZero() }) {
		if view.namesByID, err = o.namesByID(ctx, view.names); err != nil {
			return view, err
		}
	}
	names := meta.Map(wanted, func(ref topicRef) string { return cmp.Or(ref.name, view.namesByID[ref.id]) })
	if view.topics, err = o.readForTopics(ctx, names, zkstore.TopicPath); err != nil {
		return view, err
	}
	view.configs, err = o.readForTopics(ctx, names, topicConfigPath)
	return view, err
}

// event keeps what it takes to create the topic again. What is unreadable is left out, so that the topic can still be deleted.
func (v deletionView) event(name string) events.Event {
	before := map[string]string{}
	if overrides, err := zkstore.DecodeConfig(v.configs[name].Data); err == nil {
		maps.DeleteFunc(overrides, func(name, _ string) bool { return config.IsSecret(name) })
		before = overrides
	}
	if topic, err := zkstore.DecodeTopic(v.topics[name]); err == nil {
		before["partitions"], before["replication_factor"] = strconv.Itoa(len(topic.Partitions)), strconv.Itoa(len(topic.Partitions[0].Target()))
	}
	return events.Event{Kind: events.Topic, Topic: name, Summary: "deleted topic " + name, Before: before}
}

func (o Ops) namesByID(ctx context.Context, names []string) (map[meta.TopicID]string, error) {
	// A topic whose znode is unreadable has no id to be asked for by.
	topics, _, err := o.Session.Topics(ctx, names)
	if err != nil {
		return nil, fmt.Errorf("looking up topic ids: %w", err)
	}
	byID := make(map[meta.TopicID]string, len(topics))
	for name, topic := range topics {
		byID[topic.ID] = name
	}
	return byID, nil
}

func (v deletionView) resolve(ref topicRef) (string, error) {
	if ref.id.IsZero() {
		if _, exists := slices.BinarySearch(v.names, ref.name); !exists {
			return ref.name, unknownTopic(ref.name)
		}
		return ref.name, nil
	}
	if ref.name != "" {
		return ref.name, meta.Refuse(kerr.InvalidRequest, "Topic '%s' is given by both name and id; give one.", ref.name)
	}
	name, exists := v.namesByID[ref.id]
	if !exists {
		return "", meta.Refuse(kerr.UnknownTopicID, "No topic has the id %v.", ref.id)
	}
	return name, nil
}

func deletionAnswer(topic topicRef, err error) kmsg.DeleteTopicsResponseTopic {
	switch {
	case errors.Is(err, zkclient.ErrExists):
		err = nil
	case errors.Is(err, zkclient.ErrNoNode):
		err = unknownTopic(topic.name)
	}
	answer := kmsg.DeleteTopicsResponseTopic{TopicID: topic.id}
	if topic.name != "" || topic.id.IsZero() {
		answer.Topic = &topic.name
	}
	answer.ErrorCode, answer.ErrorMessage = outcome(err)
	return answer
}
