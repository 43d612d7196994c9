package reassign

import (
	"maps"
	"slices"

	"klamm/daemon/client"
	"klamm/daemon/planner"
)

// newProposal lists the partitions that were planned for, and sums up all that counted for each broker.
func newProposal(layout *client.Layout, names []client.Partition, problem planner.Problem, solution planner.Solution, sized bool) Proposal {
	counter := func(known bool) *int64 {
		if known {
			return new(int64)
		}
		return nil
	}
	empty := func() Load {
		return Load{Bytes: counter(sized), BytesPerSecond: counter(problem.Goal == planner.EvenLoad)}
	}
	proposal := Proposal{Current: newPlan(), Proposed: newPlan(), Changes: newPlan(), BytesToCopy: counter(sized), Deferred: solution.Deferred}
	brokers := map[int32]*BrokerChange{}
	broker := func(id int32) *BrokerChange {
		if brokers[id] == nil {
			brokers[id] = &BrokerChange{Broker: id, Before: empty(), After: empty(), State: layout.State(id)}
		}
		return brokers[id]
	}
	for _, live := range layout.Brokers {
		broker(live.ID).Live, broker(live.ID).Rack = true, live.Rack
	}
	for i, p := range problem.Partitions {
		after := solution.Replicas[i]
		if !p.Pinned {
			proposal.Current.add(names[i], p.Replicas)
			proposal.Proposed.add(names[i], after)
		}
		if !slices.Equal(p.Replicas, after) {
			proposal.Changes.add(names[i], after)
		}
		for position, id := range p.Replicas {
			broker(id).Before.add(p, position, len(p.Replicas))
		}
		for position, id := range after {
			broker(id).After.add(p, position, len(after))
			if !slices.Contains(p.Replicas, id) {
				if proposal.ReplicasToCopy++; sized {
					*proposal.BytesToCopy += p.SizeBytes
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		proposal.Brokers = append(proposal.Brokers, *brokers[id])
	}
	for _, i := range solution.TooHot {
		proposal.TooHot = append(proposal.TooHot, names[i])
	}
	return proposal
}

func (l *Load) add(p planner.Partition, position, replicas int) {
	if l.Replicas++; position == 0 {
		l.Leaders++
	}
	if l.Bytes != nil {
		*l.Bytes += p.SizeBytes
	}
	if l.BytesPerSecond != nil {
		*l.BytesPerSecond += int64(p.TrafficPerSecond(position, replicas))
	}
}
