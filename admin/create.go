package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/daemon/planner"
)

// CreateOptions describe a new topic.
type CreateOptions struct {
	Partitions        int32     // 0: the cluster's default
	ReplicationFactor int16     // 0: the cluster's default
	Assignment        [][]int32 // each partition's replicas, in place of the two above
	Configs           map[string]string
	IgnoreRacks       bool // needs Partitions and ReplicationFactor
	IfNotExists       bool // an existing topic is no error
	DryRun            bool
}

// Creation is the result of CreateTopic.
type Creation struct {
	Topic   string `json:"topic"`
	Existed bool   `json:"existed"` // so nothing was done
	DryRun  bool   `json:"dry_run"`
	// Warning says, a line each, how a topic that existed differs from what was asked for, that a new one is
	// unwritable, or what could not be checked. It is no slice, since programs may compare Creations.
	Warning string `json:"warning,omitempty"`
}

// CreateTopic creates a topic and waits for its partitions to have leaders.
func CreateTopic(ctx context.Context, cluster *client.Cluster, name string, options CreateOptions) (Creation, error) {
	stated := options
	if cluster.ViaZooKeeper() && options.Assignment == nil && (options.Partitions == 0 || options.ReplicationFactor == 0) {
		if err := options.askForDefaults(ctx, cluster); err != nil {
			return Creation{}, refusal(kerr.InvalidRequest, "ZooKeeper does not know the brokers' defaults, and %v; give both the number of partitions and the replication factor", err)
		}
	}
	if options.IgnoreRacks && options.Assignment == nil {
		layout, err := cluster.Layout(ctx, []string{})
		if err != nil {
			return Creation{}, err
		}
		if options.Assignment, err = assignIgnoringRacks(layout, int(options.Partitions), int(options.ReplicationFactor)); err != nil {
			return Creation{}, err
		}
		options.Partitions, options.ReplicationFactor = 0, 0
	}
	request := &kmsg.CreateTopicsRequest{TimeoutMillis: client.TimeoutMillis(ctx), ValidateOnly: options.DryRun}
	request.Topics = append(request.Topics, options.topic(name))
	response, err := cluster.Request(ctx, request)
	if err != nil {
		return Creation{}, err
	}
	creation := Creation{Topic: name, DryRun: options.DryRun}
	for _, topic := range response.(*kmsg.CreateTopicsResponse).Topics {
		err := client.Refusal(topic.ErrorCode, topic.ErrorMessage)
		switch {
		case options.IfNotExists && errors.Is(err, kerr.TopicAlreadyExists):
			creation.Existed, creation.Warning = true, strings.Join(stated.differences(ctx, cluster, name), "\n")
		case err != nil:
			return Creation{}, err
		default:
			creation.Warning = strings.Join(options.minISRWarnings(ctx, cluster, topic), "\n")
		}
	}
	if creation.Existed || options.DryRun {
		return creation, nil
	}
	count := max(int(options.Partitions), len(options.Assignment), 1)
	return creation, cluster.AwaitLayout(ctx, []string{name}, func(layout *client.Layout) bool {
		return serves(layout, name, 0, count)
	})
}

// askForDefaults fills in what a broker would. Assuming Kafka's defaults instead would give
// one replica to a topic on a cluster that is set up for three.
func (o *CreateOptions) askForDefaults(ctx context.Context, cluster *client.Cluster) error {
	layout, err := cluster.Layout(ctx, []string{})
	if err != nil {
		return err
	}
	response, err := askAnyBroker(ctx, cluster, layout, func(broker int32) kmsg.Request {
		return configsRequest(kmsg.ConfigResourceTypeBroker, []string{"num.partitions", "default.replication.factor"}, fmt.Sprint(broker))
	})
	if err != nil {
		return err
	}
	for _, resource := range response.(*kmsg.DescribeConfigsResponse).Resources {
		o.Partitions = cmp.Or(o.Partitions, int32(numberAmong(resource.Configs, "num.partitions")))
		o.ReplicationFactor = cmp.Or(o.ReplicationFactor, int16(numberAmong(resource.Configs, "default.replication.factor")))
	}
	if o.Partitions == 0 || o.ReplicationFactor == 0 {
		return errors.New("the broker that was asked would not tell")
	}
	return nil
}

func (o CreateOptions) topic(name string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, cmp.Or(o.Partitions, -1), cmp.Or(o.ReplicationFactor, -1)
	for index, replicas := range o.Assignment {
		assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: replicas}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
	}
	for _, key := range slices.Sorted(maps.Keys(o.Configs)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(o.Configs[key])})
	}
	return topic
}

// serves reports whether the topic has at least count partitions, and each from firstNew on
// has a leader if it can have one.
func serves(layout *client.Layout, name string, firstNew, count int) bool {
	topic, err := layout.Topic(name)
	return err == nil && len(topic.Partitions) >= count && !slices.ContainsFunc(topic.Partitions[firstNew:], func(p client.Placement) bool {
		return p.Leader < 0 && slices.ContainsFunc(p.Replicas, layout.Live)
	})
}

// assignIgnoringRacks places the replicas here, because no request can ask the cluster to ignore racks.
func assignIgnoringRacks(layout *client.Layout, partitions, factor int) ([][]int32, error) {
	if partitions < 1 || factor < 1 {
		return nil, refusal(kerr.InvalidRequest, "to ignore racks, give both the number of partitions and the replication factor")
	}
	var brokers []planner.Broker
	for _, broker := range layout.Brokers {
		brokers = append(brokers, planner.Broker{ID: broker.ID, Cordoned: layout.State(broker.ID) != client.Active})
	}
	return planner.Assign(brokers, partitions, factor)
}
