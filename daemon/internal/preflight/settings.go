package preflight

import (
	"context"
	"fmt"
	"net"

	"al.essio.dev/pkg/shellescape"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/zkstore"
)

func (t *takeover) checkFile(faults []error) {
	for _, fault := range faults {
		t.blocker("invalid", fault.Error(), "correct the settings; the daemon would stop with this message")
	}
	if unknown := t.settings.Broker().Unknown(); len(unknown) > 0 {
		t.note("These are no settings of Apache Kafka's, and will be ignored: %s.", some(unknown))
	}
}

// checkIgnored comes after the stored settings have been laid over the file, if they could be read.
func (t *takeover) checkIgnored() {
	for _, change := range t.settings.Broker().BehaviourChanges() {
		t.change("ignored-setting", change, "once nothing depends on it, remove the setting from Kafka too")
	}
}

func (t *takeover) checkStoredSettings(ctx context.Context) error {
	entities := []zkstore.Entity{zkstore.DefaultBrokerEntity}
	if t.hasID() {
		entities = append(entities, zkstore.BrokerEntity(t.identity.Broker))
	}
	for _, entity := range entities {
		overrides, err := t.session.EntityConfig(ctx, entity)
		if err != nil {
			return err
		}
		apply, flags := t.settings.SetBroker, fmt.Sprint("--entity-name ", t.identity.Broker)
		if entity == zkstore.DefaultBrokerEntity {
			apply, flags = t.settings.SetClusterDefault, "--entity-default"
		}
		for _, fault := range lines(apply(overrides)) {
			t.change("stored-setting", fmt.Sprintf("%s: %s", entity.Path(), fault),
				"remove the override: "+t.command("configs --alter --entity-type brokers "+flags+" --delete-config NAME"))
		}
	}
	for _, fault := range lines(t.settings.Broker().CheckStoredSecurity()) {
		t.blocker("stored-setting", fault, "the daemon would stop with this message")
	}
	return nil
}

func (t *takeover) checkTopicSettings(name string, stored []byte) {
	overrides, err := zkstore.DecodeConfig(stored)
	if err == nil {
		err = t.settings.SetTopic(name, overrides)
	} else {
		err = fmt.Errorf("the settings of topic %s: %w", name, err)
	}
	if version := overrides["message.format.version"]; config.IsLegacyFormat(version) {
		t.blocker("record-format", fmt.Sprintf("topic %s still writes records in the format of Kafka %s, in which Klamm could not follow a leader safely", name, version),
			"once its consumers are of Kafka 0.11 or later: "+t.alterTopic(name, "--delete-config message.format.version"))
	}
	for _, fault := range lines(err) {
		t.change("topic-setting", fault, "correct the override, or remove it: "+t.alterTopic(name, "--delete-config NAME"))
	}
}

// checkHTTPAddress is for the one port that Kafka does not prove to be usable by holding it.
func (t *takeover) checkHTTPAddress(ctx context.Context) {
	address := t.settings.Broker().HTTPAddress
	if address == "" {
		return
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err == nil {
		err = listener.Close()
	}
	if err != nil {
		t.blocker("http-address", fmt.Sprintf("klamm.http.address cannot be used: %v", err), "choose a free port; one that Kafka's process holds counts as taken")
	}
}

func (t *takeover) command(arguments string) string {
	return "klamm " + arguments + " --zookeeper " + shellescape.Quote(t.settings.Broker().ZooKeeperConnect)
}

func (t *takeover) alterTopic(name, flags string) string {
	return t.command(fmt.Sprintf("configs --alter --topic %s %s", name, flags))
}
