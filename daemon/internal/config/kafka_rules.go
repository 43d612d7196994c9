package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// These rules hold only for a change to what is stored. Klamm could run with what they refuse, but Kafka could not.

// WithRelease returns b as it is in a cluster whose inter.broker.protocol.version names this release.
func (b *Broker) WithRelease(release Release) *Broker {
	next := *b
	next.InterBrokerProtocol = release
	return &next
}

// has reports whether the release's topics have the setting. Kafka starts on a name that it
// does not know, so an UnknownRelease need refuse none; it only cannot alter that topic's settings.
func (r Release) has(row *setting) bool { return r == UnknownRelease || r >= row.since }

// checkTopicEntry holds an override against Klamm's rules, and then against the release's.
func (r Release) checkTopicEntry(name, value string) error {
	if err := checkTopicEntry(name, value); err != nil {
		return err
	}
	switch row := catalog.topic[name]; {
	case !r.has(row):
		return fmt.Errorf("%s came with Kafka %v, and inter.broker.protocol.version is %v; leave it out, or raise that setting on every broker", name, row.since, r)
	case name == messageFormatSetting:
		_, err := parseMessageFormat(value)
		return invalid(name, value, err)
	case (name == "remote.log.copy.disable" || name == "remote.log.delete.on.disable") && isTrue(value):
		return invalid(name, value, errors.New("expected false, as Kafka allows nothing else on ZooKeeper"))
	}
	return nil
}

// foreignNumbers is the rules for those of foreignLive that take a number.
var foreignNumbers = map[string]rule{
	"background.threads": atLeast(1), "num.io.threads": atLeast(1), "num.network.threads": atLeast(1),
}

var hostPattern = regexp.MustCompile(`^[0-9A-Za-z%._:-]+$`)

// checkBrokerEntryForKafka takes an override that has passed checkStoredEntry.
func checkBrokerEntryForKafka(name, value string) error {
	if allowed, isNumber := foreignNumbers[name]; isNumber {
		return (&setting{kind: integer, allowed: allowed}).check(name, value)
	}
	switch {
	case name == "log.cleaner.threads" || name == connectionRateSetting || isLimitOfListener(name):
		return (&setting{kind: integer, allowed: atLeast(1)}).check(name, value)
	case name == hostCountsSetting:
		counts, err := parseHostCounts(value)
		for _, host := range slices.Sorted(maps.Keys(counts)) {
			if !hostPattern.MatchString(host) {
				return invalid(name, value, fmt.Errorf("%q is neither a host's name nor an address", host))
			}
		}
		return invalid(name, value, err)
	}
	return nil
}

// checkPairsForKafka lists the pairs of settings for which Kafka would drop all of a broker's overrides, its retention among them.
// Only a pair of which the change touches one counts.
func (b *Broker) checkPairsForKafka(stored, wanted map[string]string) error {
	var faults []error
	require := func(holds bool, first, second, rule string) {
		if !holds && (stored[first] != wanted[first] || stored[second] != wanted[second]) {
			faults = append(faults, fmt.Errorf("%s=%s does not go with %s=%s: %s; change both together",
				first, b.layers.value(first), second, b.layers.value(second), rule))
		}
	}
	const dedupeBytesMin, sameAsTotal = 1 << 20, -2
	require(b.Cleaner.DedupeBufferBytes/int64(max(b.Cleaner.Threads, 1)) > dedupeBytesMin, "log.cleaner.dedupe.buffer.size", "log.cleaner.threads",
		"Kafka needs more than 1 MiB for each thread")
	require(b.ConnectionsPerAddressMax > 0 || len(b.ConnectionsPerHostMax) > 0, "max.connections.per.ip", hostCountsSetting, "nobody could connect")
	for _, unit := range []string{"ms", "bytes"} {
		localName, totalName := "log.local.retention."+unit, "log.retention."+unit
		local, total := b.wholeValue(nil, catalog.broker[localName]), b.wholeValue(nil, catalog.broker[totalName])
		require(total < 0 || local == sameAsTotal || 0 <= local && local <= total, localName, totalName, "Kafka keeps no more on local disks than in all")
	}
	return errors.Join(faults...)
}

// checkStepsForKafka keeps a number of threads within half and double of what it was. For a larger step, a running Kafka
// broker refuses this change and all later ones. Without a broker's file, what it was is unknown.
func (b *Broker) checkStepsForKafka(before *Broker) error {
	var faults []error
	for _, name := range []string{"num.replica.fetchers", "num.recovery.threads.per.data.dir"} {
		old, next := before.wholeValue(nil, catalog.broker[name]), b.wholeValue(nil, catalog.broker[name])
		if b.hasFile() && (next < old/2 || next > old*2) {
			faults = append(faults, fmt.Errorf("%s is %d, so it can become %d to %d, not %d; change it in steps", name, old, max(old/2, 1), old*2, next))
		}
	}
	return errors.Join(faults...)
}

// wholeValue is the number that holds for a topic with these good overrides. Unlike a time.Duration, it is exact however large.
func (b *Broker) wholeValue(overrides map[string]string, row *setting) int64 {
	value, set := overrides[row.topic]
	if !set {
		value = inTopicUnit(b.layers.origins(row)[0])
	}
	number, _ := parseWhole[int64](value) // It has passed its check.
	return number
}
