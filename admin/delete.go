package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// stalledDeletionWait is the time given to a deletion that a dead broker may hold up. Only Apache Kafka's rules make it do so.
const stalledDeletionWait = 3 * time.Second

// DeleteOptions are the options of DeleteTopics.
type DeleteOptions struct {
	DryRun bool
}

// Deletion is the result of DeleteTopics.
type Deletion struct {
	Topics []string `json:"topics"`
	// Unfinished are those of Topics that have a replica on a broker that is down, and were still
	// there after a brief wait. The cluster may keep their names until that broker returns.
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
	request := &kmsg.DeleteTopicsRequest{TopicNames: topicNames(layout), TimeoutMillis: client.TimeoutMillis(ctx)}
	for _, topic := range layout.Topics {
		if topic.Internal && cluster.ViaZooKeeper() {
			return Deletion{}, refusal(kerr.InvalidRequest, "Topic %s is internal, and is not deleted through ZooKeeper. If you mean it, go through a broker.", topic.Name)
		}
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &topic.Name})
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
	doubtful := &client.Layout{}
	layout.Topics = slices.DeleteFunc(layout.Topics, func(topic client.Topic) bool {
		mayStall := !allReplicasLive(layout, topic)
		if mayStall {
			doubtful.Topics = append(doubtful.Topics, topic)
		}
		return mayStall
	})
	if err := awaitDeletion(ctx, cluster, layout); err != nil {
		return deletion, fmt.Errorf("%w (is delete.topic.enable false, or has a broker just died?)", err)
	}
	unfinished, err := awaitDeletionBriefly(ctx, cluster, doubtful)
	deletion.Unfinished = append(deletion.Unfinished, unfinished...)
	return deletion, err
}

// awaitDeletionBriefly returns the topics that are still there afterwards.
func awaitDeletionBriefly(ctx context.Context, cluster *client.Cluster, deleted *client.Layout) ([]string, error) {
	wait := stalledDeletionWait
	if deadline, bounded := ctx.Deadline(); bounded {
		wait = min(wait, time.Until(deadline)/2)
	}
	brief, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err := awaitDeletion(brief, cluster, deleted); !errors.Is(err, client.ErrPending) {
		return nil, err
	}
	return lingering(ctx, cluster, deleted)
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
		return !slices.ContainsFunc(deleted.Topics, func(topic client.Topic) bool { return stillShows(seen, topic) })
	})
	if err != nil || cluster.ViaZooKeeper() {
		return err
	}
	err = client.Poll(ctx, func() (bool, error) {
		left, err := lingering(ctx, cluster, deleted)
		return len(left) == 0, err
	})
	if err != nil {
		return fmt.Errorf("waiting for the deletion to end: %w", err)
	}
	return nil
}

func stillShows(seen *client.Layout, deleted client.Topic) bool {
	now, err := seen.Topic(deleted.Name)
	return err == nil && now.ID == deleted.ID // a client may have created it anew
}

// lingering names the topics whose deletion has not ended. Brokers stop showing a topic when its
// deletion begins, but the name is taken until it ends, so they are asked whether it could be created.
func lingering(ctx context.Context, cluster *client.Cluster, deleted *client.Layout) (names []string, err error) {
	taken := map[string]bool{}
	if !cluster.ViaZooKeeper() {
		trial := &kmsg.CreateTopicsRequest{ValidateOnly: true, TimeoutMillis: client.TimeoutMillis(ctx)}
		for _, topic := range deleted.Topics {
			trial.Topics = append(trial.Topics, CreateOptions{Partitions: 1, ReplicationFactor: 1}.topic(topic.Name))
		}
		response, err := cluster.Request(ctx, trial)
		if err != nil {
			return nil, err
		}
		for _, topic := range response.(*kmsg.CreateTopicsResponse).Topics {
			taken[topic.Topic] = topic.ErrorCode == kerr.TopicAlreadyExists.Code || topic.ErrorCode == kerr.RequestTimedOut.Code // not known to be free
		}
	}
	seen, err := cluster.Layout(ctx, topicNames(deleted))
	if err != nil {
		return nil, err
	}
	for _, topic := range deleted.Topics {
		if _, hidden := seen.Topic(topic.Name); stillShows(seen, topic) || hidden != nil && taken[topic.Name] {
			names = append(names, topic.Name)
		}
	}
	return names, nil
}
