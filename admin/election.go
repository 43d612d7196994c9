package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// ElectOptions say which leaders to elect. With neither Partitions nor Topic, it is those of
// all partitions.
type ElectOptions struct {
	Partitions []client.Partition
	Topic      string // every partition of the topics that this selects; see Selection.Topic
	// Unclean gives leaderless partitions any live replica as leader, at the price of the
	// records it lacks. The default is to give each partition its preferred (first) replica.
	Unclean bool
	Wait    bool // keep trying while a replica is down or catching up
	DryRun  bool
}

// Outcome is how a partition's election went.
type Outcome string

// The outcomes of an election.
const (
	Elected   Outcome = "elected"
	NotNeeded Outcome = "not_needed"
	Failed    Outcome = "failed"
)

// Elections is the result of ElectLeaders.
type Elections struct {
	Partitions []Election `json:"partitions"`
	DryRun     bool       `json:"dry_run"`
}

// Election is one partition's result.
type Election struct {
	client.Partition
	Outcome Outcome `json:"outcome"`
	Leader  int32   `json:"leader"`           // afterwards; -1 if there is none
	Reason  string  `json:"reason,omitempty"` // why it failed

	cause error // of the failure; retriable if the election may succeed later
}

// ElectLeaders holds elections. Each partition's stands alone: if some fail, it returns every
// result along with an error that gives their reasons.
func ElectLeaders(ctx context.Context, cluster *client.Cluster, options ElectOptions) (Elections, error) {
	partitions, err := options.partitions(ctx, cluster)
	if err != nil {
		return Elections{}, err
	}
	result := Elections{Partitions: make([]Election, len(partitions)), DryRun: options.DryRun}
	topics := []string{}
	open := make([]*Election, len(partitions))
	for i, partition := range partitions {
		result.Partitions[i].Partition, open[i] = partition, &result.Partitions[i]
		topics = append(topics, partition.Topic)
	}
	held := false
	waitErr := client.Poll(ctx, func() (bool, error) {
		if err := options.round(ctx, cluster, topics, open); err != nil {
			return false, err
		}
		held = true
		open = slices.DeleteFunc(open, func(e *Election) bool { return !kerr.IsRetriable(e.cause) })
		return len(open) == 0 || !options.Wait || options.DryRun, nil
	})
	if !held {
		return Elections{}, waitErr
	}
	if waitErr == nil && !options.DryRun {
		waitErr = result.await(ctx, cluster, options.Unclean)
	}
	faults := multierror.Append(nil, waitErr)
	for _, election := range result.Partitions {
		if election.Outcome == Failed {
			faults = multierror.Append(faults, fmt.Errorf("%s: %w", election.Partition, election.cause))
		}
	}
	return result, faults.ErrorOrNil()
}

func (o ElectOptions) partitions(ctx context.Context, cluster *client.Cluster) ([]client.Partition, error) {
	partitions := slices.Clone(o.Partitions)
	if o.Partitions == nil || o.Topic != "" {
		layout, err := Selection{Topic: o.Topic}.resolve(ctx, cluster)
		if err != nil {
			return nil, err
		}
		for _, topic := range layout.Topics {
			for _, placement := range topic.Partitions {
				partitions = append(partitions, client.Partition{Topic: topic.Name, Index: placement.Index})
			}
		}
	}
	slices.SortFunc(partitions, client.Partition.Compare)
	return slices.Compact(partitions), nil
}

// round looks at the partitions afresh, and asks for those elections that can succeed.
func (o ElectOptions) round(ctx context.Context, cluster *client.Cluster, topics []string, open []*Election) error {
	layout, err := cluster.Layout(ctx, topics)
	if err != nil {
		return err
	}
	var unknown *multierror.Error
	placements := make([]client.Placement, len(open))
	for i, election := range open {
		placements[i], err = layout.Placement(election.Partition)
		unknown = multierror.Append(unknown, err)
	}
	if err := unknown.ErrorOrNil(); err != nil {
		return err
	}
	var due []Election
	for i, election := range open {
		if forecast := o.forecast(election.Partition, placements[i], layout); forecast.Outcome == Elected && !o.DryRun {
			due = append(due, forecast)
		} else {
			*election = forecast
		}
	}
	refusals, err := o.request(ctx, cluster, due)
	if err != nil {
		return err
	}
	for i, election := range open {
		if len(due) > 0 && due[0].Partition == election.Partition {
			*election, due = due[0].settled(refusals[election.Partition], placements[i].Leader), due[1:]
		}
	}
	return nil
}

