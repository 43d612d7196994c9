package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/daemon/client"
)

// liveBrokers sends requests to the leaders and coordinators that must answer them.
type liveBrokers struct {
	*kgo.Client
	cluster *client.Cluster
}

func reach(ctx context.Context, cluster *client.Cluster) (liveBrokers, error) {
	library, err := cluster.NewClient(ctx)
	return liveBrokers{library, cluster}, err
}

func (b liveBrokers) layoutOf(ctx context.Context, partitions []client.Partition) (*client.Layout, error) {
	topics := []string{}
	for _, partition := range partitions {
		topics = append(topics, partition.Topic)
	}
	return b.cluster.Layout(ctx, topics)
}

// askLeaders asks again for the partitions whose leader is changing. The error names each partition that is missing from the result.
func askLeaders[T any](ctx context.Context, b liveBrokers, partitions []client.Partition,
	ask func(led []client.Partition) map[client.Partition]partitionAnswer[T],
) (map[client.Partition]T, error) {
	found, failures := map[client.Partition]T{}, map[client.Partition]error{}
	err := client.Poll(ctx, func() (bool, error) {
		layout, err := b.layoutOf(ctx, partitions)
		if err != nil {
			return false, err
		}
		var led []client.Partition
		for _, partition := range partitions {
			if failures[partition] = checkLed(layout, partition); failures[partition] == nil {
				led = append(led, partition)
			}
		}
		for partition, answer := range ask(led) {
			if failures[partition] = answer.err; answer.err == nil {
				found[partition] = answer.value
			} else {
				failures[partition] = fmt.Errorf("%s: %w", partition, answer.err)
			}
		}
		partitions = slices.DeleteFunc(led, func(p client.Partition) bool { return !kerr.IsRetriable(failures[p]) })
		return len(partitions) == 0, nil
	})
	var faults *multierror.Error
	for _, partition := range sortedPartitions(failures) {
		faults = multierror.Append(faults, failures[partition])
	}
	return found, multierror.Append(faults, err).ErrorOrNil()
}

func checkLed(layout *client.Layout, partition client.Partition) error {
	placement, err := layout.Placement(partition)
	if err == nil && placement.Leader < 0 {
		return refusal(kerr.LeaderNotAvailable, "%s has no leader; start one of the brokers %v", partition, placement.Replicas)
	}
	return err
}

var errUnanswered = errors.New("the broker's answer leaves it out")

type partitionAnswer[T any] struct {
	value T
	err   error
}
