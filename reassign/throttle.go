package reassign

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
)

const (
	leaderRate       = "leader.replication.throttled.rate"
	followerRate     = "follower.replication.throttled.rate"
	logDirRate       = "replica.alter.log.dirs.io.max.bytes.per.second"
	leaderReplicas   = "leader.replication.throttled.replicas"
	followerReplicas = "follower.replication.throttled.replicas"
)

// Throttle limits how fast each broker copies. Zero sets no limit.
type Throttle struct {
	BytesPerSecond       int64 `json:"bytes_per_second"`         // between brokers
	LogDirBytesPerSecond int64 `json:"log_dir_bytes_per_second"` // between one broker's directories
}

// ClearedThrottles says where throttles were removed.
type ClearedThrottles struct {
	Brokers []int32  `json:"brokers"`
	Topics  []string `json:"topics"`
	// UnreachedBrokers were down, and keep any throttle until a later Verify.
	UnreachedBrokers []int32 `json:"unreached_brokers"`
}

// copying is the brokers that a partition's data may flow from, and those it flows to.
type copying struct{ sources, destinations []int32 }

// copyings covers the moves already under way too, because each topic has only one list of
// throttled replicas, and because resubmitting a plan is how a throttle is changed.
func copyings(execution Execution, moves map[client.Partition]client.Move) map[client.Partition]copying {
	all := map[client.Partition]copying{}
	for partition, move := range moves {
		all[partition] = copying{sources: move.Origin(), destinations: move.Adding}
	}
	for i, assignment := range execution.Started {
		sources := execution.Rollback.Partitions[i].Replicas
		all[assignment.Partition] = copying{sources: sources, destinations: except(assignment.Replicas, sources)}
	}
	return all
}

// throttledReplicas returns the topics' throttle settings, and the brokers that they name.
func throttledReplicas(all map[client.Partition]copying) (map[string]client.ConfigChange, []int32) {
	leaders, followers := map[string][]string{}, map[string][]string{}
	var brokers []int32
	for _, partition := range slices.SortedFunc(maps.Keys(all), client.Partition.Compare) {
		note := func(lists map[string][]string, ids []int32) {
			for _, id := range distinct(ids) {
				lists[partition.Topic] = append(lists[partition.Topic], fmt.Sprintf("%d:%d", partition.Index, id))
			}
			brokers = append(brokers, ids...)
		}
		note(leaders, all[partition].sources)
		note(followers, all[partition].destinations)
	}
	changes := map[string]client.ConfigChange{}
	for topic := range leaders {
		changes[topic] = client.ConfigChange{Set: map[string]string{
			leaderReplicas: strings.Join(leaders[topic], ","), followerReplicas: strings.Join(followers[topic], ","),
		}}
	}
	return changes, distinct(brokers)
}

// setThrottles sets the rates before the lists. Brokers apply changes in order, so once they
// show the lists, the first byte of a move is already throttled.
func setThrottles(ctx context.Context, cluster *client.Cluster, layout *client.Layout, execution Execution, moves map[client.Partition]client.Move) (unreached []int32, err error) {
	if limit := execution.Throttle.LogDirBytesPerSecond; limit > 0 {
		change := client.ConfigChange{Set: map[string]string{logDirRate: strconv.FormatInt(limit, 10)}}
		if _, unreached, err = configureBrokers(ctx, cluster, layout, brokersOf(execution.LogDirMoves), change); err != nil {
			return nil, err
		}
	}
	if execution.Throttle.BytesPerSecond <= 0 {
		return distinct(unreached), nil
	}
	topics, brokers := throttledReplicas(copyings(execution, moves))
	rate := strconv.FormatInt(execution.Throttle.BytesPerSecond, 10)
	_, down, err := configureBrokers(ctx, cluster, layout, brokers, client.ConfigChange{Set: map[string]string{leaderRate: rate, followerRate: rate}})
	if err != nil {
		return nil, err
	}
	return distinct(append(unreached, down...)), cluster.ConfigureTopics(ctx, topics, client.ConfigureOptions{})
}

// releaseThrottles clears the throttles of a plan that has stopped moving, unless it ran as a
// throttled job: that puts back the earlier values, which clearing would wipe.
func releaseThrottles(ctx context.Context, cluster *client.Cluster, plan Plan, job *client.Job, dryRun bool) (*ClearedThrottles, error) {
	if job == nil || job.BytesPerSecond == 0 || job.PreserveThrottles {
		return clearThrottles(ctx, cluster, plan, dryRun)
	}
	layout, err := cluster.Layout(ctx, plan.topics())
	if err != nil || !job.Ended && !dryRun {
		return nil, err
	}
	cleared := &ClearedThrottles{Brokers: layout.BrokerIDs(), Topics: plan.topics(), UnreachedBrokers: []int32{}}
	if !dryRun {
		_, cleared.UnreachedBrokers, err = configureBrokers(ctx, cluster, layout, brokersOf(plan.logDirMoves()), client.ConfigChange{Delete: []string{logDirRate}})
	}
	return cleared, err
}

// clearThrottles removes what no remaining move relies on: a topic's lists once none of its
// partitions moves, and the brokers' rates once nothing does.
func clearThrottles(ctx context.Context, cluster *client.Cluster, plan Plan, dryRun bool) (*ClearedThrottles, error) {
	now, err := look(ctx, cluster, plan)
	if err != nil {
		return nil, err
	}
	moves, layout := now.moves, now.layout
	for _, job := range now.active { // its throttles stay until all of it has ended
		for _, move := range job.Moves {
			moves[move.Partition] = client.Move{}
		}
	}
	if dryRun {
		for _, assignment := range plan.Partitions {
			delete(moves, assignment.Partition)
		}
	}
	changes := map[string]client.ConfigChange{}
	for _, topic := range layout.Topics {
		changes[topic.Name] = client.ConfigChange{Delete: []string{leaderReplicas, followerReplicas}}
	}
	for partition := range moves {
		delete(changes, partition.Topic)
	}
	cleared := &ClearedThrottles{Brokers: []int32{}, Topics: distinct(slices.Collect(maps.Keys(changes))), UnreachedBrokers: []int32{}}
	if len(moves) == 0 {
		throttled, err := throttledBrokers(ctx, cluster, cleared.Topics)
		if err != nil {
			return nil, err
		}
		cleared.Brokers = distinct(append(throttled, layout.BrokerIDs()...))
	}
	if dryRun {
		return cleared, nil
	}
	rates := client.ConfigChange{Delete: []string{leaderRate, followerRate, logDirRate}}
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
		resource := kmsg.NewDescribeConfigsRequestResource()
		resource.ResourceType, resource.ResourceName = kmsg.ConfigResourceTypeTopic, topic
		resource.ConfigNames = []string{leaderReplicas, followerReplicas}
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

// withdrawThrottles tidies up after a plan that did not start, and returns the cause.
func withdrawThrottles(ctx context.Context, cluster *client.Cluster, plan Plan, throttle Throttle, cause error) error {
	if throttle == (Throttle{}) {
		return cause
	}
	_, err := clearThrottles(ctx, cluster, plan, false)
	return multierror.Append(cause, err).ErrorOrNil()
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
