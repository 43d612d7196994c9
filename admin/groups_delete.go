package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
)

// GroupDeletion is the result of DeleteGroups.
type GroupDeletion struct {
	Groups []string `json:"groups"`
	DryRun bool     `json:"dry_run"`
}

// DeleteGroups deletes groups and their offsets. If one is missing or has members, none is deleted.
func DeleteGroups(ctx context.Context, cluster *client.Cluster, selection GroupSelection, options DeleteOptions) (GroupDeletion, error) {
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return GroupDeletion{}, err
	}
	defer brokers.Close()
	groups, err := brokers.describeGroups(ctx, selection)
	faults := multierror.Append(err)
	names := []string{}
	for _, group := range groups {
		if group.State != groupDead {
			names, faults = append(names, group.Name), multierror.Append(faults, group.checkIdle("It can only be deleted"))
		} else if !selection.All {
			faults = multierror.Append(faults, noSuchGroup(group.Name))
		}
	}
	if err := faults.ErrorOrNil(); err != nil {
		return GroupDeletion{}, err
	}
	if !options.DryRun {
		answers, err := kadm.NewClient(brokers.Client).DeleteGroups(ctx, names...)
		names = slices.DeleteFunc(names, func(name string) bool {
			answer, answered := answers[name]
			if !answered {
				answer.Err = cmp.Or(firstCause(err), errUnanswered)
			}
			if answer.Err != nil {
				faults = multierror.Append(faults, groupFault(name, answer.Err))
			}
			return answer.Err != nil
		})
	}
	return GroupDeletion{Groups: names, DryRun: options.DryRun}, faults.ErrorOrNil()
}

// TopicPartitions picks partitions of topics: all of them if Indexes is empty.
type TopicPartitions struct {
	Topic   string // a name first, as in Selection
	Indexes []int32
}

func resolvePartitions(ctx context.Context, cluster *client.Cluster, picks []TopicPartitions) ([]client.Partition, error) {
	var partitions []client.Partition
	var faults *multierror.Error
	for _, picked := range picks {
		layout, err := Selection{Topic: picked.Topic}.resolveToChange(ctx, cluster)
		if err != nil {
			faults = multierror.Append(faults, err)
			continue
		}
		for _, topic := range layout.Topics {
			if len(picked.Indexes) == 0 {
				partitions = append(partitions, partitionsOf(topic)...)
			}
			for _, index := range picked.Indexes {
				partition := client.Partition{Topic: topic.Name, Index: index}
				_, err := layout.Placement(partition)
				partitions, faults = append(partitions, partition), multierror.Append(faults, err)
			}
		}
	}
	slices.SortFunc(partitions, client.Partition.Compare)
	return slices.Compact(partitions), faults.ErrorOrNil()
}

// OffsetDeletion is the result of DeleteOffsets.
type OffsetDeletion struct {
	Group      string             `json:"group"`
	Partitions []client.Partition `json:"partitions"`
	DryRun     bool               `json:"dry_run"`
}

// DeleteOffsets makes a group forget its offsets in some partitions. If the group is subscribed
// to one of their topics, none is deleted.
func DeleteOffsets(ctx context.Context, cluster *client.Cluster, group string, topics []TopicPartitions, options DeleteOptions) (OffsetDeletion, error) {
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return OffsetDeletion{}, err
	}
	defer brokers.Close()
	partitions, err := resolvePartitions(ctx, cluster, topics)
	var set kadm.TopicsSet
	for _, partition := range partitions {
		set.Add(partition.Topic, partition.Index)
	}
	if err := multierror.Append(err, brokers.checkUnsubscribed(ctx, group, set)).ErrorOrNil(); err != nil {
		return OffsetDeletion{}, err
	}
	var faults *multierror.Error
	if !options.DryRun {
		answers, err := kadm.NewClient(brokers.Client).DeleteOffsets(ctx, group, set)
		if err != nil {
			return OffsetDeletion{}, groupFault(group, err)
		}
		partitions = slices.DeleteFunc(partitions, func(partition client.Partition) bool {
			err, answered := answers[partition.Topic][partition.Index]
			if !answered {
				err = errUnanswered
			}
			if err != nil {
				faults = multierror.Append(faults, fmt.Errorf("%s: %w", partition, err))
			}
			return err != nil
		})
	}
	return OffsetDeletion{Group: group, Partitions: partitions, DryRun: options.DryRun}, faults.ErrorOrNil()
}

func (b liveBrokers) checkUnsubscribed(ctx context.Context, name string, set kadm.TopicsSet) error {
	described, err := b.askCoordinators(ctx, name)
	group := described[name]
	if group.State == groupDead {
		return noSuchGroup(name)
	}
	if err != nil {
		return groupFault(name, err)
	}
	var faults *multierror.Error
	for _, topic := range group.JoinTopics() {
		if _, picked := set[topic]; picked {
			faults = multierror.Append(faults, refusal(kerr.GroupSubscribedToTopic, "Group '%s' is subscribed to topic %s. Stop those consumers first.", name, topic))
		}
	}
	return faults.ErrorOrNil()
}
