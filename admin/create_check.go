package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// differences says how an existing topic departs from what the options state. What they leave open is not compared.
func (o CreateOptions) differences(ctx context.Context, cluster *client.Cluster, name string) []string {
	var found []string
	differs := func(format string, args ...any) {
		found = append(found, fmt.Sprintf("topic %s already exists, and was left with ", name)+fmt.Sprintf(format, args...))
	}
	unchecked := func(err error) []string {
		return append(found, fmt.Sprintf("topic %s already exists, and could not be compared with what was asked for: %v", name, firstFault(err)))
	}
	layout, err := Selection{Topic: name}.resolve(ctx, cluster)
	if err != nil {
		return unchecked(err)
	}
	partitions := layout.Topics[0].Partitions
	if count := max(int(o.Partitions), len(o.Assignment)); count != 0 && count != len(partitions) {
		differs("a partition count of %d, not %d", len(partitions), count)
	}
	for i, p := range partitions {
		if o.ReplicationFactor != 0 && len(p.Replicas) != int(o.ReplicationFactor) {
			differs("a replication factor of %d, not %d", len(p.Replicas), o.ReplicationFactor)
			break
		}
		if i < len(o.Assignment) && !slices.Equal(p.Replicas, o.Assignment[i]) {
			differs("partition %d on brokers %v, not %v", p.Index, p.Replicas, o.Assignment[i])
			break
		}
	}
	settings := namesOf(client.ConfigChange{Set: o.Configs})
	states, err := readSettings(ctx, cluster, client.Entity{Type: client.Topics}, []string{name}, settings)
	if err != nil {
		return unchecked(err)
	}
	for _, setting := range settings {
		current := states[name][setting].Value
		if current == nil {
			differs("%s not set", setting)
		} else if wanted := (client.Entity{Type: client.Topics, Name: name}).PreviewSetting(setting, o.Configs[setting], current); *wanted != *current {
			differs("%s=%s, not %s", setting, *current, *wanted)
		}
	}
	return found
}

// minISRWarnings checks a new topic by the cluster's answer, which a dry run gets too.
func (o CreateOptions) minISRWarnings(ctx context.Context, cluster *client.Cluster, answer kmsg.CreateTopicsResponseTopic) []string {
	factor := max(int(o.ReplicationFactor), int(answer.ReplicationFactor))
	if len(o.Assignment) > 0 {
		factor = len(o.Assignment[0])
	}
	minISR, err := o.minISR(ctx, cluster, answer)
	if err == nil && factor <= 0 {
		err = errors.New("the cluster did not tell the replication factor")
	}
	if err != nil {
		return []string{minISRUnchecked(err)}
	}
	return topicMinISRWarnings(client.Topic{Name: answer.Topic, Partitions: []client.Placement{{Replicas: make([]int32, factor)}}}, minISR)
}

func (o CreateOptions) minISR(ctx context.Context, cluster *client.Cluster, answer kmsg.CreateTopicsResponseTopic) (int, error) {
	if value, set := o.Configs[minISRSetting]; set {
		return strconv.Atoi(*client.Entity{Type: client.Topics}.PreviewSetting(minISRSetting, value, nil))
	}
	if !cluster.ViaZooKeeper() {
		for _, config := range answer.Configs {
			if config.Name == minISRSetting && config.Value != nil {
				return strconv.Atoi(*config.Value)
			}
		}
		return 0, errors.New("the cluster did not tell the topic's settings, which takes the permission DescribeConfigs on it")
	}
	defaults, err := readSettings(ctx, cluster, client.Entity{Type: client.Brokers}, []string{""}, []string{minISRSetting})
	if err != nil {
		return 0, err
	}
	if value := defaults[""][minISRSetting].Value; value != nil {
		return strconv.Atoi(*value)
	}
	return 0, errNoInheritedValue
}
