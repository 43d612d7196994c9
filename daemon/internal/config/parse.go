package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mitchellh/go-homedir"

	"klamm/daemon/internal/meta"
)

// Parse reads a broker's properties. Its error lists every fault, one a line.
// It does not insist on zookeeper.connect, which only a real start needs.
func Parse(properties map[string]string) (*Broker, error) {
	b, err := parse(properties)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Defaults is the settings of a broker whose file is empty.
func Defaults() *Broker {
	// A test holds the defaults against their own rules.
	b, _ := parse(nil)
	return b
}

func parse(properties map[string]string) (*Broker, error) {
	b := new(Broker)
	properties, unresolved := ResolveReferences(properties, func(name string) bool {
		return catalog.broker[name] != nil || isSecurity(name)
	})
	good, err := sift(properties, func(name, value string) error {
		row := catalog.broker[name]
		if row == nil {
			return checkSafeguard(name, value)
		}
		return row.check(name, value)
	})
	b.layers[fileLayer] = good
	faults := []error{unresolved, err}
	b.Descriptors, err = readDescriptors()
	faults = append(faults, err)
	for _, section := range table(b) {
		for _, row := range section.rows {
			faults = append(faults, b.layers.fill(&row))
		}
	}
	b.TopicDefaults.resolveTimestampLimits()
	b.ZooKeeperConnectTimeout = cmp.Or(b.ZooKeeperConnectTimeout, b.ZooKeeperSessionTimeout)
	return b, errors.Join(append(faults, b.resolveListeners(), b.resolveQuotas(), b.checkID(), b.checkLimits(), b.checkCordonedDirs())...)
}

func (b *Broker) checkID() error {
	file := b.layers[fileLayer]
	switch {
	case file["broker.id"] != "" && file["node.id"] != "" && file["broker.id"] != file["node.id"]:
		return fmt.Errorf("broker.id is %s but node.id is %s; remove one of them", file["broker.id"], file["node.id"])
	case b.GenerateID && int32(b.ID) > b.ReservedIDMax:
		return fmt.Errorf("broker.id %d is above reserved.broker.max.id (%d), among the generated ids; raise that setting, or set broker.id.generation.enable=false", b.ID, b.ReservedIDMax)
	case !b.GenerateID && b.ID == meta.NoBroker:
		return errors.New("broker.id is not set and broker.id.generation.enable is false; give the broker an id")
	}
	return nil
}

// checkLimits finds the settings that are fine alone but contradict each other.
func (b *Broker) checkLimits() error {
	var faults []error
	require := func(ordered bool, lesser, greater string) {
		if !ordered {
			faults = append(faults, fmt.Errorf("%s (%s) is above %s (%s); lower the one or raise the other",
				lesser, b.layers.value(lesser), greater, b.layers.value(greater)))
		}
	}
	require(b.ReplicaFetchWaitMax <= b.ReplicaSocketTimeout, "replica.fetch.wait.max.ms", "replica.socket.timeout.ms")
	require(b.ReplicaFetchWaitMax <= b.ReplicaLagTimeMax, "replica.fetch.wait.max.ms", "replica.lag.time.max.ms")
	require(b.QueuedRequestBytesMax <= 0 || int64(b.RequestBytesMax) <= b.QueuedRequestBytesMax, "socket.request.max.bytes", "queued.max.request.bytes")
	require(b.Groups.SessionTimeoutMin <= b.Groups.SessionTimeoutMax, "group.min.session.timeout.ms", "group.max.session.timeout.ms")
	require(b.TopicDefaults.CompactionLagMin <= b.TopicDefaults.CompactionLagMax, "log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms")
	return errors.Join(faults...)
}

func parseDirectories(value string) ([]string, error) {
	var directories []string
	for _, item := range SplitList(value) {
		// Either would pass for a path, and the broker would start empty in a new directory.
		if strings.Trim(item, `"'“”‘’`) != item || strings.Contains(item, " #") || strings.Contains(item, "\t#") {
			return nil, errors.New("expected paths with no quotes around them; a comment needs a line of its own")
		}
		path, err := homedir.Expand(item)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", item, err)
		}
		if slices.Contains(directories, path) {
			return nil, fmt.Errorf("%s is listed twice", path)
		}
		directories = append(directories, path)
	}
	if len(directories) == 0 {
		return nil, errors.New("expected at least one directory")
	}
	return directories, nil
}

func parseCordonedDirectories(value string) ([]string, error) {
	switch items := SplitList(value); {
	case len(items) == 0:
		return nil, nil
	case slices.Contains(items, "*"):
		return nil, errors.New("to cordon all directories, run klamm brokers cordon")
	}
	return parseDirectories(value)
}

// checkCordonedDirs has nothing to go by outside a broker.
func (b *Broker) checkCordonedDirs() error {
	if !b.hasFile() || len(b.CordonedLogDirs) == 0 {
		return nil
	}
	for _, path := range b.CordonedLogDirs {
		if !slices.Contains(b.LogDirs, path) {
			return fmt.Errorf("cordoned.log.dirs names %s, which is not among this broker's log.dirs: %s", path, strings.Join(b.LogDirs, ","))
		}
	}
	if len(b.CordonedLogDirs) == len(b.LogDirs) {
		return errors.New("cordoned.log.dirs names all of log.dirs; to keep new replicas off the broker, run klamm brokers cordon")
	}
	return nil
}

// Unused lists the Kafka settings in the broker's file that have no effect here.
func (b *Broker) Unused() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.layers[fileLayer])), func(name string) bool { return !b.isUnused(name) })
}

// isUnused takes the name of a setting in the file.
func (b *Broker) isUnused(name string) bool {
	if row := catalog.broker[name]; row != nil {
		return row.inert || row.change == liveOnly || b.ignoresHostOrPort(name)
	}
	return isForeign(name) && !b.heedsSecurity(name) && !b.heedsQuota(name) && !strings.HasPrefix(name, providersSetting)
}

// Unknown lists the names in the broker's file that Kafka does not know either.
func (b *Broker) Unknown() []Unknown {
	var unknown []Unknown
	for _, name := range slices.Sorted(maps.Keys(b.layers[fileLayer])) {
		if catalog.broker[name] == nil && !isForeign(name) {
			unknown = append(unknown, unknownToBrokers(name))
		}
	}
	return unknown
}

const hostCountsSetting = "max.connections.per.ip.overrides"

// parseHostCounts reads max.connections.per.ip.overrides. The last colon of an item divides it, as an IPv6 address has more.
func parseHostCounts(value string) (map[string]int, error) {
	var counts map[string]int
	for _, item := range SplitList(value) {
		colon := strings.LastIndex(item, ":")
		count, err := strconv.ParseUint(strings.TrimSpace(item[colon+1:]), 10, 31)
		if colon < 1 || err != nil {
			return nil, fmt.Errorf("expected HOST:COUNT, not %q", item)
		}
		if counts == nil {
			counts = map[string]int{}
		}
		counts[strings.Trim(item[:colon], "[] ")] = int(count)
	}
	return counts, nil
}

// normaliseHostCounts drops the spaces, empty items and brackets that parseHostCounts puts up with.
func normaliseHostCounts(value string) string {
	return strings.Join(strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(strings.Join(SplitList(value), ","))), "")
}
