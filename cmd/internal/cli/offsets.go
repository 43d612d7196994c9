package cli

import (
	"cmp"
	"context"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func getOffsetsCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var topics admin.Selection
	var partitions, rules, moment, brokerList string
	command := &cobra.Command{
		Use:     "kafka-get-offsets",
		Aliases: []string{"offsets"},
		Short:   "Show where partitions start or end, or the offset at a time",
		Example: `  klamm offsets --topic orders
  klamm offsets --topic-partitions 'orders:0-3,audit.*' --time earliest`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command, "partitions")
			t.check(u)
			t.useBrokerList(u, brokerList)
			u.exclusive("topic-partitions", "topic", "partitions")
			ranges := parseRanges(u, topics, partitions, rules)
			at := parseMoment(u, moment)
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				offsets, err := admin.GetOffsets(ctx, cluster, ranges, at)
				if offsets.Partitions == nil {
					return err
				}
				return both(err, a.print(render.Offsets(offsets)))
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&topics.Topic, "topic", "", "a topic's `name`, or a regular expression (default: all)")
	flags.StringVar(&partitions, "partitions", "", "only these `partitions`, as 0,1")
	flags.StringVar(&rules, "topic-partitions", "", "topics and their partitions, as `a,b:0,c:1-4`; a range leaves out its end")
	flags.StringVar(&moment, "time", "latest", "earliest, latest, max-timestamp, or `milliseconds` since 1970")
	flags.BoolVar(&topics.ExcludeInternal, "exclude-internal-topics", false, "leave out the brokers' own topics")
	t.addFlags(command)
	flags.StringVar(&brokerList, "broker-list", "", "")
	flags.Int("offsets", 1, "") // Kafka 2.8 ignores these two as well
	flags.Int("max-wait-ms", 0, "")
	hide(flags, "broker-list", "offsets", "max-wait-ms")
	return command
}

// useBrokerList honours the old name of --bootstrap-server.
func (t *target) useBrokerList(u *usage, brokerList string) {
	u.exclusive("broker-list", "zookeeper")
	t.bootstrapServers = cmp.Or(t.bootstrapServers, brokerList)
}

// partitionRule is TOPIC, TOPIC:N or TOPIC:FIRST-END, where each part may be empty.
var partitionRule = regexp.MustCompile(`^([^:]*)(?::(\d{0,9})(-\d{0,9})?)?$`)

func parseRanges(u *usage, topics admin.Selection, partitions, rules string) []admin.PartitionRange {
	var ranges []admin.PartitionRange
	if partitions != "" {
		for _, index := range u.indexes("partitions", partitions) {
			ranges = append(ranges, admin.PartitionRange{Topics: topics, First: index, Last: index})
		}
		return ranges
	}
	if rules == "" {
		return []admin.PartitionRange{{Topics: topics, Last: math.MaxInt32}}
	}
	for _, rule := range split(rules, ",") {
		parts := partitionRule.FindStringSubmatch(rule)
		if parts == nil {
			u.fault("--topic-partitions: %q is not TOPIC, TOPIC:PARTITION or TOPIC:FIRST-END", rule)
			continue
		}
		topics.Topic = parts[1]
		picked := admin.PartitionRange{Topics: topics, Last: math.MaxInt32}
		if first, err := strconv.ParseInt(parts[2], 10, 32); err == nil {
			if picked.First = int32(first); parts[3] == "" {
				picked.Last = picked.First
			}
		}
		if end, err := strconv.ParseInt(strings.TrimPrefix(parts[3], "-"), 10, 32); err == nil {
			picked.Last = int32(end) - 1
		}
		ranges = append(ranges, picked)
	}
	return ranges
}

func parseMoment(u *usage, text string) admin.Moment {
	switch text {
	case "latest":
		return admin.Latest
	case "earliest", "earliest-local", "-4": // with no tiered storage, all of a log is local
		return admin.Earliest
	case "max-timestamp":
		return admin.MaxTimestamp
	}
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil || admin.Moment(millis) < admin.MaxTimestamp {
		u.fault("--time must be earliest (-2), latest (-1), max-timestamp (-3) or milliseconds since 1970, not %q", text)
	}
	return admin.Moment(millis)
}
