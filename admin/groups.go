package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

const (
	groupEmpty = "Empty"
	groupDead  = "Dead" // how brokers describe a group that does not exist
)

// GroupList is the result of ListGroups.
type GroupList struct {
	Groups []GroupSummary `json:"groups"`
}

// GroupSummary is a consumer group as brokers list it.
type GroupSummary struct {
	Name  string `json:"name"`
	State string `json:"state"` // Empty, PreparingRebalance, CompletingRebalance or Stable
	Type  string `json:"type"`  // Classic, on every broker that uses ZooKeeper
}

// GroupFilter keeps the groups in one of the states and of one of the types, whatever their
// case. An empty list keeps all.
type GroupFilter struct{ States, Types []string }

// ListGroups lists consumer groups by name. If a broker does not answer, it returns the others'
// groups along with the error.
func ListGroups(ctx context.Context, cluster *client.Cluster, filter GroupFilter) (GroupList, error) {
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return GroupList{}, err
	}
	defer brokers.Close()
	groups, err := brokers.listGroups(ctx)
	allows := func(choices []string, value string) bool {
		return len(choices) == 0 || slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) })
	}
	return GroupList{slices.DeleteFunc(groups, func(group GroupSummary) bool {
		return !allows(filter.States, group.State) || !allows(filter.Types, group.Type)
	})}, err
}

func (b liveBrokers) listGroups(ctx context.Context) ([]GroupSummary, error) {
	layout, err := b.cluster.Layout(ctx, []string{})
	if err != nil {
		return nil, err
	}
	byName := map[string]GroupSummary{}
	var faults *multierror.Error
	for _, broker := range layout.Brokers {
		err := client.Poll(ctx, func() (bool, error) {
			response, err := b.cluster.RequestBroker(ctx, broker.ID, kmsg.NewPtrListGroupsRequest())
			if err != nil {
				return false, err
			}
			listed := response.(*kmsg.ListGroupsResponse)
			for _, group := range listed.Groups {
				if group.ProtocolType == "" || group.ProtocolType == "consumer" {
					kind := cmp.Or(group.GroupType, "classic")
					byName[group.Group] = GroupSummary{Name: group.Group, State: group.GroupState, Type: strings.ToUpper(kind[:1]) + kind[1:]}
				}
			}
			if err = client.Refusal(listed.ErrorCode, nil); kerr.IsRetriable(err) { // it is still loading some
				return false, nil
			}
			return true, err
		})
		if err != nil {
			faults = multierror.Append(faults, fmt.Errorf("the groups of broker %d are missing: %w", broker.ID, err))
		}
	}
	groups := slices.AppendSeq([]GroupSummary{}, maps.Values(byName))
	slices.SortFunc(groups, func(a, b GroupSummary) int { return cmp.Compare(a.Name, b.Name) })
	return groups, faults.ErrorOrNil()
}

// GroupSelection picks consumer groups.
type GroupSelection struct {
	Names []string
	All   bool // in place of Names
}

// Groups is the result of DescribeGroups.
type Groups struct {
	Groups []Group `json:"groups"`
}

// Group is a consumer group.
type Group struct {
	Name               string        `json:"name"`
	State              string        `json:"state"`
	Coordinator        int32         `json:"coordinator"`
	CoordinatorAddress string        `json:"coordinator_address"`
	Strategy           string        `json:"assignment_strategy"`
	Members            []Member      `json:"members"`
	Offsets            []GroupOffset `json:"offsets,omitzero"` // only if asked for
	// TotalLag is the sum over Offsets. It is nil if there are none, or if the lag of a partition that has had records is not known.
	TotalLag *int64 `json:"total_lag"`
}

// Member is a consumer in a group.
type Member struct {
	ID         string             `json:"id"`
	InstanceID string             `json:"instance_id,omitempty"` // of a static member
	Host       string             `json:"host"`
	ClientID   string             `json:"client_id"`
	Assignment []client.Partition `json:"assignment"`
}

