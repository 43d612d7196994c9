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

// clientSafeguards hold for the commands as well.
var clientSafeguards = []safeguard{
	{"ssl.engine.factory.class", "set", isOtherThan("org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"), "TLS would run without that Java class's checks"},
	{"ssl.provider", "set", isOtherThan("SunJSSE"), "TLS would run without that Java provider"},
	{"security.providers", "set", isSet, "TLS would run without those Java providers"},
	{"sasl.login.class", "set", isSet, "logins would bypass that Java class"},
	{"sasl.login.callback.handler.class", "set", isSet, "logins would bypass that Java class"},
	{"sasl.client.callback.handler.class", "set", isSet, "logins would bypass that Java class"},
	{"zookeeper.sasl.client", "true", isTrue, "there would be no SASL login to ZooKeeper; zookeeper.digest.username is the alternative"},
	{"zookeeper.ssl.crl.enable", "true", isTrue, "a revoked certificate of ZooKeeper's would be trusted"},
	{"zookeeper.ssl.ocsp.enable", "true", isTrue, "a revoked certificate of ZooKeeper's would be trusted"},
}

var safeguards = append([]safeguard{
	{"principal.builder.class", "set", isOtherThan("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"), "clients would go by other names than their ACLs expect"},
	{"sasl.server.callback.handler.class", "set", isSet, "passwords would not be checked by that Java class"},
	{"authorizer.zookeeper.url", "set", isSet, "ACLs would be read from the wrong ZooKeeper"},
	{"authorizer.class.name", "another class than Kafka's AclAuthorizer", isOtherThan("kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer"), "that Java class's rules would not apply"},
	{"create.topic.policy.class.name", "set", isSet, "topics would be created without the policy's consent"},
	{"alter.config.policy.class.name", "set", isSet, "settings would be changed without the policy's consent"},
	{"process.roles", "set", isSet, "a KRaft node's data would be run under ZooKeeper"},
	{"zookeeper.metadata.migration.enable", "true", isTrue, "this broker would miss the cluster's migration to KRaft"},
	{"remote.log.storage.system.enable", "true", isTrue, "records in remote storage would be out of reach"},
}, clientSafeguards...)

func isSet(value string) bool  { return value != "" }
func isTrue(value string) bool { return strings.EqualFold(value, "true") }

func isOtherThan(harmless ...string) func(string) bool {
	return func(value string) bool { return value != "" && !slices.Contains(harmless, value) }
}

func breachOf(guards []safeguard, name, value string) error {
	for _, guard := range guards {
		if names(name, guard.name) && guard.asks(value) {
			return fmt.Errorf("%s is %s, which Klamm cannot honour: %s", name, guard.when, guard.loss)
		}
	}
	return nil
}

func checkSafeguard(name, value string) error {
	if err := breachOf(safeguards, name, value); err != nil {
		return fmt.Errorf("%w; keep this broker on Kafka, or remove the setting if that is acceptable", err)
	}
	return nil
}

var (
	// foreignFamilies begin settings whose names are the operator's choice.
	foreignFamilies = []string{listenerFamily, "config.providers.", "rsm.config.", "rlmm.config.", "kafka.csv.metrics.", "authorizer.zookeeper."}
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
	return slices.Contains(foreignNames(), name) || isSecurity(name) ||
		slices.ContainsFunc(foreignFamilies, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func unknownToBrokers(name string) Unknown {
	if row := catalog.topic[name]; row != nil {
		return Unknown{name, row.name}
	}
	return Unknown{name, nearest(name, slices.AppendSeq(slices.Concat(foreignNames(), brokerSecurity, listenerSecurity), maps.Keys(catalog.broker)))}
}
