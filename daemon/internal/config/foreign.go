package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// safeguard is a Kafka setting that protects something and that we cannot honour.
type safeguard struct {
	name string
	when string // the values that ask for the protection, in words
	asks func(value string) bool
	loss string // what ignoring it would mean
}

var safeguards = []safeguard{
	{"authorizer.class.name", "set", isSet, "every client could do everything"},
	{"create.topic.policy.class.name", "set", isSet, "topics would be created without the policy's consent"},
	{"alter.config.policy.class.name", "set", isSet, "settings would be changed without the policy's consent"},
	{"zookeeper.set.acl", "true", isTrue, "new znodes would be open to everyone"},
	{"zookeeper.ssl.client.enable", "true", isTrue, "traffic to ZooKeeper would not be encrypted"},
	{"zookeeper.sasl.client", "true", isTrue, "the broker would not authenticate to ZooKeeper"},
	{"max.connections.per.ip", "0", between(0, 0).allows, "addresses that are not on the list could connect"},
	{"max.connections.per.ip.overrides", "0 for some address", regexp.MustCompile(`:\s*0+\s*(,|$)`).MatchString, "barred addresses could connect"},
	{"process.roles", "set", isSet, "a KRaft node's data would be run under ZooKeeper"},
	{"zookeeper.metadata.migration.enable", "true", isTrue, "this broker would miss the cluster's migration to KRaft"},
	{"remote.log.storage.system.enable", "true", isTrue, "records in remote storage would be out of reach"},
}

func isSet(value string) bool  { return value != "" }
func isTrue(value string) bool { return strings.EqualFold(value, "true") }

func checkSafeguard(name, value string) error {
	for _, guard := range safeguards {
		if guard.name == name && guard.asks(value) {
			return fmt.Errorf("%s is %s, which Klamm cannot honour: %s; keep this broker on Kafka, or remove the setting if that is acceptable", name, guard.when, guard.loss)
		}
	}
	return nil
}

var (
	// foreignFamilies begin settings whose names are the operator's choice.
	foreignFamilies = []string{"listener.name.", "config.providers.", "rsm.config.", "rlmm.config.", "kafka.csv.metrics.", "authorizer.zookeeper."}
	// secretPattern errs on the side of hiding.
	secretPattern = regexp.MustCompile(`(?i)password|secret|jaas|credential|certificate|\.key$|\.url$|^(rsm|rlmm)\.config\.|^config\.providers\.`)
)

func foreignNames() []string {
	names := slices.Concat(foreignLive, foreignStatic)
	for _, guard := range safeguards {
		names = append(names, guard.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isForeign reports whether Kafka knows the name and the table does not.
func isForeign(name string) bool {
	return slices.Contains(foreignNames(), name) ||
		slices.ContainsFunc(foreignFamilies, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func unknownToBrokers(name string) Unknown {
	if row := catalog.topic[name]; row != nil {
		return Unknown{name, row.name}
	}
	return Unknown{name, nearest(name, slices.AppendSeq(foreignNames(), maps.Keys(catalog.broker)))}
}
