package api

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/group"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// What is stored in ZooKeeper is recorded in the same commit. These changes are not, so their events follow them.

// offsetsByPartition is the values of an event.
type offsetsByPartition map[meta.PartitionID]meta.Offset

// recordOffsets makes one event for each topic in which an offset has changed, so that each can be shown or hidden.
func (h *Handler) recordOffsets(ctx context.Context, event events.Event, before, after offsetsByPartition) {
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, partitions := range meta.ByTopic(all) {
		spell := func(offsets offsetsByPartition) map[string]string {
			values := map[string]string{}
			for _, id := range partitions {
				if offset, has := offsets[id]; has && offset != meta.NoOffset {
					values[id.String()] = strconv.FormatInt(int64(offset), 10)
				}
			}
			return values
		}
		if event.Topic = partitions[0].Topic; event.Changed(spell(before), spell(after)) {
			h.History.Record(ctx, event)
		}
	}
}

func offsetsOf(fetched []group.Fetched) offsetsByPartition {
	offsets := offsetsByPartition{}
	for _, one := range fetched {
		offsets[one.Partition] = one.Next
	}
	return offsets
}

// commitFromOutside stores the offsets of a client that is no member of the group. A tool that resets offsets looks just
// like a consumer that assigns itself partitions, and the latter's progress would drown the history. So of one
// connection's commits only the first is recorded, and any that goes back.
func (h *Handler) commitFromOutside(ctx context.Context, caller *wire.Caller, commit group.Commit) error {
	replaced, err := h.Groups.Replace(ctx, commit)
	if err != nil {
		return err
	}
	rewinds := !slices.EqualFunc(replaced, commit.Offsets, func(old group.Fetched, next group.Committed) bool { return old.Next <= next.Next })
	if caller.CommittedFor != commit.Group || rewinds {
		after := offsetsByPartition{}
		for _, committed := range commit.Offsets {
			after[committed.Partition] = committed.Next
		}
		h.recordOffsets(ctx, events.Event{Kind: events.Offsets, Group: commit.Group, Summary: "set the offsets of group " + commit.Group}, offsetsOf(replaced), after)
	}
	caller.CommittedFor = commit.Group
	return nil
}
