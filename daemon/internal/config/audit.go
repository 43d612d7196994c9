package config

import (
	"fmt"
	"maps"
	"strings"
)

// Audit is Parse for someone who wants to hear of everything at once. It returns what stops a
// start, one fault an error, and then the broker as far as its properties are sound.
func Audit(properties map[string]string) (faults []error, b *Broker) {
	b, err := parse(properties)
	return leaves(err), b
}

func leaves(err error) (all []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		if err != nil {
			all = append(all, err)
		}
		return all
	}
	for _, part := range joined.Unwrap() {
		all = append(all, leaves(part)...)
	}
	return all
}

// Contradictions lists the pairs of settings with which a broker starts, as Kafka does, and
// then cannot serve.
func (b *Broker) Contradictions() []string {
	found, topic := b.TooFewReplicas(true), b.TopicDefaults
	require := func(holds bool, lesser, greater, outcome string) {
		if !holds {
			found = append(found, b.contradiction(lesser, greater, outcome))
		}
	}
	require(b.Transactions.MinISR <= int(b.Transactions.ReplicationFactor), "transaction.state.log.min.isr", "transaction.state.log.replication.factor", "no transaction could begin")
	require(int64(topic.MessageBytesMax) <= int64(b.RequestBytesMax), "message.max.bytes", "socket.request.max.bytes", "the largest batches could never arrive")
	require(int64(topic.MessageBytesMax) <= topic.SegmentBytes, "message.max.bytes", "log.segment.bytes", "the largest batches would fit in no segment")
	return found
}

// LogDirsOf reads only the log directories, so that no other fault in a file keeps its broker from being found.
func LogDirsOf(properties map[string]string) ([]string, error) {
	wanted := maps.Clone(properties)
	maps.DeleteFunc(wanted, func(name, _ string) bool {
		return name != "log.dirs" && name != "log.dir" && !strings.HasPrefix(name, providersSetting)
	})
	b, err := Parse(wanted)
	if err != nil {
		return nil, err
	}
	return b.LogDirs, nil
}

// TooFewReplicas is the contradictions by which a topic that the broker creates would have fewer replicas than min ISR.
func (b *Broker) TooFewReplicas(createsOffsetsTopic bool) (found []string) {
	const setting = "min.insync.replicas"
	if createsOffsetsTopic && b.TopicDefaults.MinISR > int(b.Offsets.ReplicationFactor) {
		found = append(found, b.contradiction(setting, "offsets.topic.replication.factor", "no consumer could commit an offset"))
	}
	if b.AutoCreateTopics && b.TopicDefaults.MinISR > int(b.DefaultReplicationFactor) {
		found = append(found, b.contradiction(setting, "default.replication.factor", "topics that are created on first use would refuse writes with acks=all"))
	}
	return found
}

func (b *Broker) contradiction(lesser, greater, outcome string) string {
	return fmt.Sprintf("%s (%s) is above %s (%s), so %s; lower the one or raise the other", lesser, b.layers.value(lesser), greater, b.layers.value(greater), outcome)
}
