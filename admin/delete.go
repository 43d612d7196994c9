package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// DeleteOptions are the options of DeleteTopics.
type DeleteOptions struct {
	DryRun bool
}

// Deletion is the result of DeleteTopics.
type Deletion struct {
	Topics []string `json:"topics"`
	// Unfinished are those of Topics that have a replica on a broker that is down. They were
	// not waited for, because the cluster may keep their names until it returns.
	Unfinished []string `json:"unfinished"`
	DryRun     bool     `json:"dry_run"`
}

// DeleteTopics deletes the selected topics and their data. If the cluster refuses some, the
// result names the others.
func DeleteTopics(ctx context.Context, cluster *client.Cluster, selection Selection, options DeleteOptions) (Deletion, error) {
	layout, err := selection.resolveToChange(ctx, cluster)
	if err != nil {
		return Deletion{}, err
	}
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.TimeoutMillis = topicNames(layout), client.TimeoutMillis(ctx)
	for _, topic := range layout.Topics {
		if topic.Internal && cluster.ViaZooKeeper() {
			return Deletion{}, refusal(kerr.InvalidRequest, "Topic %s is internal, and is not deleted through ZooKeeper. If you mean it, go through a broker.", topic.Name)
		}
		named := kmsg.NewDeleteTopicsRequestTopic()
		named.Topic = &topic.Name
		request.Topics = append(request.Topics, named)
	}
	deletion := Deletion{Topics: topicNames(layout), Unfinished: []string{}, DryRun: options.DryRun}
	if options.DryRun || len(deletion.Topics) == 0 {
		return deletion, nil
	}
	response, err := cluster.Request(ctx, request)
	if err != nil {
		return Deletion{}, err
	}
	var faults *multierror.Error
	for _, topic := range response.(*kmsg.DeleteTopicsResponse).Topics {
		err := client.Refusal(topic.ErrorCode, topic.ErrorMessage)
		if err != nil && topic.ErrorCode != kerr.UnknownTopicOrPartition.Code && topic.Topic != nil {
			faults = multierror.Append(faults, fmt.Errorf("topic %s: %w", *topic.Topic, err))
			deletion.Topics = slices.DeleteFunc(deletion.Topics, func(name string) bool { return name == *topic.Topic })
		}
	}
	if faults != nil {
		return deletion, faults
	}
	layout.Topics = slices.DeleteFunc(layout.Topics, func(topic client.Topic) bool {
		stalls := !allReplicasLive(layout, topic)
		if stalls {
			deletion.Unfinished = append(deletion.Unfinished, topic.Name)
		}
		return stalls
	})
	if err := awaitDeletion(ctx, cluster, layout); err != nil {
		return deletion, fmt.Errorf("%w (is delete.topic.enable false, or has a broker just died?)", err)
	}
	return deletion, nil
}

func allReplicasLive(layout *client.Layout, topic client.Topic) bool {
	return !slices.ContainsFunc(topic.Partitions, func(p client.Placement) bool {
		return slices.ContainsFunc(p.Replicas, func(id int32) bool { return !layout.Live(id) })
	})
}

func awaitDeletion(ctx context.Context, cluster *client.Cluster, deleted *client.Layout) error {
	if len(deleted.Topics) == 0 {
		return nil
	}
	err := cluster.AwaitLayout(ctx, topicNames(deleted), func(seen *client.Layout) bool {
		return !slices.ContainsFunc(deleted.Topics, func(before client.Topic) bool {
			now, err := seen.Topic(before.Name)
			return err == nil && now.ID == before.ID // a client may have created it anew
		})
	})
	if err != nil || cluster.ViaZooKeeper() {
		return err
	}
	return awaitFreeNames(ctx, cluster, topicNames(deleted))
}

// awaitFreeNames waits until the topics could be created again. Brokers stop showing a topic
// when its deletion begins, but the name is taken until it ends.
func awaitFreeNames(ctx context.Context, cluster *client.Cluster, names []string) error {
	trial := kmsg.NewPtrCreateTopicsRequest()
	trial.ValidateOnly = true
	for _, name := range names {
		trial.Topics = append(trial.Topics, CreateOptions{Partitions: 1, ReplicationFactor: 1}.topic(name))
	}
	err := client.Poll(ctx, func() (bool, error) {
		trial.TimeoutMillis = client.TimeoutMillis(ctx)
		response, err := cluster.Request(ctx, trial)
		if err != nil {
			return false, err
		}
		layout, err := cluster.Layout(ctx, names)
		if err != nil {
			return false, err
		}
		return !slices.ContainsFunc(response.(*kmsg.CreateTopicsResponse).Topics, func(topic kmsg.CreateTopicsResponseTopic) bool {
			_, hidden := layout.Topic(topic.Topic)
			return topic.ErrorCode == kerr.TopicAlreadyExists.Code && hidden != nil
		}), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the deletion to end: %w", err)
	}
	return nil
}
