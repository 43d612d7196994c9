package driver

import (
	"context"
	"fmt"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// What submit asks for.
const moving, cancelling = false, true

// submit starts or cancels moves, and returns those that the controller took. The list is never nil.
func submit(ctx context.Context, cluster *client.Cluster, plan Plan, cancel bool) (Plan, error) {
	if len(plan) == 0 {
		return Plan{}, nil
	}
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.TimeoutMillis = client.TimeoutMillis(ctx)
	for i, move := range plan {
		if i == 0 || plan[i-1].Topic != move.Topic {
			request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{Topic: move.Topic})
		}
		if cancel {
			move.To = nil
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: move.Index, Replicas: move.To})
	}
	response, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return Plan{}, err
	}
	if err := client.Refusal(response.ErrorCode, response.ErrorMessage); err != nil {
		return Plan{}, err
	}
	refusals := map[client.Partition]error{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			refusals[client.Partition{Topic: topic.Topic, Index: p.Partition}] = client.Refusal(p.ErrorCode, p.ErrorMessage)
		}
	}
	var faults *multierror.Error
	taken := plan.Where(func(move client.JobMove) bool {
		if err := refusals[move.Partition]; err != nil {
			faults = multierror.Append(faults, fmt.Errorf("%s: %w", move.Partition, err))
		}
		return refusals[move.Partition] == nil
	})
	return taken, faults.ErrorOrNil()
}

// electPreferred asks for preferred leader elections. One that may succeed later is no error, since the caller asks again.
func electPreferred(ctx context.Context, cluster *client.Cluster, plan Plan) error {
	if len(plan) == 0 {
		return nil
	}
	request := &kmsg.ElectLeadersRequest{TimeoutMillis: client.TimeoutMillis(ctx)}
	for i, move := range plan {
		if i == 0 || plan[i-1].Topic != move.Topic {
			request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: move.Topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, move.Index)
	}
	response, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return err
	}
	faults := multierror.Append(nil, client.Refusal(response.ErrorCode, nil))
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if err := client.Refusal(p.ErrorCode, p.ErrorMessage); err != nil && !kerr.IsRetriable(err) {
				faults = multierror.Append(faults, fmt.Errorf("electing the leader of %s-%d: %w", topic.Topic, p.Partition, err))
			}
		}
	}
	return faults.ErrorOrNil()
}
