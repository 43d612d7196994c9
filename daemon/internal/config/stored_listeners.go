package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
)

// resolveStoredListeners is resolveListeners for a broker whose own overrides have just been replaced. The overrides that
// describe listeners stand or fall together, since each means something only beside the others.
func (b *Broker) resolveStoredListeners() error {
	err := b.resolveListeners()
	if err == nil {
		return nil
	}
	if b.storesListeners() {
		b.unheeded[brokerLayer] = errors.Join(b.unheeded[brokerLayer], fmt.Errorf("the listeners that are stored in ZooKeeper for this broker "+
			"cannot be used (%s); correct or remove the overrides with kafka-configs --zookeeper", strings.ReplaceAll(err.Error(), "\n", "; ")))
	}
	rest := maps.Clone(b.layers[brokerLayer])
	maps.DeleteFunc(rest, func(name, _ string) bool { return isPerBroker(name) })
	b.layers[brokerLayer] = rest
	return errors.Join(err, b.resolveListeners())
}

func isPerBroker(name string) bool {
	row := catalog.broker[name]
	return row != nil && row.change == inFileOrPerBroker
}

// storesListeners reports whether the overrides say where this broker listens, or with which protocols.
func (b *Broker) storesListeners() bool {
	return b.layers[brokerLayer]["listeners"]+b.layers[brokerLayer]["listener.security.protocol.map"] != ""
}

// isOfNewListener is true of a security setting for a listener that this broker does not have. Those can be stored while
// it runs, along with the listener or before it.
func (b *Broker) isOfNewListener(name string) bool {
	return strings.HasPrefix(name, listenerFamily) && isSecurity(name) && !slices.ContainsFunc(b.Listeners, func(listener meta.Endpoint) bool {
		return strings.HasPrefix(name, ListenerPrefix(listener.Listener))
	})
}

// checkListenerChange lists the faults of the listeners that the wanted overrides describe.
// Without the broker's file, only their form can be checked.
func (b *Broker) checkListenerChange(stored, wanted map[string]string) error {
	touched := slices.AppendSeq(slices.Collect(maps.Keys(changed(stored, wanted))), maps.Keys(changed(wanted, stored)))
	if !slices.ContainsFunc(touched, isPerBroker) {
		return nil
	}
	if err := checkListenerForms(wanted); err != nil || !b.hasFile() {
		return err
	}
	next := *b
	next.layers[brokerLayer] = wanted
	if err := next.resolveListeners(); err != nil {
		return err
	}
	return CheckProtocolsKept(b.Listeners, next.Listeners)
}

// checkListenerForms lists the faults with which no broker would start, whatever its file says.
func checkListenerForms(overrides map[string]string) error {
	var protocols map[string]meta.SecurityProtocol
	if value, set := overrides["listener.security.protocol.map"]; set {
		var err error
		if protocols, err = parseProtocolMap(value); err != nil {
			return err
		}
	}
	var faults []error
	for _, name := range []string{"listeners", "advertised.listeners"} {
		if value, set := overrides[name]; set {
			_, err := parseEndpoints(name, value, protocols)
			faults = append(faults, err)
		}
	}
	return errors.Join(faults...)
}

// CheckProtocolsKept refuses another protocol for a listener that is running. Its clients would be locked out, or let in unchecked.
func CheckProtocolsKept(running, wanted []meta.Endpoint) error {
	for _, old := range running {
		for _, next := range wanted {
			if old.Listener == next.Listener && old.Protocol != next.Protocol {
				return fmt.Errorf("the listener %s cannot change from %v to %v while the broker runs; add a listener with another name",
					old.Listener, old.Protocol, next.Protocol)
			}
		}
	}
	return nil
}
