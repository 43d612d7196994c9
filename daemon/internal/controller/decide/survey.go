package decide

import (
	"maps"
	"slices"

	"klamm/daemon/internal/balancer"
	"klamm/daemon/internal/meta"
)

// Survey shows the cluster to the balancer, with what has happened since the last call. It only copies pointers, since
// it runs in the loop that handles failover. The function that it returns does the rest, on any goroutine.
func (s *State) Survey() func() balancer.Cluster {
	cluster := balancer.Cluster{Doings: s.unreported}
	s.unreported = balancer.Doings{}

	failed := map[*PartitionState][]meta.BrokerID{}
	for _, id := range slices.Sorted(maps.Keys(s.brokers)) {
		b := s.brokers[id]
		if b.live || len(b.hosted) > 0 || b.state != meta.Active {
			cluster.Brokers = append(cluster.Brokers, balancer.Broker{ID: id, Rack: b.Rack, Live: b.live, ShuttingDown: b.shuttingDown, Broker: s.states.Brokers[id]})
		}
		for p := range b.faults {
			if s.fault(id, p) == meta.LogFailed {
				failed[p.PartitionState] = append(failed[p.PartitionState], id)
			}
		}
	}
	for _, j := range s.jobs.active {
		read := j.Job
		read.Status.Moves = slices.Clone(read.Status.Moves)
		cluster.Jobs = append(cluster.Jobs, read)
	}
	var states []*PartitionState
	for _, t := range s.topics {
		for _, p := range t.partitions {
			if !t.deleting && t.idQuery == nil && !p.damaged {
				states = append(states, p.PartitionState)
			}
		}
	}

	return func() balancer.Cluster {
		slices.SortFunc(states, func(a, b *PartitionState) int { return a.ID.Compare(b.ID) })
		cluster.Partitions = meta.Map(states, func(p *PartitionState) balancer.Partition {
			return balancer.Partition{ID: p.ID, TopicID: p.TopicID, Assignment: p.Assignment, Leader: p.Leader, ISR: p.ISR, Failed: failed[p]}
		})
		return cluster
	}
}
