package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
)

// Security settings have no rows in the table, because most can be made for each
// listener and many are secret. This package knows their names; package auth reads and checks them.
var (
	brokerSecurity = strings.Fields(`
		allow.everyone.if.no.acl.found authorizer.class.name super.users
		password.encoder.old.secret password.encoder.secret
		sasl.mechanism.inter.broker.protocol zookeeper.digest.password zookeeper.digest.username zookeeper.sasl.client zookeeper.set.acl
		zookeeper.ssl.cipher.suites zookeeper.ssl.client.enable zookeeper.ssl.enabled.protocols
		zookeeper.ssl.endpoint.identification.algorithm zookeeper.ssl.keystore.location zookeeper.ssl.keystore.password
		zookeeper.ssl.keystore.type zookeeper.ssl.truststore.location zookeeper.ssl.truststore.password zookeeper.ssl.truststore.type
	`)
	// storeSecurity names the stores. They are looked at again before every handshake.
	storeSecurity = strings.Fields(`ssl.keystore.location ssl.keystore.type ssl.truststore.location ssl.truststore.type`)
	// storedWithoutListener is the security settings that Kafka takes from ZooKeeper even without a listener's prefix.
	storedWithoutListener = strings.Fields(`
		sasl.enabled.mechanisms sasl.kerberos.service.name sasl.mechanism.inter.broker.protocol
		ssl.cipher.suites ssl.client.auth ssl.enabled.protocols ssl.endpoint.identification.algorithm
	`)
	// mechanismSecurity may be set for one mechanism of a listener.
	mechanismSecurity = strings.Fields(`
		connections.max.reauth.ms sasl.kerberos.principal.to.local.rules sasl.kerberos.service.name
		sasl.login.callback.handler.class sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.expected.audience
		sasl.oauthbearer.expected.issuer sasl.oauthbearer.header.urlencode sasl.oauthbearer.jwks.endpoint.refresh.ms
		sasl.oauthbearer.jwks.endpoint.url sasl.oauthbearer.sub.claim.name sasl.oauthbearer.token.endpoint.url
		sasl.server.callback.handler.class
	`)
	listenerSecurity = slices.Concat(strings.Fields(`
		connection.failed.authentication.delay.ms sasl.enabled.mechanisms sasl.server.max.receive.size
		ssl.cipher.suites ssl.client.auth ssl.enabled.protocols ssl.endpoint.identification.algorithm ssl.key.password
		ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.password ssl.principal.mapping.rules
		ssl.truststore.certificates ssl.truststore.password
	`), storeSecurity, mechanismSecurity)
	mechanismPrefix = regexp.MustCompile(`^(plain|scram-sha-256|scram-sha-512|gssapi|oauthbearer)\.`)
)

const listenerFamily = "listener.name."

// ListenerPrefix begins the settings that hold for one listener.
func ListenerPrefix(listener string) string { return listenerFamily + strings.ToLower(listener) + "." }

// Security looks up a security setting by its full name.
func (b *Broker) Security(name string) (value string, set bool) {
	for layer, entries := range b.layers {
		if value, set := entries[name]; set && (layer == int(fileLayer) || isStoreOfListener(name) || layer == int(brokerLayer) && isStorableSecurity(name)) {
			return value, true
		}
	}
	return "", false
}

// names reports whether name is the given setting, with or without the prefix of a listener.
func names(name, setting string) bool {
	return name == setting || strings.HasPrefix(name, listenerFamily) && strings.HasSuffix(name, "."+setting)
}

func namesAny(name string, settings []string) bool {
	return slices.ContainsFunc(settings, func(setting string) bool { return names(name, setting) })
}

func isStoreOfListener(name string) bool {
	return strings.HasPrefix(name, listenerFamily) && namesAny(name, storeSecurity)
}

// isStorableSecurity is true of the security settings that one broker's overrides may have.
func isStorableSecurity(name string) bool {
	return strings.HasPrefix(name, listenerFamily) && isSecurity(name) || slices.Contains(storedWithoutListener, name)
}

// ChangedSecurity lists the settings that a change of overrides sets, and that decide who gets in on a listener.
func ChangedSecurity(stored, wanted map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(changed(stored, wanted))), func(name string) bool {
		return !isStorableSecurity(name) && !isPerBroker(name)
	})
}

// HasStoredSecurity reports whether the overrides change more of the listeners' security than where their stores are.
func (b *Broker) HasStoredSecurity() bool {
	return b.storesListeners() || slices.ContainsFunc(slices.Collect(maps.Keys(b.layers[brokerLayer])), func(name string) bool {
		return isStorableSecurity(name) && !isStoreOfListener(name)
	})
}

func isSecurity(name string) bool {
	return slices.Contains(brokerSecurity, name) || namesAny(name, listenerSecurity) || names(name, "sasl.jaas.config")
}

// heedsSecurity reports whether a security setting applies to anything that this broker has.
func (b *Broker) heedsSecurity(name string) bool {
	return slices.Contains(brokerSecurity, name) || slices.ContainsFunc(b.Listeners, func(listener meta.Endpoint) bool {
		bare, own := strings.CutPrefix(name, ListenerPrefix(listener.Listener))
		setting := mechanismPrefix.ReplaceAllString(bare, "")
		ofMechanism := own && setting != bare && (setting == "sasl.jaas.config" || slices.Contains(mechanismSecurity, setting))
		return listener.Protocol != meta.Plaintext && (slices.Contains(listenerSecurity, bare) || ofMechanism)
	})
}

// CheckStoredSecurity lists the overrides that protect something and are not in force. Starting on the file's values
// instead could open a listener, or bring back a revoked password.
func (b *Broker) CheckStoredSecurity() error { return errors.Join(b.unheeded[:]...) }

func unheededSecurity(overrides map[string]string) error {
	_, err := sift(overrides, func(name, value string) error {
		if !isForeign(name) || checkSafeguard(name, value) == nil {
			return nil
		}
		return fmt.Errorf("%s is overridden in ZooKeeper, where Klamm cannot honour it; "+
			"keep this broker on Kafka, or remove the override with kafka-configs --zookeeper", name)
	})
	return err
}

// CheckClientSecurity lists the security settings among a client's properties that cannot be honoured.
func CheckClientSecurity(properties map[string]string) error {
	_, err := sift(properties, func(name, value string) error { return breachOf(clientSafeguards, name, value) })
	return err
}
