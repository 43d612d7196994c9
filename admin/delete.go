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
	DryRun bool     `json:"dry_run"`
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
	deletion := Deletion{Topics: topicNames(layout), DryRun: options.DryRun}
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
	err = cluster.AwaitLayout(ctx, deletion.Topics, func(seen *client.Layout) bool {
		// With no broker there is nobody to wait for; and a client may have created the topic anew.
		return len(seen.Brokers) == 0 || !slices.ContainsFunc(layout.Topics, func(deleted client.Topic) bool {
			now, err := seen.Topic(deleted.Name)
			return err == nil && now.ID == deleted.ID
		})
	})
	if err == nil && !cluster.ViaZooKeeper() {
		err = awaitFreeNames(ctx, cluster, deletion.Topics)
	}
	if err != nil {
		return deletion, fmt.Errorf("%w (is delete.topic.enable false, or a broker down?)", err)
	}
	return deletion, nil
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
