package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Klamm reads overrides more leniently than Kafka, which does not start on a topic's override that it cannot parse,
// and drops all of a broker's overrides for one. So they are stored in a form that means the same to both.

// NormaliseTopic returns a topic's overrides as they are to be stored. Those that Klamm cannot read stay as they are.
func (b *Broker) NormaliseTopic(overrides map[string]string) map[string]string {
	return b.InterBrokerProtocol.normaliseAll(catalog.topic, overrides, checkTopicEntry)
}

// NormaliseBroker is NormaliseTopic for the overrides of a broker, or of all brokers.
func (b *Broker) NormaliseBroker(overrides map[string]string) map[string]string {
	return b.InterBrokerProtocol.normaliseAll(catalog.broker, overrides, checkStoredEntry)
}

// Normalise gives the same result for a value of a topic or broker as for what any cluster stores in its place.
func Normalise(name, value string) string {
	oldest := Broker{InterBrokerProtocol: Kafka28}
	return oldest.NormaliseBroker(oldest.NormaliseTopic(map[string]string{name: value}))[name]
}

func (r Release) normaliseAll(rows map[string]*setting, overrides map[string]string, check func(name, value string) error) map[string]string {
	normalised := maps.Clone(overrides)
	good, _ := sift(overrides, check) // The faults are for whoever checks a change, or applies it, to report.
	for name, value := range good {
		normalised[name] = r.normalise(rows[name], name, value)
	}
	return normalised
}

// normalise takes a value that is trimmed and has passed its check. The row is nil for a setting that only Kafka acts on.
func (r Release) normalise(row *setting, name, value string) string {
	switch {
	case name == messageFormatSetting:
		if release, err := parseMessageFormat(value); err != nil || release > max(r, Kafka28) {
			return r.messageFormat()
		}
	case name == "log.retention.ms" && strings.HasPrefix(value, "-"):
		return "-1" // Kafka hands it on to topics, which take no other negative number.
	case name == hostCountsSetting:
		return normaliseHostCounts(value)
	case name == "metric.reporters", row != nil && row.kind == list:
		return strings.Join(SplitList(value), ",")
	case row != nil && row.kind == boolean:
		return strconv.FormatBool(isTrue(value))
	case row != nil && row.kind == double && strings.ContainsAny(value, "_xX"): // Go's own notations
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			return strconv.FormatFloat(number, 'g', -1, 64)
		}
	}
	return value
}

// TopicsToNormalise lists the topics whose stored overrides NormaliseTopic would change.
func (l *Live) TopicsToNormalise() []string {
	l.writing.Lock()
	defer l.writing.Unlock()
	return slices.Sorted(maps.Keys(l.toNormalise))
}
