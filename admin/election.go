package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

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

	cause  error // of the failure; retriable if the election may succeed later
	unread bool  // the leader has changed, and has yet to be read back
}

// ElectLeaders holds elections. Each partition's stands alone: if some fail, it returns every
// result along with an error that gives their reasons.
func ElectLeaders(ctx context.Context, cluster *client.Cluster, options ElectOptions) (Elections, error) {
	partitions, err := options.partitions(ctx, cluster)
	if err != nil {
		return Elections{}, err
	}
	result := Elections{Partitions: make([]Election, len(partitions)), DryRun: options.DryRun}
	if len(partitions) == 0 { // A request that names none would be taken for all.
		return result, nil
	}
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
		if err := options.readBack(ctx, cluster, open); err != nil {
			return false, err
		}
		open = slices.DeleteFunc(open, func(e *Election) bool { return !kerr.IsRetriable(e.cause) })
		return len(open) == 0 || !options.Wait || options.DryRun, nil
	})
	if !held {
		return Elections{}, waitErr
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
		partitions = append(partitions, partitionsOf(layout.Topics...)...)
	}
	slices.SortFunc(partitions, client.Partition.Compare)
	return slices.Compact(partitions), nil
}

// round previews the elections that are still open, and asks for those that can succeed. The preview
// gives a reason that Kafka's answer would lack, and keeps a hopeless election from waiting in ZooKeeper.
func (o ElectOptions) round(ctx context.Context, cluster *client.Cluster, topics []string, open []*Election) error {
	layout, err := cluster.Layout(ctx, topics)
	if err != nil {
		return err
	}
	var unknown *multierror.Error
	changes := make([]client.Change, len(open))
	for i, election := range open {
		placement, err := layout.Placement(election.Partition)
		unknown, election.Leader = multierror.Append(unknown, err), placement.Leader
		if changes[i] = (client.Change{Partition: election.Partition, Kind: client.PreferredElection}); o.Unclean {
			changes[i].Kind = client.UncleanElection
		}
	}
	if err := unknown.ErrorOrNil(); err != nil {
		return err
	}
	forecasts, err := cluster.Preview(ctx, changes)
	if err != nil {
		return err
	}
	var due []*Election
	for i, election := range open {
		switch forecast := forecasts[i]; {
		case forecast.Refusal == nil && !o.DryRun:
			due = append(due, election)
		case forecast.Refusal != nil && o.leavesToMaintenance(layout, election.Partition):
			election.conclude(kerr.ElectionNotNeeded)
		default:
			election.Leader = forecast.Leader
			election.conclude(forecast.Refusal)
		}
	}
	refusals, err := o.request(ctx, cluster, due)
	if err != nil {
		return err
	}
	for _, election := range due {
		election.conclude(refusals[election.Partition])
		election.unread = election.Outcome != Failed
	}
	return nil
}

// leavesToMaintenance reports whether a partition that was not named is led as the operator wants, though not by its first replica.
func (o ElectOptions) leavesToMaintenance(layout *client.Layout, partition client.Partition) bool {
	p, _ := layout.Placement(partition) // it has just been found
	return !o.Unclean && o.Partitions == nil && p.Leader >= 0 && layout.State(p.Replicas[0]) == client.Maintenance
}

func (e *Election) conclude(refusal error) {
	switch e.Outcome, e.Reason, e.cause = Elected, "", nil; {
	case errors.Is(refusal, kerr.ElectionNotNeeded):
		e.Outcome = NotNeeded
	case refusal != nil:
		e.Outcome, e.Reason, e.cause = Failed, refusal.Error(), refusal
	}
}

// request asks the controller for elections, given in order, and returns its refusals.
func (o ElectOptions) request(ctx context.Context, cluster *client.Cluster, due []*Election) (map[client.Partition]error, error) {
	refusals := map[client.Partition]error{}
	if len(due) == 0 {
		return refusals, nil
	}
	request := &kmsg.ElectLeadersRequest{TimeoutMillis: client.TimeoutMillis(ctx)}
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
	response, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			refusals[client.Partition{Topic: topic.Topic, Index: p.Partition}] = client.Refusal(p.ErrorCode, p.ErrorMessage)
		}
	}
	return refusals, client.Refusal(response.ErrorCode, nil)
}

// readBack waits until every broker shows the new leaders, and reports those. The controller's answer does not name them.
func (o ElectOptions) readBack(ctx context.Context, cluster *client.Cluster, open []*Election) error {
	var unread []*Election
	var topics []string
	for _, election := range open {
		if election.unread {
			unread, topics = append(unread, election), append(topics, election.Topic)
		}
	}
	if len(unread) == 0 {
		return nil
	}
	var reading sync.Mutex
	return cluster.AwaitLayout(ctx, topics, func(layout *client.Layout) (shown bool) {
		reading.Lock()
		defer reading.Unlock()
		shown = true
		for _, election := range unread {
			switch p, deleted := layout.Placement(election.Partition); {
			case deleted != nil:
			case o.Unclean && layout.Live(p.Leader), !o.Unclean && p.Leader == p.Replicas[0]:
				election.Leader, election.unread = p.Leader, false
			default:
				shown = false
			}
		}
		return shown
	})
}
