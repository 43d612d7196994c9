package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
)

// DeletedTopics is a list of topics that were deleted and are still kept.
type DeletedTopics struct {
	Topics []client.DeletedTopic `json:"topics"`
	DryRun bool                  `json:"dry_run,omitempty"`
	// OpenTransactions are the partitions that UndeleteTopics brought back with a transaction that will never end by itself.
	OpenTransactions []client.Partition `json:"open_transactions,omitempty"`
}

// ListDeletedTopics lists the selected ones by name, the last deleted first.
func ListDeletedTopics(ctx context.Context, cluster *client.Cluster, selection Selection) (DeletedTopics, error) {
	matches, err := selection.trimmed().matcher()
	if err != nil {
		return DeletedTopics{}, err
	}
	all, err := cluster.DeletedTopics(ctx)
	if errors.Is(err, client.ErrNotEnforced) {
		return DeletedTopics{}, fmt.Errorf("only Klamm's controller keeps deleted topics: %w", err)
	} else if err != nil {
		return DeletedTopics{}, err
	}
	picked := slices.DeleteFunc(all, func(topic client.DeletedTopic) bool { return !matches(client.Topic{Name: topic.Name, ID: topic.ID}) })
	return DeletedTopics{Topics: append([]client.DeletedTopic{}, picked...)}, nil
}

// UndeleteTopics brings back deleted topics with their records, settings and group offsets. Of several with one name it
// takes the last deleted. If one fails, the result has those that are back.
func UndeleteTopics(ctx context.Context, cluster *client.Cluster, selection Selection, dryRun bool) (DeletedTopics, error) {
	if selection.Topic == "" && selection.ID == "" {
		return DeletedTopics{}, refusal(kerr.InvalidRequest, "no topic is selected; give a name, a pattern or an id")
	}
	found, err := ListDeletedTopics(ctx, cluster, selection)
	if err != nil {
		return DeletedTopics{}, err
	}
	wanted := slices.CompactFunc(found.Topics, func(a, b client.DeletedTopic) bool { return a.Name == b.Name })
	if len(wanted) == 0 {
		return DeletedTopics{}, refusal(kerr.UnknownTopicOrPartition, "no deleted topic that is still kept matches %q; kafka-topics --list --deleted shows those that are",
			cmp.Or(selection.ID, selection.Topic))
	}
	if err := checkCanReturn(ctx, cluster, wanted); err != nil || dryRun {
		return DeletedTopics{Topics: slices.DeleteFunc(wanted, func(client.DeletedTopic) bool { return err != nil }), DryRun: dryRun}, err
	}
	result := DeletedTopics{Topics: []client.DeletedTopic{}}
	for _, topic := range wanted {
		open, err := cluster.Undelete(ctx, topic.ID)
		if err != nil {
			return result, fmt.Errorf("topic %s: %w", topic.Name, err)
		}
		result.Topics = append(result.Topics, topic)
		for _, index := range open {
			result.OpenTransactions = append(result.OpenTransactions, client.Partition{Topic: topic.Name, Index: index})
		}
		if err := cluster.AwaitLayout(ctx, []string{topic.Name}, func(layout *client.Layout) bool { return serves(layout, topic.Name, 0, topic.Partitions) }); err != nil {
			return result, err
		}
	}
	return result, nil
}

func checkCanReturn(ctx context.Context, cluster *client.Cluster, topics []client.DeletedTopic) error {
	var names []string
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	layout, err := cluster.Layout(ctx, names)
	if err != nil {
		return err
	}
	var faults *multierror.Error
	for _, topic := range topics {
		if successor, absent := layout.Topic(topic.Name); absent == nil && successor.ID != topic.ID {
			faults = multierror.Append(faults, refusal(kerr.TopicAlreadyExists,
				"topic %s has been created anew; delete that one, and then undelete with --topic-id %s", topic.Name, topic.ID))
		} else if topic.Obstacle != "" {
			faults = multierror.Append(faults, refusal(kerr.ReplicaNotAvailable, "topic %s cannot return: %s", topic.Name, topic.Obstacle))
		}
	}
	return faults.ErrorOrNil()
}

// PurgeTopics ends the keeping of the selected deleted topics, which frees their room.
// Under Apache Kafka's controller there are none.
func PurgeTopics(ctx context.Context, cluster *client.Cluster, selection Selection, dryRun bool) (DeletedTopics, error) {
	if selection.Topic == "" && selection.ID == "" {
		return DeletedTopics{}, refusal(kerr.InvalidRequest, "no topic is selected; give a name, a pattern or an id")
	}
	found, err := ListDeletedTopics(ctx, cluster, selection)
	if errors.Is(err, client.ErrNotEnforced) {
		return DeletedTopics{Topics: []client.DeletedTopic{}, DryRun: dryRun}, nil
	}
	if found.DryRun = dryRun; err != nil || dryRun {
		return found, err
	}
	for i, topic := range found.Topics {
		if err := cluster.Purge(ctx, topic.ID); err != nil {
			return DeletedTopics{Topics: found.Topics[:i]}, fmt.Errorf("purge topic %s: %w", topic.Name, err)
		}
	}
	return found, nil
}