// GroupOffset is how far a group has got in a partition. What is not known is nil.
type GroupOffset struct {
	client.Partition
	Committed *int64 `json:"current_offset"`
	End       *int64 `json:"log_end_offset"`
	Lag       *int64 `json:"lag"`
	Member    string `json:"member,omitempty"` // the id of the member that holds the partition
}

// DescribeGroupsOptions are the options of DescribeGroups.
type DescribeGroupsOptions struct {
	Offsets bool // also find the committed offsets and the lag
}

// DescribeGroups describes groups, by name. What it can find out it returns even along with an error.
func DescribeGroups(ctx context.Context, cluster *client.Cluster, selection GroupSelection, options DescribeGroupsOptions) (Groups, error) {
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return Groups{}, err
	}
	defer brokers.Close()
	groups, err := brokers.describeGroups(ctx, selection)
	faults := multierror.Append(err)
	existing := []Group{}
	for _, group := range groups {
		if group.State != groupDead {
			existing = append(existing, group)
		} else if !selection.All {
			faults = multierror.Append(faults, noSuchGroup(group.Name))
		}
	}
	if options.Offsets {
		faults = multierror.Append(faults, brokers.measureLag(ctx, existing))
	}
	return Groups{existing}, faults.ErrorOrNil()
}

func noSuchGroup(name string) error {
	return refusal(kerr.GroupIDNotFound, "Consumer group '%s' does not exist.", name)
}

func (b liveBrokers) describeGroups(ctx context.Context, selection GroupSelection) ([]Group, error) {
	names := slices.Compact(slices.Sorted(slices.Values(selection.Names)))
	var faults *multierror.Error
	if selection.All {
		listed, err := b.listGroups(ctx)
		names, faults = nil, multierror.Append(faults, err)
		for _, group := range listed {
			names = append(names, group.Name)
		}
	}
	if len(names) == 0 {
		return nil, faults.ErrorOrNil()
	}
	described, err := b.askCoordinators(ctx, names...)
	var groups []Group
	for _, name := range names {
		group, answered := described[name]
		switch {
		case !answered:
			group.Err = cmp.Or(err, errUnanswered)
		case errors.Is(group.Err, kerr.GroupIDNotFound):
			group.State, group.Err = groupDead, nil
		}
		if group.Err != nil {
			faults = multierror.Append(faults, groupFault(name, group.Err))
		} else {
			groups = append(groups, groupOf(group))
		}
	}
	return groups, faults.ErrorOrNil()
}

// askCoordinators waits out the creation of __consumer_offsets, or a change of its leaders.
func (b liveBrokers) askCoordinators(ctx context.Context, names ...string) (described kadm.DescribedGroups, obstacle error) {
	err := client.Poll(ctx, func() (bool, error) {
		answer, err := kadm.NewClient(b.Client).DescribeGroups(ctx, names...)
		if err != nil && ctx.Err() != nil {
			return false, err // what the attempt before found says more
		}
		described, obstacle = answer, cmp.Or(firstCause(err), answer.Error())
		_, brokerGone := errors.AsType[*net.OpError](obstacle)
		return !kerr.IsRetriable(obstacle) && !brokerGone, nil
	})
	return described, cmp.Or(obstacle, err)
}

// firstCause looks into the library's list of failures, which errors.Is cannot.
func firstCause(err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		return shards.Errs[0].Err
	}
	return err
}

func groupFault(name string, err error) error {
	if errors.Is(err, kerr.CoordinatorNotAvailable) {
		return fmt.Errorf("group %s has no coordinator; check that __consumer_offsets has leaders, or enough brokers to be created: %w", name, err)
	}
	return fmt.Errorf("group %s: %w", name, err)
}

