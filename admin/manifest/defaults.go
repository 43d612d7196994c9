package manifest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/admin"
	"klamm/daemon/client"
)

// The settings of a topic that decide whether records stay, and whether it can be written.
const (
	retentionTime  = "retention.ms"
	retentionBytes = "retention.bytes"
	cleanupPolicy  = "cleanup.policy"
	minISR         = "min.insync.replicas"
)

// brokerNames has what a broker calls each setting that topics inherit.
var brokerNames = map[string]string{
	retentionTime: "log.retention.ms", retentionBytes: "log.retention.bytes", cleanupPolicy: "log.cleanup.policy", minISR: minISR,
	partitionsKey: "num.partitions", factorKey: "default.replication.factor",
}

// brokersWaitMax bounds a question whose answer may stay unknown.
const brokersWaitMax = 10 * time.Second

// brokerDefaults is what topics inherit, by their own names for it. A value is missing if no broker tells it, or if they disagree.
type brokerDefaults struct {
	now  map[string]string
	base map[string]string // without the cluster's defaults
}

func (c *comparison) readDefaults(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, brokersWaitMax)
	defer cancel()
	for _, broker := range c.layout.BrokerIDs() {
		described, err := admin.DescribeConfigs(ctx, c.cluster, admin.ConfigSelection{Type: client.Brokers, Name: strconv.Itoa(int(broker)), Inherited: true})
		if err != nil || len(described.Entities) == 0 {
			c.defaults = brokerDefaults{} // This one may be the exception.
			return
		}
		configs := described.Entities[0].Configs
		c.defaults.now = agreed(c.defaults.now, inheritedFrom(configs, ""))
		c.defaults.base = agreed(c.defaults.base, inheritedFrom(configs, kmsg.ConfigSourceDynamicDefaultBrokerConfig.String()))
	}
}

func agreed(others, own map[string]string) map[string]string {
	maps.DeleteFunc(own, func(name, value string) bool { return others != nil && others[name] != value })
	return own
}

// inheritedFrom reads a broker's settings as if one source were not there.
func inheritedFrom(configs []admin.Config, ignored string) map[string]string {
	valueOf := func(name string) string {
		if at := slices.IndexFunc(configs, func(config admin.Config) bool { return config.Name == name }); at >= 0 {
			for _, origin := range append(slices.Clone(configs[at].Synonyms), configs[at]) {
				if origin.Name == name && origin.Value != nil && origin.Source != ignored {
					return *origin.Value
				}
			}
		}
		return ""
	}
	values := map[string]string{}
	for name, brokerName := range brokerNames {
		values[name] = valueOf(brokerName)
	}
	for _, coarser := range []unit{{"log.retention.minutes", 60_000}, {"log.retention.hours", 3_600_000}} {
		if number, err := strconv.ParseInt(valueOf(coarser.name), 10, 32); err == nil && values[retentionTime] == "" {
			values[retentionTime] = strconv.FormatInt(max(number*coarser.size, -1), 10)
		}
	}
	return values
}

// defaultChange finds the change to the cluster's default for a topic's setting, or nil.
func (c *comparison) defaultChange(setting string) *change {
	for _, change := range c.changes {
		if change.Kind != string(kindSetting) { // They come first.
			break
		} else if change.Name == brokerNames[setting] {
			return change
		}
	}
	return nil
}

// before is the value that holds for a topic now, or "" if that is not known.
func (c *comparison) before(have *object, setting string) string {
	return cmp.Or(have.values[setting], c.defaults.now[setting])
}

// after is the value that will hold for a topic with these overrides, or "" if that is not known.
func (c *comparison) after(values map[string]string, setting string) string {
	if value, overridden := values[setting]; overridden {
		return value
	} else if change := c.defaultChange(setting); change != nil {
		return cmp.Or(change.After[valueKey], c.defaults.base[setting])
	}
	return c.defaults.now[setting]
}
