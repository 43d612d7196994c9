package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/daemon/planner"
)

// Cleared says where throttles were removed.
type Cleared struct {
	Brokers          []int32
	Topics           []string
	UnreachedBrokers []int32
}

func throttleLogDirs(ctx context.Context, cluster *client.Cluster, layout *client.Layout, order Order) (unreached []int32, err error) {
	if order.LogDirBytesPerSecond <= 0 {
		return []int32{}, nil
	}
	change := client.ConfigChange{Set: map[string]string{planner.LogDirThrottledRate: strconv.FormatInt(order.LogDirBytesPerSecond, 10)}}
	_, unreached, err = configureBrokers(ctx, cluster, layout, order.Plan.logDirBrokers(), change)
	return unreached, err
}

// throttle sets the rates before the lists of replicas. Brokers apply changes in order, so once they show
// the lists, the first byte of a move is already throttled. It covers the moves that are under way too,
// because a topic has only one list, and because running a plan again is how its throttle is changed.
func throttle(ctx context.Context, cluster *client.Cluster, now Snapshot, order Order) (unreached []int32, err error) {
	if unreached, err = throttleLogDirs(ctx, cluster, now.Layout, order); err != nil || order.BytesPerSecond <= 0 {
		return unreached, err
	}
	all := map[client.Partition]planner.Move{}
	for p, move := range now.Moves {
		all[p] = planner.Move{Topic: p.Topic, Partition: p.Index, From: move.Origin(), To: move.Target()}
	}
	for _, move := range order.Plan {
		all[move.Partition] = planner.Move{Topic: move.Topic, Partition: move.Index, From: move.From, To: move.To}
	}
	lists, brokers := planner.Throttled(slices.SortedFunc(maps.Values(all), func(a, b planner.Move) int { return cmp.Compare(a.Partition, b.Partition) }))
	rate := strconv.FormatInt(order.BytesPerSecond, 10)
	rates := client.ConfigChange{Set: map[string]string{planner.LeaderThrottledRate: rate, planner.FollowerThrottledRate: rate}}
	_, down, err := configureBrokers(ctx, cluster, now.Layout, brokers, rates)
	if err != nil {
		return nil, err
	}
	changes := map[string]client.ConfigChange{}
	for topic, settings := range lists {
		changes[topic] = client.ConfigChange{Set: settings}
	}
	return Distinct(append(unreached, down...)), cluster.ConfigureTopics(ctx, changes, client.ConfigureOptions{})
}

// ReleaseThrottles clears the throttles of a plan that has stopped moving, whichever engine ran it. If that
// was a throttled job, the controller puts back the earlier values, and clearing would wipe them.
func ReleaseThrottles(ctx context.Context, cluster *client.Cluster, plan Plan, dryRun bool) (*Cleared, error) {
	job, err := lastJobOf(ctx, cluster, plan)
	if err != nil {
		return nil, err
	}
	if !IsThrottled(job) || job.PreserveThrottles {
		return clearThrottles(ctx, cluster, plan, dryRun)
	}
	layout, err := cluster.Layout(ctx, plan.Topics())
	if err != nil || !job.Ended && !dryRun {
		return nil, err
	}
	cleared := &Cleared{Brokers: layout.BrokerIDs(), Topics: plan.Topics(), UnreachedBrokers: []int32{}}
	if !dryRun && !job.NamesLogDirs { // an earlier release kept moves between disks, and their throttle, out of the job
		_, cleared.UnreachedBrokers, err = configureBrokers(ctx, cluster, layout, plan.logDirBrokers(), client.ConfigChange{Delete: []string{planner.LogDirThrottledRate}})
	}
	return cleared, err
}

// IsThrottled reports whether a job has either throttle.
func IsThrottled(job client.Job) bool { return job.BytesPerSecond > 0 || job.LogDirBytesPerSecond > 0 }

func (p Plan) logDirBrokers() []int32 {
	var brokers []int32
	for _, move := range p {
		for _, dir := range move.LogDirs {
			brokers = append(brokers, dir.Broker)
		}
	}
	return Distinct(brokers)
}

// lastJobOf finds the latest job that shares a move with the plan. It is the zero Job if there is none.
func lastJobOf(ctx context.Context, cluster *client.Cluster, plan Plan) (client.Job, error) {
	list, err := cluster.Jobs(ctx)
	for _, job := range slices.Backward(list.Jobs) {
		if err := cluster.ReadJob(ctx, &job); err != nil {
			return client.Job{}, err
		}
		if slices.ContainsFunc(job.Moves, func(move client.JobMove) bool {
			return (!slices.Equal(move.From, move.To) || slices.ContainsFunc(move.LogDirs, ChangesDisk)) && plan.Wants(move.Partition, move.To)
		}) {
			return job, nil
		}
	}
	return client.Job{}, err
}