func groupOf(described kadm.DescribedGroup) Group {
	coordinator := described.Coordinator
	group := Group{
		Name: described.Group, State: described.State, Strategy: described.Protocol, Members: []Member{},
		Coordinator: coordinator.NodeID, CoordinatorAddress: net.JoinHostPort(coordinator.Host, strconv.Itoa(int(coordinator.Port))),
	}
	for _, m := range described.Members {
		member := Member{ID: m.MemberID, InstanceID: *cmp.Or(m.InstanceID, new("")), Host: m.ClientHost, ClientID: m.ClientID, Assignment: []client.Partition{}}
		if assigned, isConsumer := m.Assigned.AsConsumer(); isConsumer {
			for _, topic := range assigned.Topics {
				for _, index := range topic.Partitions {
					member.Assignment = append(member.Assignment, client.Partition{Topic: topic.Topic, Index: index})
				}
			}
		}
		slices.SortFunc(member.Assignment, client.Partition.Compare)
		group.Members = append(group.Members, member)
	}
	return group
}

func (b liveBrokers) committedOffsets(ctx context.Context, group string) (map[client.Partition]int64, error) {
	fetched, err := kadm.NewClient(b.Client).FetchOffsets(ctx, group)
	if err = cmp.Or(err, fetched.Error()); err != nil {
		return nil, groupFault(group, err)
	}
	committed := map[client.Partition]int64{}
	fetched.Each(func(offset kadm.OffsetResponse) {
		if offset.At >= 0 {
			committed[client.Partition{Topic: offset.Topic, Index: offset.Partition}] = offset.At
		}
	})
	return committed, nil
}

// measureLag reads the ends of the logs last, so that a busy group's lag is never negative.
func (b liveBrokers) measureLag(ctx context.Context, groups []Group) error {
	var faults *multierror.Error
	var partitions []client.Partition
	fetched := make([]bool, len(groups))
	for i, group := range groups {
		committed, err := b.committedOffsets(ctx, group.Name)
		fetched[i], faults = err == nil, multierror.Append(faults, err)
		groups[i].Offsets = group.progress(committed)
		for _, offset := range groups[i].Offsets {
			partitions = append(partitions, offset.Partition)
		}
	}
	layout, err := b.layoutOf(ctx, partitions)
	if err != nil {
		return multierror.Append(faults, err)
	}
	ends, err := b.offsetsAt(ctx, existingAmong(layout, partitions), Latest)
	for g, group := range groups {
		for i, offset := range group.Offsets {
			if end, known := ends[offset.Partition]; known {
				if group.Offsets[i].End = &end; offset.Committed != nil {
					group.Offsets[i].Lag = new(end - *offset.Committed)
				}
			}
		}
		if fetched[g] {
			groups[g].TotalLag = totalLag(group.Offsets)
		}
	}
	return multierror.Append(faults, err).ErrorOrNil()
}

func totalLag(offsets []GroupOffset) *int64 {
	if len(offsets) == 0 {
		return nil
	}
	var total int64
	for _, offset := range offsets {
		switch {
		case offset.Lag != nil:
			total += max(*offset.Lag, 0) // an offset past the end of one log must not hide the lag in another
		case offset.End == nil || *offset.End > 0: // many clients commit nothing for a log that never had a record
			return nil
		}
	}
	return &total
}

// existingAmong drops the partitions of deleted topics, which a group's offsets can outlive.
func existingAmong(layout *client.Layout, partitions []client.Partition) []client.Partition {
	return slices.DeleteFunc(partitions, func(partition client.Partition) bool {
		_, err := layout.Placement(partition)
		return err != nil
	})
}

// progress lists every partition that the group holds or has an offset for.
func (g Group) progress(committed map[client.Partition]int64) []GroupOffset {
	rows := map[client.Partition]GroupOffset{}
	for partition, offset := range committed {
		rows[partition] = GroupOffset{Partition: partition, Committed: &offset}
	}
	for _, member := range g.Members {
		for _, partition := range member.Assignment {
			rows[partition] = GroupOffset{Partition: partition, Committed: rows[partition].Committed, Member: member.ID}
		}
	}
	offsets := []GroupOffset{}
	for _, partition := range sortedPartitions(rows) {
		offsets = append(offsets, rows[partition])
	}
	return offsets
}

func (g Group) checkIdle(change string) error {
	if g.State == groupEmpty || g.State == groupDead {
		return nil
	}
	return refusal(kerr.NonEmptyGroup, "%s if the group '%s' is inactive, but the current state is %s. Stop its consumers first.", change, g.Name, g.State)
}
