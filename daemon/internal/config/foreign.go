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

// The classes of Kafka's for OAuth that package auth stands in for. Before 3.4 they were in the package "secured" below.
const (
	oauthPackage        = "org.apache.kafka.common.security.oauthbearer."
	OAuthLoginClass     = oauthPackage + "OAuthBearerLoginCallbackHandler"
	OAuthValidatorClass = oauthPackage + "OAuthBearerValidatorCallbackHandler"
)

// clientSafeguards hold for the commands as well.
var clientSafeguards = []safeguard{
	{"ssl.engine.factory.class", "set", isOtherThan("org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"), "TLS would run without that Java class's checks"},
	{"ssl.provider", "set", isOtherThan("SunJSSE"), "TLS would run without that Java provider"},
	{"security.providers", "set", isSet, "TLS would run without those Java providers"},
	{"sasl.login.class", "set", isSet, "logins would bypass that Java class"},
	{"sasl.login.callback.handler.class", "another class than Kafka's OAuthBearerLoginCallbackHandler", isOtherThan(OAuthLoginClass, oauthPackage+"secured.OAuthBearerLoginCallbackHandler"), "logins would bypass that Java class"},
	{"sasl.client.callback.handler.class", "set", isSet, "logins would bypass that Java class"},
	{"zookeeper.ssl.crl.enable", "true", isTrue, "a revoked certificate of ZooKeeper's would be trusted"},
	{"zookeeper.ssl.ocsp.enable", "true", isTrue, "a revoked certificate of ZooKeeper's would be trusted"},
}

