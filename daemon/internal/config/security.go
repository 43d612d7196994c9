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
		sasl.mechanism.inter.broker.protocol zookeeper.digest.password zookeeper.digest.username zookeeper.set.acl
		zookeeper.ssl.cipher.suites zookeeper.ssl.client.enable zookeeper.ssl.enabled.protocols
		zookeeper.ssl.endpoint.identification.algorithm zookeeper.ssl.keystore.location zookeeper.ssl.keystore.password
		zookeeper.ssl.keystore.type zookeeper.ssl.truststore.location zookeeper.ssl.truststore.password zookeeper.ssl.truststore.type
	`)
	// storeSecurity may also be stored in ZooKeeper, with a listener's prefix.
	storeSecurity    = strings.Fields(`ssl.keystore.location ssl.keystore.type ssl.truststore.location ssl.truststore.type`)
	listenerSecurity = append(strings.Fields(`
		connection.failed.authentication.delay.ms connections.max.reauth.ms sasl.enabled.mechanisms sasl.server.max.receive.size
		ssl.cipher.suites ssl.client.auth ssl.enabled.protocols ssl.endpoint.identification.algorithm ssl.key.password
		ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.password ssl.principal.mapping.rules
		ssl.truststore.certificates ssl.truststore.password
	`), storeSecurity...)
	mechanismSecurity = regexp.MustCompile(`^(plain|scram-sha-256|scram-sha-512)\.(sasl\.jaas\.config|connections\.max\.reauth\.ms)$`)
)

const listenerFamily = "listener.name."

// ListenerPrefix begins the settings that hold for one listener.
func ListenerPrefix(listener string) string { return listenerFamily + strings.ToLower(listener) + "." }

// Security looks up a security setting by its full name.
func (b *Broker) Security(name string) (value string, set bool) {
	for layer, entries := range b.layers {
		if value, set := entries[name]; set && (layer == int(fileLayer) || isStoreOfListener(name)) {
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

func isSecurity(name string) bool {
	return slices.Contains(brokerSecurity, name) || namesAny(name, listenerSecurity) || names(name, "sasl.jaas.config")
}

// heedsSecurity reports whether a security setting applies to anything that this broker has.
func (b *Broker) heedsSecurity(name string) bool {
	return slices.Contains(brokerSecurity, name) || slices.ContainsFunc(b.Listeners, func(listener meta.Endpoint) bool {
		bare, own := strings.CutPrefix(name, ListenerPrefix(listener.Listener))
		return listener.Protocol != meta.Plaintext && (slices.Contains(listenerSecurity, bare) || own && mechanismSecurity.MatchString(bare))
	})
}

// CheckStoredSecurity lists the security settings that Kafka would take from ZooKeeper and that Klamm takes only from the file.
func (b *Broker) CheckStoredSecurity() error {
	var faults []error
	for _, name := range slices.Concat(b.unheeded[:]...) {
		faults = append(faults, fmt.Errorf("%s is overridden in ZooKeeper, where Klamm cannot honour it; "+
			"put it in the broker's file, and remove the override with kafka-configs --zookeeper", name))
	}
	return errors.Join(faults...)
}

func (b *Broker) unheededSecurity(overrides map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(overrides)), func(name string) bool {
		value := strings.TrimSpace(overrides[name])
		protects := name == "listeners" || name == "listener.security.protocol.map" ||
			b.heedsSecurity(name) && !isStoreOfListener(name) || isForeign(name) && checkSafeguard(name, value) != nil
		return !protects || value == b.layers[fileLayer][name]
	})
}

// CheckClientSecurity lists the security settings among a client's properties that cannot be honoured.
func CheckClientSecurity(properties map[string]string) error {
	_, err := sift(properties, func(name, value string) error {
		if err := checkProvider(properties, name, value); err != nil && isSecurity(name) {
			return err
		}
		return breachOf(clientSafeguards, name, value)
	})
	return err
}

func checkProvider(properties map[string]string, name, value string) error {
	if properties["config.providers"] != "" && strings.Contains(value, "${") {
		return fmt.Errorf("%s refers to a config provider, which Klamm cannot run; write the value itself", name)
	}
	return nil
}
