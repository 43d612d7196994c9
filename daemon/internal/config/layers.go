package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// layer is a place where a broker's settings are made. Earlier ones win.
type layer int

const (
	brokerLayer layer = iota
	clusterLayer
	fileLayer
	layerCount
)

var layerSources = [layerCount]kmsg.ConfigSource{
	kmsg.ConfigSourceDynamicBrokerConfig, kmsg.ConfigSourceDynamicDefaultBrokerConfig, kmsg.ConfigSourceStaticBrokerConfig,
}

// layers holds only entries that have passed their checks. The maps are shared, so never modify them.
type layers [layerCount]map[string]string

// origin is one value that a setting could take, and where it was found.
type origin struct {
	name, value string
	source      kmsg.ConfigSource
}

// origins lists the values found for a row and its synonyms; the first one holds.
func (l layers) origins(row *setting) []origin {
	var made, presets []origin
	for _, row := range append([]*setting{row}, catalog.synonyms[row.name]...) {
		for layer, entries := range l {
			value, set := entries[row.name]
			if set && (row.change != liveOnly || layer != int(fileLayer)) {
				made = append(made, origin{row.name, value, layerSources[layer]})
			}
		}
		if row.preset != "" && row.name != "" {
			presets = append(presets, origin{row.name, row.preset, kmsg.ConfigSourceDefaultConfig})
		}
	}
	return append(made, presets...)
}

// value is what holds for the named row; empty if nothing does.
func (l layers) value(name string) string {
	if origins := l.origins(catalog.broker[name]); len(origins) > 0 {
		return origins[0].value
	}
	return ""
}

// fill assigns to the row's field the value that holds.
func (l layers) fill(row *setting) error {
	if origins := l.origins(row); len(origins) > 0 {
		return row.assign(origins[0].name, origins[0].value)
	}
	return nil
}

// withLayer returns a copy of b with one layer of overrides replaced by the good ones among these, and reports the rest.
func (b *Broker) withLayer(layer layer, overrides map[string]string) (*Broker, error) {
	var unreadable error
	if layer == brokerLayer {
		overrides, unreadable = b.decryptPasswords(overrides)
	}
	good, faults := sift(overrides, func(name, value string) error {
		return cmp.Or(layer.checkScope(name), checkStoredEntry(name, value))
	})
	faults = errors.Join(unreadable, faults)
	next := *b
	next.layers[layer], next.unheeded[layer] = good, errors.Join(unheededSecurity(overrides), unreadable)
	if layer == brokerLayer {
		faults = errors.Join(faults, next.resolveStoredListeners())
	}
	next.ConnectionsPerHostMax, next.CordonedLogDirs = nil, nil // They have no default that would replace a deleted override.
	for _, section := range table(&next) {
		for _, row := range section.rows {
			if row.change != inFile {
				faults = errors.Join(faults, next.layers.fill(&row))
			}
		}
	}
	next.TopicDefaults.resolveTimestampLimits()
	faults = errors.Join(faults, next.resolveQuotas(), next.checkCordonedDirs())
	return &next, faults
}

// hasFile is false outside a broker, where only the defaults are known.
func (b *Broker) hasFile() bool { return len(b.layers[fileLayer]) > 0 }

// WithOverrides returns b as it is under these overrides from ZooKeeper. Like Live, it passes over bad ones.
func (b *Broker) WithOverrides(clusterDefault, own map[string]string) *Broker {
	// Live reports those when they are stored.
	b, _ = b.withLayer(clusterLayer, clusterDefault)
	b, _ = b.withLayer(brokerLayer, own)
	return b
}

// CheckBrokerChange lists every fault in replacing the stored overrides of a
// broker, or of all brokers, with the wanted ones. Entries that stay as they
// are do not count against it.
func (b *Broker) CheckBrokerChange(stored, wanted map[string]string) error {
	_, err := sift(changed(stored, wanted), func(name, value string) error {
		if isForeign(name) && !isForeignButLive(name) && !b.isOfNewListener(name) && (b.hasFile() || !isStorableSecurity(name)) {
			return fmt.Errorf("%s cannot be changed while Klamm runs; if it has any effect, it is in the broker's file", name)
		}
		if err := checkStoredEntry(name, value); err != nil {
			return err
		}
		return checkBrokerEntryForKafka(name, value)
	})
	if !maps.Equal(stored, wanted) {
		next := b.WithOverrides(b.layers[clusterLayer], wanted)
		err = errors.Join(err, b.checkListenerChange(stored, wanted), next.checkCompactionLags(nil), next.checkCordonedDirs(), next.checkPairsForKafka(stored, wanted),
			next.checkStepsForKafka(b.WithOverrides(b.layers[clusterLayer], stored)))
	}
	return err
}

func (l layer) checkScope(name string) error {
	if l == clusterLayer && (isPerBroker(name) || isStorableSecurity(name) && !isStoreOfListener(name)) {
		return fmt.Errorf("%s can be set only for one broker, not as a default; name the broker", name)
	}
	return nil
}

func checkStoredEntry(name, value string) error {
	row := catalog.broker[name]
	switch {
	case isLimitOfListener(name):
		return limitOfListener.check(name, value)
	case row == nil && isForeign(name):
		return checkSafeguard(name, value)
	case row == nil:
		return fmt.Errorf("unknown broker setting %s", unknownToBrokers(name))
	case row.change == inFile && row.synonymOf != "" && catalog.broker[row.synonymOf].change != inFile:
		return fmt.Errorf("%s cannot change while a broker runs; use %s", name, row.synonymOf)
	case row.change == inFile:
		return fmt.Errorf("%s cannot change while a broker runs; set it in the broker's file and restart", name)
	}
	return row.check(name, value)
}

// sift trims the entries, returns those that pass the check and lists the faults of the others in name order.
func sift(entries map[string]string, check func(name, value string) error) (map[string]string, error) {
	good := make(map[string]string, len(entries))
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		value := strings.TrimSpace(entries[name])
		if err := check(name, value); err != nil {
			faults = append(faults, err)
		} else {
			good[name] = value
		}
	}
	return good, errors.Join(faults...)
}

// changed returns the wanted entries that are new or different.
func changed(stored, wanted map[string]string) map[string]string {
	changes := maps.Clone(wanted)
	maps.DeleteFunc(changes, func(name, value string) bool {
		before, present := stored[name]
		return present && before == value
	})
	return changes
}
