package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// noticeable is the settings that Kafka acts on and whose being ignored clients or operators would notice. Unlike
// safeguards they protect neither data nor access, so the broker starts.
var noticeable = []safeguard{
	{"client.quota.callback.class", "set", isSet, "the stored quotas hold by Kafka's own rules, not by that class's"},
	{"delegation.token.master.key", "set", isSet, "delegation tokens are neither issued nor accepted"},
	{"delegation.token.secret.key", "set", isSet, "delegation tokens are neither issued nor accepted"},
	{"group.coordinator.rebalance.protocols", "more than classic", isOtherThan("classic", "CLASSIC"), "only consumers with group.protocol=classic can join groups"},
	{"kafka.metrics.reporters", "set", isSet, "those reporters get no metrics; scrape klamm.http.address instead"},
	{"log.message.format.version", "below 0.11", IsLegacyFormat, "records are stored in format v2, which clients older than 0.11 cannot read"},
	{"metric.reporters", "set", isOtherThan("org.apache.kafka.common.metrics.JmxReporter"), "those reporters get no metrics; scrape klamm.http.address instead"},
	{"offsets.commit.required.acks", "not -1", isOtherThan("-1"), "commits wait for all in-sync replicas"},
	{consumerDefaultSetting, "a limit, and the release is not 2.8", isOtherThan(longMax), "it throttles nobody, as from Kafka 3.0; store a consumer_byte_rate with kafka-configs --client-defaults"},
	{producerDefaultSetting, "a limit, and the release is not 2.8", isOtherThan(longMax), "it throttles nobody, as from Kafka 3.0; store a producer_byte_rate with kafka-configs --client-defaults"},
	{selectorSetting, "another class than Kafka's RackAwareReplicaSelector", isOtherThan(rackAwareSelector), "consumers fetch from the leader, whatever their client.rack"},
}

// IsLegacyFormat is true of a message.format.version under which Kafka writes format v0 or v1.
func IsLegacyFormat(version string) bool {
	return strings.HasPrefix(version, "0.") && !strings.HasPrefix(version, "0.11")
}

// BehaviourChanges says, for each unused setting that matters, how this broker differs from Kafka with the same settings.
func (b *Broker) BehaviourChanges() (changes []string) {
	set := b.layers.merged()
	for _, name := range slices.Sorted(maps.Keys(set)) {
		i := slices.IndexFunc(noticeable, func(row safeguard) bool { return names(name, row.name) && row.asks(set[name]) })
		if i >= 0 && (b.isUnused(name) || name == selectorSetting) {
			changes = append(changes, fmt.Sprintf("%s has no effect in Klamm: %s", name, noticeable[i].loss))
		}
	}
	return changes
}

// merged has the value that holds for each name that is set anywhere.
func (l layers) merged() map[string]string {
	set := map[string]string{}
	for _, entries := range slices.Backward(l[:]) {
		maps.Copy(set, entries)
	}
	return set
}
