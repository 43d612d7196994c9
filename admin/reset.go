package admin

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
)

// ResetOptions say where groups are to resume. Set at most one of At, Offset, Shift and Plan.
// With none, offsets stay where they are, and a partition without one gets the end of its log.
type ResetOptions struct {
	Topics    []TopicPartitions
	AllTopics bool // each group's partitions that have an offset, in place of Topics

	At     *Moment // a time after the last record gives the end of the log
	Offset *int64
	Shift  *int64 // added to the current offset
	// Plan takes the place of Topics. An entry without a group is for every selected group.
	Plan []NewOffset

	DryRun bool
}

// OffsetReset is the result of ResetOffsets.
type OffsetReset struct {
	Offsets []NewOffset `json:"offsets"`
	// Busy are the groups that a reset of all groups left alone, because they have members.
	Busy   []string `json:"busy_groups"`
	DryRun bool     `json:"dry_run"`
}

// NewOffset is where a group resumes in a partition.
type NewOffset struct {
	Group string `json:"group"`
	client.Partition
	Offset   int64  `json:"offset"`
	Previous *int64 `json:"previous_offset"` // nil if there was none
	// Requested is set if the offset asked for lies outside the log, so that Offset is the nearer end.
	Requested *int64 `json:"requested_offset,omitempty"`
}

func (n NewOffset) isFor(group string) bool { return n.Group == "" || n.Group == group }

// ResetOffsets commits new offsets for groups. If one has members, or an offset cannot be
// worked out, nothing is committed. A group that does not exist is created.
//
// With selection.All, groups that have members do not stop the others from being reset. The
// result then comes with an error that names each, and matches kerr.NonEmptyGroup.
func ResetOffsets(ctx context.Context, cluster *client.Cluster, selection GroupSelection, options ResetOptions) (OffsetReset, error) {
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return OffsetReset{}, err
	}
	defer brokers.Close()
	groups, groupsErr := brokers.describeGroups(ctx, selection)
	picked, topicsErr := resolvePartitions(ctx, cluster, options.Topics)
	faults := multierror.Append(groupsErr, topicsErr)
	if topicsErr != nil {
		picked = nil
	}
	plans := make([][]NewOffset, len(groups))
	reset := OffsetReset{Offsets: []NewOffset{}, Busy: []string{}, DryRun: options.DryRun}
	var skipped []error
	for i, group := range groups {
		busy := group.checkIdle("Assignments can only be reset")
		if busy != nil && selection.All {
			if options.Plan == nil || slices.ContainsFunc(options.Plan, func(entry NewOffset) bool { return entry.isFor(group.Name) }) {
				reset.Busy, skipped = append(reset.Busy, group.Name), append(skipped, busy)
			}
			continue
		}
		plans[i], err = options.plan(ctx, brokers, group.Name, picked)
		faults = multierror.Append(faults, busy, err)
		if err == nil && topicsErr == nil && len(plans[i]) == 0 && !selection.All {
			faults = multierror.Append(faults, refusal(kerr.GroupIDNotFound, "There is nothing to reset for group '%s': it has no offsets, or the file has none for it.", group.Name))
		}
	}
	if err := faults.ErrorOrNil(); err != nil {
		return OffsetReset{}, err
	}
	faults = multierror.Append(faults, skipped...)
	for _, plan := range plans {
		if !options.DryRun && len(plan) > 0 {
			plan, err = brokers.commit(ctx, plan)
			faults = multierror.Append(faults, err)
		}
		reset.Offsets = append(reset.Offsets, plan...)
	}
	return reset, faults.ErrorOrNil()
}

func (o ResetOptions) plan(ctx context.Context, brokers liveBrokers, group string, partitions []client.Partition) ([]NewOffset, error) {
	committed, err := brokers.committedOffsets(ctx, group)
	if err != nil {
		return nil, err
	}
	wanted := map[client.Partition]int64{}
	switch {
	case o.Plan != nil:
		for _, entry := range o.Plan {
			if entry.isFor(group) {
				wanted[entry.Partition] = entry.Offset
			}
		}
		partitions = sortedPartitions(wanted)
	case o.AllTopics:
		partitions = sortedPartitions(committed)
		layout, err := brokers.layoutOf(ctx, partitions)
		if err != nil {
			return nil, err
		}
		partitions = existingAmong(layout, partitions)
	}
	if o.At != nil {
		if wanted, err = brokers.offsetsAt(ctx, partitions, *o.At); err != nil {
			return nil, err
		}
		maps.DeleteFunc(wanted, func(_ client.Partition, offset int64) bool { return offset < 0 })
	}
	starts, ends, err := brokers.bounds(ctx, partitions)
	faults := multierror.Append(err)
	var plan []NewOffset
	for _, partition := range partitions {
		entry := NewOffset{Group: group, Partition: partition}
		if previous, found := committed[partition]; found {
			entry.Previous = &previous
		}
		offset, found := wanted[partition]
		switch {
		case found:
		case o.Offset != nil:
			offset = *o.Offset
		case o.Shift != nil && entry.Previous == nil:
			faults = multierror.Append(faults, fmt.Errorf("%s: group %s has no offset there to shift; name only partitions that have one", partition, group))
		case o.Shift != nil:
			offset = *entry.Previous + min(*o.Shift, math.MaxInt64-*entry.Previous)
		case o.At == nil && entry.Previous != nil:
			offset = *entry.Previous
		default:
			offset = ends[partition]
		}
		if entry.Offset = min(max(offset, starts[partition]), ends[partition]); entry.Offset != offset {
			entry.Requested = &offset
		}
		plan = append(plan, entry)
	}
	return plan, faults.ErrorOrNil()
}

// commit returns the part of one group's plan that was committed.
func (b liveBrokers) commit(ctx context.Context, plan []NewOffset) ([]NewOffset, error) {
	group := plan[0].Group
	var offsets kadm.Offsets
	for _, entry := range plan {
		offsets.AddOffset(entry.Topic, entry.Index, entry.Offset, -1)
	}
	answers, err := kadm.NewClient(b.Client).CommitOffsets(ctx, group, offsets)
	if err != nil {
		return nil, groupFault(group, err)
	}
	var faults *multierror.Error
	plan = slices.DeleteFunc(plan, func(entry NewOffset) bool {
		err := answers[entry.Topic][entry.Index].Err
		if err != nil {
			faults = multierror.Append(faults, groupFault(group, fmt.Errorf("%s: %w", entry.Partition, err)))
		}
		return err != nil
	})
	return plan, faults.ErrorOrNil()
}
