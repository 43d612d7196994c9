package planner

import (
	"klamm/daemon/internal/evenout"
	"klamm/daemon/internal/meta"
)

// loadTolerance is how near the mean EvenLoad brings each broker. Traffic is never steady enough for less to be worth a change.
const loadTolerance = 0.05

// evenLoad first makes the changes that the problem demands, such as emptying a broker.
func evenLoad(problem Problem) Solution {
	problem.Goal = LeastChange
	solution := Solve(problem)

	rest := evenout.Problem{Trivial: map[evenout.Measure]float64{evenout.Traffic: 0}}
	var spentBytes int64
	arrivingBytes := map[int32]int64{}
	for i, p := range problem.Partitions {
		for _, id := range meta.Without(solution.Replicas[i], p.Replicas...) {
			spentBytes, arrivingBytes[id] = spentBytes+p.SizeBytes, arrivingBytes[id]+p.SizeBytes
		}
		rest.Partitions = append(rest.Partitions, evenout.Partition{
			Replicas: meta.BrokerIDs(solution.Replicas[i]), SizeBytes: p.SizeBytes, Pinned: p.Pinned || len(p.Vacate) > 0,
			Flow: evenout.Flow{In: p.BytesInPerSecond, Out: p.BytesOutPerSecond},
		})
	}
	for _, b := range problem.Brokers {
		rest.Brokers = append(rest.Brokers, evenout.Broker{
			ID: meta.BrokerID(b.ID), Rack: b.Rack, Closed: !b.takesReplicas(), CapacityBytes: b.CapacityBytes, RoomBytes: b.RoomBytes - arrivingBytes[b.ID],
		})
	}
	if problem.CopyBytesMax > 0 {
		rest.CopyBytesMax = max(problem.CopyBytesMax-spentBytes, 1)
	}
	for i, replicas := range evenout.Solve(rest, loadTolerance) {
		solution.Replicas[i] = meta.Int32s(replicas)
	}
	solution.TooHot = evenout.TooHot(rest)
	return solution
}

// TrafficPerSecond is the bytes that go over the network of the broker at that position among so many replicas: what
// clients write and read, and the copies from the leader to its followers.
func (p Partition) TrafficPerSecond(position, replicas int) float64 {
	return evenout.Flow{In: p.BytesInPerSecond, Out: p.BytesOutPerSecond}.Carried(position, replicas)
}
