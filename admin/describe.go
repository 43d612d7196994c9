package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// DescribeOptions narrow a description. With any of the partition filters set, it holds only
// the partitions that pass one of them, and only topics that have such partitions.
type DescribeOptions struct {
	UnderReplicated bool // fewer replicas in sync than the replication factor
	Unavailable     bool // no live leader
	UnderMinISR     bool // no leader, or fewer replicas in sync than min.insync.replicas
	AtMinISR        bool // exactly min.insync.replicas in sync

	WithOverrides bool // only topics that override a setting
}

// Description is the result of DescribeTopics.
type Description struct {
	Topics []TopicDescription `json:"topics"`
	// MovesError says why moves are not shown, if the controller could not be asked. That
	// does not fail the description, which is needed most when the cluster is in trouble.
	MovesError string `json:"moves_error,omitempty"`
}

// TopicDescription is a topic's settings and partitions.
type TopicDescription struct {
	Name              string `json:"name"`
	ID                string `json:"id"`
	Internal          bool   `json:"internal"`
	PartitionCount    int    `json:"partition_count"`
	ReplicationFactor int    `json:"replication_factor"`
	// Configs are the topic's own overrides.
	Configs map[string]string `json:"configs"`
	// InheritedConfigs are the settings for which brokers replace Kafka's default.
	InheritedConfigs map[string]string      `json:"inherited_configs"`
	Partitions       []PartitionDescription `json:"partitions"`
}

// PartitionDescription is where a partition is, and where it is going.
type PartitionDescription struct {
	client.Placement
	Move *client.Move `json:"move,omitempty"`
}

// replicationFactor leaves out the replicas that a move is still filling.
func (p PartitionDescription) replicationFactor() int {
	if p.Move != nil {
		return len(p.Move.Origin())
	}
	return len(p.Replicas)
}

// DescribeTopics describes the selected topics in order.
func DescribeTopics(ctx context.Context, cluster *client.Cluster, selection Selection, options DescribeOptions) (Description, error) {
	layout, err := selection.resolve(ctx, cluster)
	if err != nil {
		return Description{}, err
	}
	configs, err := topicConfigs(ctx, cluster, layout, options.UnderMinISR || options.AtMinISR)
	if err != nil {
		return Description{}, err
	}
	moves, err := currentMoves(ctx, cluster, layout)
	description := describe(layout, configs, moves, options)
	if err != nil {
		description.MovesError = err.Error()
	}
	return description, nil
}

type configsByTopic map[string][]kmsg.DescribeConfigsResponseResourceConfig

func describe(layout *client.Layout, configs configsByTopic, moves map[client.Partition]client.Move, options DescribeOptions) Description {
	description := Description{Topics: []TopicDescription{}}
	filtered := options.UnderReplicated || options.Unavailable || options.UnderMinISR || options.AtMinISR
	for _, topic := range layout.Topics {
		described := TopicDescription{
			Name: topic.Name, ID: topic.ID, Internal: topic.Internal, PartitionCount: len(topic.Partitions),
			Configs: map[string]string{}, InheritedConfigs: map[string]string{}, Partitions: []PartitionDescription{},
		}
		described.configure(configs[topic.Name])
		minISR := minISRAmong(configs[topic.Name])
		for i, placement := range topic.Partitions {
			p := PartitionDescription{Placement: placement}
			// The two were read at different moments, and may disagree.
			if move, moving := moves[client.Partition{Topic: topic.Name, Index: p.Index}]; moving && slices.Equal(move.Replicas, p.Replicas) {
				p.Move = &move
			}
			if i == 0 {
				described.ReplicationFactor = p.replicationFactor()
			}
			if !filtered || options.passes(p, layout.Live(p.Leader), minISR) {
				described.Partitions = append(described.Partitions, p)
			}
		}
		if (!filtered || len(described.Partitions) > 0) && (!options.WithOverrides || len(described.Configs) > 0) {
			description.Topics = append(description.Topics, described)
		}
	}
	return description
}

func (o DescribeOptions) passes(p PartitionDescription, led bool, minISR int) bool {
	return o.UnderReplicated && len(p.ISR) < p.replicationFactor() ||
		o.Unavailable && !led ||
		o.UnderMinISR && (!led || len(p.ISR) < minISR) ||
		o.AtMinISR && len(p.ISR) == minISR
}

func (t *TopicDescription) configure(configs []kmsg.DescribeConfigsResponseResourceConfig) {
	for _, config := range configs {
		if config.Value != nil && config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			t.Configs[config.Name] = *config.Value
		} else if config.Value != nil && config.Source != kmsg.ConfigSourceDefaultConfig {
			t.InheritedConfigs[config.Name] = *config.Value
		}
	}
}

func minISRAmong(configs []kmsg.DescribeConfigsResponseResourceConfig) int {
	return max(1, numberAmong(configs, minISRSetting))
}

// topicConfigs reads the topics' settings. ZooKeeper does not know what is in the brokers'
// files, so a caller that needs the effective values has a broker asked.
func topicConfigs(ctx context.Context, cluster *client.Cluster, layout *client.Layout, effective bool) (configsByTopic, error) {
	configs := configsByTopic{}
	if len(layout.Topics) == 0 {
		return configs, nil
	}
	request := configsRequest(kmsg.ConfigResourceTypeTopic, nil, topicNames(layout)...)
	response, err := askAboutTopics(ctx, cluster, layout, request, effective && len(layout.Brokers) > 0)
	if err != nil {
		return nil, err
	}
	for _, resource := range response.(*kmsg.DescribeConfigsResponse).Resources {
		// An unknown topic was deleted a moment ago.
		if err := client.Refusal(resource.ErrorCode, resource.ErrorMessage); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("settings of topic %s: %w", resource.ResourceName, err)
		}
		configs[resource.ResourceName] = resource.Configs
	}
	return configs, nil
}

const controllerWaitMax = 3 * time.Second

// currentMoves troubles the controller only if some replica is out of sync, because a move
// ends as soon as none is.
func currentMoves(ctx context.Context, cluster *client.Cluster, layout *client.Layout) (map[client.Partition]client.Move, error) {
	lagging := func(topic client.Topic) bool {
		return slices.ContainsFunc(topic.Partitions, func(p client.Placement) bool { return len(p.ISR) < len(p.Replicas) })
	}
	if !slices.ContainsFunc(layout.Topics, lagging) {
		return nil, nil
	}
	if !cluster.ViaZooKeeper() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, controllerWaitMax)
		defer cancel()
	}
	return cluster.Moves(ctx)
}

// TopicList is the result of ListTopics.
type TopicList struct {
	Topics []string `json:"topics"`
}

// ListTopics names the selected topics in order. Selecting none is no error.
func ListTopics(ctx context.Context, cluster *client.Cluster, selection Selection) (TopicList, error) {
	selection.IfExists = true
	layout, err := selection.resolve(ctx, cluster)
	if err != nil {
		return TopicList{}, err
	}
	return TopicList{Topics: topicNames(layout)}, nil
}