// forecast applies the controller's rule, which yields a reason that its answer would lack.
func (o ElectOptions) forecast(partition client.Partition, placement client.Placement, layout *client.Layout) Election {
	blocked := func(format string, args ...any) Election {
		kind := kerr.PreferredLeaderNotAvailable
		if o.Unclean {
			kind = kerr.EligibleLeadersNotAvailable
		}
		return Election{Partition: partition}.settled(refusal(kind, format, args...), placement.Leader)
	}
	candidate := slices.IndexFunc(placement.Replicas, layout.Live)
	switch {
	case layout.Live(placement.Leader) && (o.Unclean || candidate == 0 && placement.Leader == placement.Replicas[0]):
		return Election{Partition: partition, Outcome: NotNeeded, Leader: placement.Leader}
	case candidate < 0:
		return blocked("all of its replicas %v are down; start one", placement.Replicas)
	case o.Unclean:
	case candidate > 0:
		return blocked("preferred replica %d is down; start it, or reassign the partition", placement.Replicas[0])
	case !slices.Contains(placement.ISR, placement.Replicas[0]):
		return blocked("preferred replica %d is not in sync; wait until it has caught up", placement.Replicas[0])
	}
	return Election{Partition: partition, Outcome: Elected, Leader: placement.Replicas[candidate]}
}

// settled corrects a forecast of success by the controller's answer.
func (e Election) settled(refusal error, formerLeader int32) Election {
	if errors.Is(refusal, kerr.ElectionNotNeeded) {
		e.Outcome = NotNeeded
	} else if refusal != nil {
		e.Outcome, e.Leader, e.Reason, e.cause = Failed, formerLeader, refusal.Error(), refusal
	}
	return e
}

// request asks the controller for elections, given in order, and returns its refusals.
func (o ElectOptions) request(ctx context.Context, cluster *client.Cluster, due []Election) (map[client.Partition]error, error) {
	refusals := map[client.Partition]error{}
	if len(due) == 0 {
		return refusals, nil
	}
	request := kmsg.NewPtrElectLeadersRequest()
	request.TimeoutMillis = client.TimeoutMillis(ctx)
	if o.Unclean {
		request.ElectionType = 1
	}
	for i, election := range due {
		if i == 0 || due[i-1].Topic != election.Topic {
			request.Topics = append(request.Topics, kmsg.NewElectLeadersRequestTopic())
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Topic, topic.Partitions = election.Topic, append(topic.Partitions, election.Index)
	}
	answer, err := cluster.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.ElectLeadersResponse)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			refusals[client.Partition{Topic: topic.Topic, Index: p.Partition}] = client.Refusal(p.ErrorCode, p.ErrorMessage)
		}
	}
	return refusals, client.Refusal(response.ErrorCode, nil)
}

func (r Elections) await(ctx context.Context, cluster *client.Cluster, anyLeader bool) error {
	elected := slices.DeleteFunc(slices.Clone(r.Partitions), func(e Election) bool { return e.Outcome != Elected })
	if len(elected) == 0 {
		return nil
	}
	topics := make([]string, len(elected))
	for i, election := range elected {
		topics[i] = election.Topic
	}
	return cluster.AwaitLayout(ctx, topics, func(layout *client.Layout) bool {
		return !slices.ContainsFunc(elected, func(e Election) bool {
			placement, err := layout.Placement(e.Partition)
			return err == nil && placement.Leader != e.Leader && (!anyLeader || placement.Leader < 0)
		})
	})
}
