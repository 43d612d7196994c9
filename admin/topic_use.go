package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// TopicUse is the signs that clients still use a topic.
type TopicUse struct {
	Topic   string   `json:"topic"`
	Groups  []string `json:"groups"`  // that have members which read it
	Written bool     `json:"written"` // it has a record with a timestamp in the period asked about, or later
}

// FindTopicUse looks at each topic that DeleteTopics would delete. Along with what it found, it
// returns an error for whatever it could not check; only if the topics are not known is the list nil.
func FindTopicUse(ctx context.Context, cluster *client.Cluster, selection Selection, writtenSince time.Time) ([]TopicUse, error) {
	layout, err := selection.resolveToChange(ctx, cluster)
	if err != nil {
		return nil, err
	}
	uses := []TopicUse{}
	for _, topic := range layout.Topics {
		uses = append(uses, TopicUse{Topic: topic.Name, Groups: []string{}})
	}
	if len(uses) == 0 {
		return uses, nil
	}
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return uses, fmt.Errorf("reads and writes: %w", err)
	}
	defer brokers.Close()
	readers, readErr := brokers.readersByTopic(ctx)
	brief, cancel := briefly(ctx)
	defer cancel()
	recent, writeErr := brokers.offsetsAt(brief, partitionsOf(layout.Topics...), Moment(max(writtenSince.UnixMilli(), 0)))
	written := map[string]bool{}
	for partition, offset := range recent {
		written[partition.Topic] = written[partition.Topic] || offset >= 0
	}
	for i, use := range uses {
		uses[i].Groups, uses[i].Written = append(uses[i].Groups, readers[use.Topic]...), written[use.Topic]
	}
	var faults *multierror.Error
	if readErr != nil {
		faults = multierror.Append(faults, fmt.Errorf("reads: %w", firstFault(readErr)))
	}
	if writeErr != nil {
		faults = multierror.Append(faults, fmt.Errorf("writes: %w", firstFault(writeErr)))
	}
	return uses, faults.ErrorOrNil()
}

// readersByTopic goes by subscriptions as well as assignments, because members hold nothing during a rebalance.
func (b liveBrokers) readersByTopic(ctx context.Context) (map[string][]string, error) {
	ctx, cancel := briefly(ctx)
	defer cancel()
	faults := multierror.Append(b.checkSeesAllGroups(ctx))
	listed, err := b.listGroups(ctx)
	faults = multierror.Append(faults, err)
	var names []string
	for _, group := range listed {
		if group.State != groupEmpty {
			names = append(names, group.Name)
		}
	}
	readers := map[string][]string{}
	if len(names) == 0 {
		return readers, faults.ErrorOrNil()
	}
	described, err := b.askCoordinators(ctx, names...)
	for _, name := range slices.Sorted(maps.Keys(described)) {
		group := described[name]
		topics := slices.Concat(group.JoinTopics(), group.AssignedPartitions().Topics())
		for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
			readers[topic] = append(readers[topic], name)
		}
	}
	return readers, multierror.Append(faults, err).ErrorOrNil()
}

// checkSeesAllGroups is needed because brokers silently leave out the groups that a caller may not describe.
func (b liveBrokers) checkSeesAllGroups(ctx context.Context) error {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeClusterAuthorizedOperations = true
	response, err := request.RequestWith(ctx, b.Client)
	if err == nil {
		err = client.Refusal(response.ErrorCode, response.ErrorMessage)
	}
	if err == nil && !slices.Contains(kadm.DecodeACLOperations(response.ClusterAuthorizedOperations), kmsg.ACLOperationDescribe) {
		err = errors.New("some groups may be hidden; seeing all takes the permission Describe on the cluster")
	}
	return err
}
