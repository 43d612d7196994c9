// Package evenout brings brokers near the mean in several measures at once, by small steps from where partitions are.
//
// Traffic depends on who leads as well as on who holds, and a step that helps one measure may harm another, so the exact
// methods of package planner do not apply. This is a local search. It lowers the sum of the squares of the brokers'
// deviations, changes leaders before it copies anything, and prefers the copies that gain most for their bytes. No
// step puts a partition in fewer racks.
//
// The same problem always gets the same answer. Nothing here does I/O or takes a lock.
package evenout

import (
	"cmp"
	"slices"

	"klamm/daemon/internal/meta"
)

// Measure is something that brokers should have equally much of.
type Measure int

// The measures.
const (
	Replicas Measure = iota
	Leaders          // preferred ones
	Bytes            // in proportion to the brokers' capacities
	Traffic          // bytes a second over the network, in and out, copies to followers included
	measures
)

func (m Measure) String() string { return [...]string{"replicas", "leaders", "bytes", "traffic"}[m] }

// Problem is a cluster and what is wanted of it.
type Problem struct {
	Brokers    []Broker
	Partitions []Partition
	// Trivial has the measures that count, each with a difference that is too small to matter.
	Trivial map[Measure]float64

	// Unless zero, these bound the answer.
	ChangesMax   int
	CopyBytesMax int64
	// FirstCopyAnySize lets a partition move that is larger than CopyBytesMax.
	FirstCopyAnySize bool
}

// Broker is a place for replicas.
type Broker struct {
	ID     meta.BrokerID
	Rack   string // empty: a rack of its own
	Closed bool   // it neither gives nor takes, and is no part of the mean; nor is one that is not listed
	// CapacityBytes is zero if it is unknown, and RoomBytes then sets no limit.
	CapacityBytes, RoomBytes int64
}

// Partition is a partition as it is now.
type Partition struct {
	Replicas  []meta.BrokerID // the preferred leader first
	SizeBytes int64
	Flow      Flow
	Pinned    bool // it counts, and does not change
}

// Flow is what clients write to a partition and read from it, in bytes a second.
type Flow struct{ In, Out float64 }

// Carried is the Traffic that the flow gives to the replica at that position.
func (f Flow) Carried(position, replicas int) float64 {
	if position == 0 {
		return f.In*float64(replicas) + f.Out
	}
	return f.In
}

// Deviation is how far one broker is from the mean.
type Deviation struct {
	Broker  meta.BrokerID
	Measure Measure
	Share   float64 // 0.25 is a quarter above
}

// Deviations lists those beyond the tolerance, the largest first.
func Deviations(problem Problem, tolerance float64) (found []Deviation) {
	for _, h := range newSearch(problem, tolerance).hosts {
		for m := range measures {
			if share := h.deviation(m); max(share, -share) > tolerance {
				found = append(found, Deviation{h.ID, m, share})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Deviation) int { return cmp.Compare(max(b.Share, -b.Share), max(a.Share, -a.Share)) })
	return found
}

// Solve returns the new replicas of the partitions that change, by their place in the problem. It stops once every
// broker is within the tolerance, or no step is worth taking.
func Solve(problem Problem, tolerance float64) map[int][]meta.BrokerID {
	s := newSearch(problem, tolerance)
	for _, copying := range []bool{false, true, false} {
		for s.improve(copying) { // the work is in the condition
		}
	}
	return s.changed
}

// hotMargin is how far above the mean one partition must put its leader to be called too hot.
const hotMargin = 0.1

// TooHot lists the partitions that alone put their leader above the mean of the traffic, the hottest first.
func TooHot(problem Problem) []int {
	hot, _ := tooHot(problem)
	return hot
}

// tooHot also returns how much of such a partition's traffic should count. The whole would raise the mean to where no
// other broker can reach it.
func tooHot(problem Problem) (hot []int, countedMax float64) {
	leading := func(i int) float64 { return problem.Partitions[i].Flow.Carried(0, len(problem.Partitions[i].Replicas)) }
	var busy []int
	total, brokers := 0.0, float64(len(slices.DeleteFunc(slices.Clone(problem.Brokers), func(b Broker) bool { return b.Closed })))
	for i, p := range problem.Partitions {
		if total += leading(i) + p.Flow.In*float64(len(p.Replicas)-1); leading(i) > problem.Trivial[Traffic] {
			busy = append(busy, i)
		}
	}
	slices.SortStableFunc(busy, func(i, j int) int { return cmp.Compare(leading(j), leading(i)) })
	mean := total / brokers
	for _, i := range busy {
		if brokers < 2 || leading(i) <= (1+hotMargin)*total/brokers {
			break
		}
		hot, total, brokers = append(hot, i), total-leading(i), brokers-1
	}
	// If the others are idle it must still count, or two such partitions could share a broker.
	return hot, max(total/brokers, mean/2)
}