// clearThrottles removes what no remaining move relies on: a topic's lists once none of its
// partitions moves, and the brokers' rates once nothing does.
func clearThrottles(ctx context.Context, cluster *client.Cluster, plan Plan, dryRun bool) (*Cleared, error) {
	now, err := Look(ctx, cluster, plan)
	if err != nil {
		return nil, err
	}
	moves, layout := now.Moves, now.Layout
	for _, job := range now.Active { // its throttles stay until all of it has ended
		for _, move := range job.Moves {
			moves[move.Partition] = client.Move{}
		}
	}
	if dryRun {
		for _, move := range plan {
			delete(moves, move.Partition)
		}
	}
	changes := map[string]client.ConfigChange{}
	for _, topic := range layout.Topics {
		changes[topic.Name] = client.ConfigChange{Delete: []string{planner.LeaderThrottledReplicas, planner.FollowerThrottledReplicas}}
	}
	for partition := range moves {
		delete(changes, partition.Topic)
	}
	cleared := &Cleared{Brokers: []int32{}, Topics: Distinct(slices.Collect(maps.Keys(changes))), UnreachedBrokers: []int32{}}
	if len(moves) == 0 {
		throttled, err := throttledBrokers(ctx, cluster, cleared.Topics)
		if err != nil {
			return nil, err
		}
		cleared.Brokers = Distinct(append(throttled, layout.BrokerIDs()...))
	}
	if dryRun {
		return cleared, nil
	}
	rates := client.ConfigChange{Delete: []string{planner.LeaderThrottledRate, planner.FollowerThrottledRate, planner.LogDirThrottledRate}}
	if cleared.Brokers, cleared.UnreachedBrokers, err = configureBrokers(ctx, cluster, layout, cleared.Brokers, rates); err == nil {
		err = cluster.ConfigureTopics(ctx, changes, client.ConfigureOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("clearing throttles, which --verify tries again: %w", err)
	}
	return cleared, nil
}

// throttledBrokers reads which brokers the topics' throttles name. After a move away from a
// dead broker, nothing else remembers that one.
func throttledBrokers(ctx context.Context, cluster *client.Cluster, topics []string) ([]int32, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		resource := kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
		resource.ConfigNames = []string{planner.LeaderThrottledReplicas, planner.FollowerThrottledReplicas}
		request.Resources = append(request.Resources, resource)
	}
	response, err := cluster.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	var brokers []int32
	for _, resource := range response.(*kmsg.DescribeConfigsResponse).Resources {
		for _, config := range resource.Configs {
			brokers = append(brokers, namedBrokers(*cmp.Or(config.Value, new("")))...)
		}
	}
	return brokers, nil
}

// namedBrokers reads a list of partition:broker pairs. The wildcard names none.
func namedBrokers(list string) []int32 {
	var brokers []int32
	for pair := range strings.SplitSeq(list, ",") {
		_, broker, _ := strings.Cut(strings.TrimSpace(pair), ":")
		if id, err := strconv.ParseInt(broker, 10, 32); err == nil {
			brokers = append(brokers, int32(id))
		}
	}
	return brokers
}

// configureBrokers makes one change on several brokers. Nothing waits on a dead one.
func configureBrokers(ctx context.Context, cluster *client.Cluster, layout *client.Layout, brokers []int32, change client.ConfigChange) (reached, unreached []int32, err error) {
	errs := make([]error, len(brokers))
	var configuring sync.WaitGroup
	for i, broker := range brokers {
		if !layout.Live(broker) && !cluster.ViaZooKeeper() {
			errs[i] = client.ErrUnreachable
			continue
		}
		configuring.Go(func() { errs[i] = cluster.ConfigureBroker(ctx, broker, change) })
	}
	configuring.Wait()
	reached, unreached = []int32{}, []int32{}
	var faults *multierror.Error
	for i, broker := range brokers {
		if errors.Is(errs[i], client.ErrUnreachable) && !cluster.ViaZooKeeper() {
			unreached = append(unreached, broker)
		} else {
			reached, faults = append(reached, broker), multierror.Append(faults, errs[i])
		}
	}
	return reached, unreached, faults.ErrorOrNil()
}
