package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const noEffect = "No effect on Klamm. "

// Entry is one setting as DescribeConfigs states it, synonyms and documentation included.
type Entry = kmsg.DescribeConfigsResponseResourceConfig

// DescribeTopic lists every setting of a topic that has these overrides, in name order.
func (b *Broker) DescribeTopic(overrides map[string]string) []Entry {
	var entries []Entry
	for _, name := range namesIn(catalog.topic, overrides) {
		var origins []origin
		if value, set := overrides[name]; set {
			origins = append(origins, origin{name, value, kmsg.ConfigSourceDynamicTopicConfig})
		}
		row := catalog.topic[name]
		if row == nil {
			entries = append(entries, describeForeign(name, origins))
			continue
		}
		origins = append(origins, b.origins(row)...)
		entry := describe(name, row, origins)
		if entry.IsDefault && !b.InterBrokerProtocol.has(row) {
			continue // tools copy what they are shown to other topics, where it would be refused
		}
		entry.Value = new(row.preset)
		if len(origins) > 0 {
			entry.Value = new(inTopicUnit(origins[0]))
		}
		// Kafka shows a topic no default that counts in hours.
		entry.ConfigSynonyms = slices.DeleteFunc(entry.ConfigSynonyms, func(synonym kmsg.DescribeConfigsResponseResourceConfigConfigSynonym) bool {
			return synonym.Source == kmsg.ConfigSourceDefaultConfig && unitOf(synonym.Name) != time.Millisecond
		})
		entries = append(entries, entry)
	}
	return entries
}

// origins is those of the layers, with the default that the cluster's release of Kafka has.
func (b *Broker) origins(row *setting) []origin {
	origins := b.layers.origins(row)
	if row.topic == messageFormatSetting {
		origins[len(origins)-1].value = b.InterBrokerProtocol.messageFormat()
	}
	return origins
}

// inTopicUnit converts a broker's hours and minutes into a topic's milliseconds.
func inTopicUnit(found origin) string {
	unit := unitOf(found.name)
	count, err := strconv.ParseInt(found.value, 10, 64)
	if err != nil || unit == time.Millisecond {
		return found.value
	}
	return strconv.FormatInt(max(-1, count*unit.Milliseconds()), 10)
}

// Describe lists the broker's settings in name order. Of those that are not in the table, it has the ones that are set.
func (b *Broker) Describe() []Entry {
	var entries []Entry
	for _, name := range namesIn(catalog.broker, b.layers.merged()) {
		row := catalog.broker[name]
		if row == nil {
			entries = append(entries, describeForeign(name, b.layers.origins(&setting{name: name})))
			continue
		}
		origins := b.origins(row)
		entry := describe(name, row, origins)
		entry.ReadOnly = row.change == inFile
		// A synonym may count in another unit, so the value is only ever the row's own.
		own := slices.IndexFunc(origins, func(found origin) bool { return found.name == name })
		switch {
		case row.change == liveOnly && origins[0].source == kmsg.ConfigSourceDefaultConfig:
			continue // tools take a rate that is listed for a throttle that is set
		case own >= 0:
			entry.Value = &origins[own].value
		}
		entries = append(entries, entry)
	}
	return entries
}

// DescribeOverrides lists nothing but the stored overrides of one broker, or of all, in name order.
func DescribeOverrides(overrides map[string]string, source kmsg.ConfigSource) []Entry {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		origins := []origin{{name, overrides[name], source}}
		if row := catalog.broker[name]; row != nil {
			entry := describe(name, row, origins)
			entry.Value = &origins[0].value
			entries = append(entries, entry)
		} else {
			entries = append(entries, describeForeign(name, origins))
		}
	}
	return entries
}

// IsSecret reports whether the value of a topic's or a broker's setting must not be shown.
func IsSecret(name string) bool {
	return catalog.topic[name] == nil && catalog.broker[name] == nil && describeForeign(name, []origin{{}}).IsSensitive
}

func namesIn(rows map[string]*setting, set map[string]string) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(rows)), maps.Keys(set))
	slices.Sort(names)
	return slices.Compact(names)
}

// describe fills in everything but the value.
func describe(name string, row *setting, origins []origin) Entry {
	entry := kmsg.DescribeConfigsResponseResourceConfig{Name: name, ConfigType: row.kind, Source: kmsg.ConfigSourceDefaultConfig}
	if len(origins) > 0 {
		entry.Source = origins[0].source
	}
	entry.IsDefault = entry.Source == kmsg.ConfigSourceDefaultConfig
	for _, found := range origins {
		synonym := kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: found.name, Value: &found.value, Source: found.source}
		entry.ConfigSynonyms = append(entry.ConfigSynonyms, synonym)
	}
	entry.Documentation = new(row.doc)
	if row.inert {
		entry.Documentation = new(strings.TrimSpace(noEffect + row.doc))
	}
	return entry
}

// describeForeign hides secrets, and every value whose name is unknown, as that may be a misspelt secret.
func describeForeign(name string, origins []origin) Entry {
	entry := describe(name, &setting{kind: text, inert: !isSecurity(name) && !isQuota(name)}, origins)
	entry.ReadOnly = !isForeignButLive(name)
	entry.IsSensitive = !isForeign(name) || secretPattern.MatchString(name)
	if !entry.IsSensitive {
		entry.Value = &origins[0].value
		return entry
	}
	entry.ConfigType = kmsg.ConfigTypePassword
	for i := range entry.ConfigSynonyms {
		entry.ConfigSynonyms[i].Value = nil
	}
	return entry
}
