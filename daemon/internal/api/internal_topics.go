package api

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// internalTopicComplaintInterval keeps clients that retry several times a second from filling the log.
const internalTopicComplaintInterval = time.Minute

// internalTopics is what a Handler remembers of its attempts to create them.
type internalTopics struct {
	mu           sync.Mutex
	complainedAt map[string]time.Time
}

func (t *internalTopics) mayComplain(topic string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.complainedAt[topic]) < internalTopicComplaintInterval {
		return false
	}
	if t.complainedAt == nil {
		t.complainedAt = map[string]time.Time{}
	}
	t.complainedAt[topic] = time.Now()
	return true
}

// internalTopic states an internal topic as Kafka creates it, and names the setting that gives its replication factor.
func internalTopic(name string, settings *config.Broker) (topic kmsg.CreateTopicsRequestTopic, factorSetting string) {
	set := func(name, value string) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	shape, factorSetting := settings.Offsets.InternalTopic, "offsets.topic.replication.factor"
	if name == meta.OffsetsTopic {
		set("compression.type", "producer")
	} else {
		shape, factorSetting = settings.Transactions.InternalTopic, "transaction.state.log.replication.factor"
		set("compression.type", "uncompressed")
		set("min.insync.replicas", strconv.Itoa(settings.Transactions.MinISR))
		set("unclean.leader.election.enable", "false")
	}
	set("cleanup.policy", "compact")
	set("segment.bytes", strconv.FormatInt(shape.SegmentBytes, 10))
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, shape.Partitions, shape.ReplicationFactor
	return topic, factorSetting
}

// createInternalTopic creates a topic that is missing from the view, and waits a little for it to appear there.
func (h *Handler) createInternalTopic(ctx context.Context, name string) error {
	topic, factorSetting := internalTopic(name, h.Settings.Broker())
	var err error
	if live := len(h.View.Cluster().Brokers); live < int(topic.ReplicationFactor) {
		err = meta.Refuse(kerr.InvalidReplicationFactor, "%s cannot be created: %s is %d, and the number of live brokers is %d. Start more brokers, or lower the setting.",
			name, factorSetting, topic.ReplicationFactor, live)
	} else {
		err = h.createOnce(ctx, topic)
	}
	if err != nil && h.internalTopics.mayComplain(name) {
		h.Log.Error("clients are waiting for an internal topic", "topic", name, "error", err)
	}
	return err
}

// createOnce does not mind another broker getting there first.
func (h *Handler) createOnce(ctx context.Context, topic kmsg.CreateTopicsRequestTopic) error {
	ctx, cancel := context.WithTimeout(ctx, metadataWaitMax)
	defer cancel()
	creation := kmsg.NewPtrCreateTopicsRequest()
	creation.Version, creation.Topics = h.routes[kmsg.CreateTopics].newest, []kmsg.CreateTopicsRequestTopic{topic}
	created := h.metaops().CreateTopics(ctx, creation).Topics[0]
	switch code := kerr.TypedErrorForCode(created.ErrorCode); {
	case code == nil:
		h.Log.Info("created an internal topic on first use", "topic", topic.Topic, "partitions", topic.NumPartitions, "replicas", topic.ReplicationFactor)
	case !errors.Is(code, kerr.TopicAlreadyExists):
		return meta.Refuse(code, "%s cannot be created: %s", topic.Topic, *created.ErrorMessage)
	}
	h.View.Await(ctx, hasPartitions(topic.Topic, 1))
	return nil
}