var safeguards = append([]safeguard{
	{"principal.builder.class", "set", isOtherThan("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"), "clients would go by other names than their ACLs expect"},
	{"sasl.server.callback.handler.class", "another class than Kafka's OAuthBearerValidatorCallbackHandler", isOtherThan(OAuthValidatorClass, oauthPackage+"secured.OAuthBearerValidatorCallbackHandler"), "passwords would not be checked by that Java class"},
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

// isForeignButLive is true of the settings without a row that may be changed while a broker runs.
func isForeignButLive(name string) bool {
	return slices.Contains(foreignLive, name) || isStoreOfListener(name) || isLimitOfListener(name) ||
		isStorableSecurity(name) && namesAny(name, storedPasswords) && !names(name, "sasl.jaas.config")
}

func unknownToBrokers(name string) Unknown {
	if row := catalog.topic[name]; row != nil {
		return Unknown{name, row.name}
	}
	return Unknown{name, nearest(name, slices.AppendSeq(slices.Concat(foreignNames(), brokerSecurity, listenerSecurity), maps.Keys(catalog.broker)))}
}

// foreignLive is the settings that mean nothing here but that Kafka changes
// while it runs. They may be stored, for the Kafka brokers of a mixed cluster.
var foreignLive = strings.Fields(`
	background.threads
	metric.reporters num.io.threads num.network.threads
`)

// foreignStatic is the rest of Kafka 2.8's to 3.9's broker settings.
var foreignStatic = strings.Fields(`
	alter.config.policy.kraft.compatibility.enable alter.log.dirs.replication.quota.window.num
	alter.log.dirs.replication.quota.window.size.seconds auto.include.jmx.reporter broker.heartbeat.interval.ms
	broker.session.timeout.ms client.quota.callback.class config.providers controller.listener.names
	controller.quorum.append.linger.ms controller.quorum.bootstrap.servers controller.quorum.election.backoff.max.ms
	controller.quorum.election.timeout.ms controller.quorum.fetch.timeout.ms controller.quorum.request.timeout.ms
	controller.quorum.retry.backoff.ms controller.quorum.voters delegation.token.expiry.check.interval.ms
	delegation.token.expiry.time.ms delegation.token.master.key delegation.token.max.lifetime.ms delegation.token.secret.key
	delete.records.purgatory.purge.interval.requests early.start.listeners eligible.leader.replicas.enable
	fetch.purgatory.purge.interval.requests group.consumer.assignors group.consumer.heartbeat.interval.ms
	group.consumer.max.heartbeat.interval.ms group.consumer.max.session.timeout.ms group.consumer.max.size
	group.consumer.migration.policy group.consumer.min.heartbeat.interval.ms group.consumer.min.session.timeout.ms
	group.consumer.session.timeout.ms group.coordinator.append.linger.ms group.coordinator.new.enable
	group.coordinator.rebalance.protocols group.coordinator.threads group.share.delivery.count.limit group.share.enable
	group.share.heartbeat.interval.ms group.share.max.groups group.share.max.heartbeat.interval.ms
	group.share.max.record.lock.duration.ms group.share.max.session.timeout.ms group.share.max.size
	group.share.min.heartbeat.interval.ms group.share.min.record.lock.duration.ms group.share.min.session.timeout.ms
	group.share.partition.max.record.locks group.share.record.lock.duration.ms group.share.session.timeout.ms
	initial.broker.registration.timeout.ms kafka.metrics.polling.interval.secs kafka.metrics.reporters
	log.dir.failure.timeout.ms log.initial.task.delay.ms max.request.partition.size.limit metadata.log.dir
	metadata.log.max.record.bytes.between.snapshots metadata.log.max.snapshot.interval.ms metadata.log.segment.bytes
	metadata.log.segment.min.bytes metadata.log.segment.ms metadata.max.idle.interval.ms metadata.max.retention.bytes
	metadata.max.retention.ms metrics.num.samples metrics.recording.level metrics.sample.window.ms
	num.replica.alter.log.dirs.threads offsets.commit.required.acks password.encoder.cipher.algorithm
	password.encoder.iterations password.encoder.key.length password.encoder.keyfactory.algorithm principal.builder.class
	producer.id.expiration.check.interval.ms producer.purgatory.purge.interval.requests queued.max.requests
	quota.consumer.default quota.producer.default remote.fetch.max.wait.ms remote.log.index.file.cache.total.size.bytes
	remote.log.manager.copier.thread.pool.size remote.log.manager.copy.max.bytes.per.second
	remote.log.manager.copy.quota.window.num remote.log.manager.copy.quota.window.size.seconds
	remote.log.manager.expiration.thread.pool.size remote.log.manager.fetch.max.bytes.per.second
	remote.log.manager.fetch.quota.window.num remote.log.manager.fetch.quota.window.size.seconds
	remote.log.manager.task.interval.ms remote.log.manager.task.retry.backoff.max.ms
	remote.log.manager.task.retry.backoff.ms remote.log.manager.task.retry.jitter remote.log.manager.thread.pool.size
	remote.log.metadata.custom.metadata.max.bytes remote.log.metadata.manager.class.name
	remote.log.metadata.manager.class.path remote.log.metadata.manager.impl.prefix remote.log.metadata.manager.listener.name
	remote.log.reader.max.pending.tasks remote.log.reader.threads remote.log.storage.manager.class.name
	remote.log.storage.manager.class.path remote.log.storage.manager.impl.prefix replica.socket.receive.buffer.bytes
	replication.quota.window.num replication.quota.window.size.seconds sasl.client.callback.handler.class
	sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin sasl.kerberos.ticket.renew.jitter
	sasl.kerberos.ticket.renew.window.factor sasl.login.class sasl.login.connect.timeout.ms sasl.login.read.timeout.ms
	sasl.login.refresh.buffer.seconds sasl.login.refresh.min.period.seconds sasl.login.refresh.window.factor
	sasl.login.refresh.window.jitter sasl.login.retry.backoff.max.ms sasl.login.retry.backoff.ms
	sasl.mechanism.controller.protocol sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms
	sasl.oauthbearer.jwks.endpoint.retry.backoff.ms sasl.oauthbearer.scope.claim.name security.providers
	server.max.startup.time.ms socket.connection.setup.timeout.max.ms socket.connection.setup.timeout.ms
	socket.listen.backlog.size socket.receive.buffer.bytes socket.send.buffer.bytes ssl.allow.dn.changes
	ssl.allow.san.changes ssl.engine.factory.class ssl.keymanager.algorithm ssl.protocol ssl.provider
	ssl.secure.random.implementation ssl.trustmanager.algorithm telemetry.max.bytes unclean.leader.election.interval.ms
	unstable.api.versions.enable unstable.feature.versions.enable zookeeper.clientCnxnSocket
	zookeeper.max.in.flight.requests zookeeper.metadata.migration.min.batch.size zookeeper.ssl.crl.enable
	zookeeper.ssl.ocsp.enable zookeeper.ssl.protocol zookeeper.sync.time.ms
`)

// Unknown is a name that is no setting of Kafka's.
type Unknown struct {
	Name    string
	Nearest string // the setting that was probably meant; empty if none is close
}

func (u Unknown) String() string {
	if u.Nearest == "" {
		return fmt.Sprintf("%.100q", u.Name)
	}
	return fmt.Sprintf("%.100q (did you mean %s?)", u.Name, u.Nearest)
}

// nearest returns the candidate fewest edits away, unless more than a third of it would have to change.
func nearest(name string, candidates []string) string {
	best, fewest := "", 0
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		if len(name) > 2*len(candidate) {
			continue
		}
		edits := editDistance(strings.ToLower(name), candidate)
		if edits <= len(candidate)/3 && (best == "" || edits < fewest) {
			best, fewest = candidate, edits
		}
	}
	return best
}

func editDistance(from, to string) int {
	row := make([]int, len(to)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(from) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(to) {
			if from[i] != to[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(to)]
}
