package restore

import (
	"fmt"
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Partition is where a partition is restored, and who leads it.
type Partition struct {
	ID        meta.PartitionID
	Replicas  []meta.BrokerID
	Leader    meta.BrokerID
	ISR       []meta.BrokerID
	End       meta.Offset // of the leader's log, or NoOffset
	Certainty Certainty
}

// place takes the partition's assignment as the copy has it, which may be empty, and its logs.
func (p *planner) place(id meta.PartitionID, saved meta.Assignment, logs []heldLog) Partition {
	assigned, ends := saved.Origin(), endsOf(logs)
	partition := Partition{ID: id, Replicas: assigned, Leader: meta.NoBroker, End: meta.NoOffset, Certainty: Known}
	note := func(certainty Certainty, detail string) {
		if partition.Certainty != Lost && certainty != Known {
			partition.Certainty = certainty
		}
		p.note(certainty, "partitions", id.String(), detail)
	}
	if saved.Moving() {
		note(Inferred, "their move had not ended, and is not replayed")
	}
	unseen := meta.Keep(assigned, func(broker meta.BrokerID) bool { return !p.whole[broker] })
	if len(logs) == 0 {
		if partition.ISR = unseen; len(unseen) > 0 {
			note(Inferred, "only on disks that were not given; they get a leader when those brokers start")
		} else {
			note(Lost, "no disk has a log; they stay offline until an unclean election starts them empty")
		}
		return partition
	}
	holders := slices.Compact(slices.Sorted(slices.Values(meta.Map(logs, func(log heldLog) meta.BrokerID { return log.broker }))))
	if len(assigned) == 0 { // The first replica is the preferred leader, so each broker gets its share of those.
		first := int(id.Index) % len(holders)
		partition.Replicas = slices.Concat(holders[first:], holders[:first])
		note(Inferred, "their replicas are where their logs are; which was the preferred leader is not known")
	}
	strangers := meta.Without(slices.Sorted(maps.Keys(ends)), partition.Replicas...)
	best, equal := rules.BestAndEqual(slices.Concat(partition.Replicas, strangers), ends)
	// A log outside the assignment that is as good as the best has arrived since the copy. A lesser one is left over from before.
	for _, arrived := range meta.Without(equal, partition.Replicas...) {
		left := slices.IndexFunc(partition.Replicas, func(broker meta.BrokerID) bool { return p.whole[broker] && !slices.Contains(holders, broker) })
		if left >= 0 {
			partition.Replicas = slices.Replace(slices.Clone(partition.Replicas), left, left+1, arrived)
		} else if arrived == best {
			partition.Replicas = append(slices.Clip(partition.Replicas), arrived)
		}
	}
	partition.Leader, partition.ISR = rules.BestAndEqual(partition.Replicas, ends)
	for _, broker := range meta.Without(holders, partition.Replicas...) {
		p.note(Inferred, "logs", fmt.Sprintf("%v on broker %d", id, broker), "left over from a move; they stay on the disks, unused, until you remove them")
	}
	partition.End = ends[partition.Leader].Offset
	switch {
	case len(assigned) > 0 && !slices.Equal(assigned, partition.Replicas):
		note(Inferred, "they have moved since the copy, and are restored where their logs are")
	case len(meta.Without(unseen, holders...)) > 0:
		note(Inferred, "led by the best log that was given; what another has beyond it will be set aside")
	case partition.Certainty == Known:
		note(Known, "where they were, each led by its best log")
	}
	return partition
}

// endsOf leaves out the log of a leader that was deposed before it committed anything, if another replica knows of records
// that were committed in their place. Its later epoch would otherwise outrank them.
func endsOf(logs []heldLog) map[meta.BrokerID]rules.LogEnd {
	ends := map[meta.BrokerID]rules.LogEnd{}
	for _, log := range logs {
		if log.HighWatermark <= log.EpochStart && slices.ContainsFunc(logs, func(other heldLog) bool {
			return other.LastEpoch < log.LastEpoch && other.HighWatermark > log.EpochStart
		}) {
			continue
		}
		// A broker that stopped in the middle of a move between its disks has two.
		if other, twice := ends[log.broker]; !twice || log.LastEpoch > other.LastEpoch || log.LastEpoch == other.LastEpoch && log.End > other.Offset {
			ends[log.broker] = rules.LogEnd{LastEpoch: log.LastEpoch, Offset: log.End}
		}
	}
	return ends
}
