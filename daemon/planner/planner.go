// Package planner decides where replicas should be. It does no I/O and takes no locks, so both the
// commands and the controller can call it.
//
// Solve rearranges existing partitions, and the same problem always gets the same answer.
// Its aims, each pursued only as far as the earlier ones allow:
//
//  1. Each partition spans as many racks as it can (board.go).
//  2. Brokers hold equally many replicas (even.go), or equally many bytes (bytes.go), and none more than it has room for (capacity.go).
//  3. As few replicas as possible are copied (even.go).
//  4. Each topic is spread over the brokers (spread.go).
//  5. Brokers are preferred leader equally often, which is aims 2 and 3 over again.
//
// "Equally" means the least sum of squares. Among assignments of this kind that also gives the
// lowest maximum and the highest minimum.
package planner

import (
	"slices"

	"klamm/daemon/internal/meta"
)

// Goal says what is worth copying replicas for.
type Goal int

// The goals.
const (
	// EvenCounts mends racks and evens out the number of replicas.
	EvenCounts Goal = iota
	// EvenBytes mends racks and evens out their sizes.
	EvenBytes
	// LeastChange moves no replica that may stay and keeps every preferred leader that stays.
	// The aims guide only the choices that are left.
	LeastChange
	// EvenLoad is LeastChange, and then evens out traffic: by changing preferred leaders, which copies nothing,
	// and by moving replicas only where that is not enough.
	EvenLoad
)

// Problem is a cluster and what is wanted of it.
type Problem struct {
	// Brokers may hold replicas; any other broker must give up all that it has.
	Brokers    []Broker
	Partitions []Partition
	Goal       Goal
	// CopyBytesMax, unless zero, leaves out the changes that would copy more than this.
	CopyBytesMax int64
}

// Broker is a place for replicas.
type Broker struct {
	ID   int32
	Rack string // empty: a rack of its own
	// Down means that it receives nothing. Under LeastChange it keeps what it has.
	Down bool
	// Cordoned means that it keeps what it has, and receives nothing.
	Cordoned bool
	// Maintenance is Cordoned, and it stays the preferred leader of the same partitions.
	Maintenance bool

	// CapacityBytes is the size of its disks, or zero if that is unknown. If every broker has one, EvenBytes fills them
	// in proportion. RoomBytes is how much more they take, which counts only along with a capacity.
	CapacityBytes, RoomBytes int64
}

func (b Broker) takesReplicas() bool { return !b.Down && !b.Cordoned && !b.Maintenance }

// Partition is a partition as it is now.
type Partition struct {
	Topic     string
	Replicas  []int32 // the preferred leader first
	Factor    int     // how many it should have; there must be enough brokers
	SizeBytes int64

	Pinned bool    // it counts as load, and stays as it is
	Vacate []int32 // brokers that must give up their replicas of it
	// What clients write and read, for EvenLoad.
	BytesInPerSecond, BytesOutPerSecond float64
}

// Solution is the replicas of each of the problem's partitions.
type Solution struct {
	Replicas [][]int32
	Deferred int // partitions left as they are because of CopyBytesMax
	// TooHot has, for EvenLoad, the places of the partitions that alone put their leader above the mean, the hottest first.
	TooHot []int
}

// Solve plans.
func Solve(problem Problem) Solution {
	if problem.Goal == EvenLoad {
		return evenLoad(problem)
	}
	c := newCluster(problem)
	b := c.replicaBoard()
	if problem.Goal == EvenBytes {
		c.weighCapacities(b)
		b.fillByBytes()
		b.evenBytes(c.open)
	} else {
		b.fill()
		b.evenCounts()
		b.spreadTopics()
	}
	c.fitRoom(b)

	solution := Solution{Replicas: make([][]int32, len(problem.Partitions))}
	for i, partition := range problem.Partitions {
		if solution.Replicas[i] = inOldOrder(partition.Replicas, c.ids(b.slots[i].now)); partition.Pinned {
			solution.Replicas[i] = slices.Clone(partition.Replicas)
		}
	}
	if problem.CopyBytesMax > 0 {
		solution.Deferred = c.keepWithinBudget(solution.Replicas)
	}
	c.chooseLeaders(solution.Replicas)
	return solution
}

// cluster translates between a problem and boards, which number brokers and topics from zero.
type cluster struct {
	Problem
	index  map[int32]broker
	rack   []int
	open   []broker // those that may receive
	topics []int    // of each partition
}

func newCluster(problem Problem) *cluster {
	c := &cluster{Problem: problem, index: map[int32]broker{}}
	for i, b := range problem.Brokers {
		c.index[b.ID] = broker(i)
		c.rack = append(c.rack, slices.IndexFunc(problem.Brokers, func(other Broker) bool {
			return other.ID == b.ID || b.Rack != "" && other.Rack == b.Rack
		}))
		if b.takesReplicas() {
			c.open = append(c.open, broker(i))
		}
	}
	numbers := map[string]int{}
	for _, partition := range problem.Partitions {
		if _, seen := numbers[partition.Topic]; !seen {
			numbers[partition.Topic] = len(numbers)
		}
		c.topics = append(c.topics, numbers[partition.Topic])
	}
	return c
}

func (c *cluster) ids(brokers []broker) []int32 {
	return meta.Map(brokers, func(b broker) int32 { return c.Brokers[b].ID })
}

// staying returns those of the brokers that may keep their replicas, the ones that are up first.
func (c *cluster) staying(ids []int32) (all []broker, up int) {
	all = make([]broker, 0, len(ids))
	for _, id := range ids {
		if b, listed := c.index[id]; listed && !c.Brokers[b].Down {
			all = slices.Insert(all, up, b)
			up++
		} else if listed && c.Goal == LeastChange {
			all = append(all, b)
		}
	}
	return all, up
}

func (c *cluster) replicaBoard() *board {
	slots := make([]slot, len(c.Partitions))
	for i, partition := range c.Partitions {
		kept := partition.Replicas
		if len(partition.Vacate) > 0 && !partition.Pinned {
			kept = meta.Without(kept, partition.Vacate...)
		}
		was, up := c.staying(kept)
		s := slot{topic: c.topics[i], sizeBytes: partition.SizeBytes, want: partition.Factor, was: was, choices: c.open}
		if len(partition.Vacate) > 0 {
			s.choices = slices.DeleteFunc(slices.Clone(c.open), func(on broker) bool { return slices.Contains(partition.Vacate, c.Brokers[on].ID) })
		}
		switch {
		case partition.Pinned:
			s.want, s.pinned = len(was), len(was)
		case c.Goal != LeastChange:
			for at, on := range was {
				if !c.Brokers[on].takesReplicas() && s.pinned < s.want {
					was[at], was[s.pinned] = was[s.pinned], on
					s.pinned++
				}
			}
		case up <= s.want:
			s.was = was[:min(len(was), s.want)]
			s.pinned = len(s.was)
		default: // some have to go, and none has to come
			s.was, s.choices = was[:up], was[:up]
			if c.Brokers[was[0]].ID == partition.Replicas[0] {
				s.pinned = 1
			}
		}
		slots[i] = s
	}
	return newBoard(c.rack, slots)
}

// inOldOrder keeps the replicas that stay in their order, and puts newcomers in the gaps.
func inOldOrder(before, after []int32) []int32 {
	newcomers := meta.Without(after, before...)
	ordered := make([]int32, 0, len(after))
	for _, id := range before {
		if slices.Contains(after, id) {
			ordered = append(ordered, id)
		} else if len(newcomers) > 0 {
			ordered, newcomers = append(ordered, newcomers[0]), newcomers[1:]
		}
	}
	return append(ordered, newcomers...)
}

// chooseLeaders reorders replicas. Leadership is placed like a partition with one replica,
// which can be only on the brokers that hold the real ones.
func (c *cluster) chooseLeaders(replicas [][]int32) {
	slots := make([]slot, len(replicas))
	for i, ids := range replicas {
		holders, up := c.staying(ids)
		s := slot{topic: c.topics[i], want: min(up, 1), choices: holders[:up]}
		inMaintenance := func(on broker) bool { return c.Brokers[on].Maintenance }
		if slices.ContainsFunc(s.choices, func(on broker) bool { return !inMaintenance(on) }) {
			s.choices = slices.DeleteFunc(s.choices, inMaintenance)
		}
		if before := c.Partitions[i].Replicas; len(before) > 0 && slices.Contains(ids, before[0]) {
			s.was, _ = c.staying(before[:1])
			if c.Goal == LeastChange || c.Partitions[i].Pinned || slices.ContainsFunc(s.was, inMaintenance) {
				s.want, s.pinned = len(s.was), len(s.was)
			}
		}
		slots[i] = s
	}
	b := newBoard(make([]int, len(c.Brokers)), slots)
	b.fill()
	b.evenCounts()
	for i, ids := range replicas {
		for _, leader := range c.ids(b.slots[i].now) {
			copy(ids[1:], ids[:slices.Index(ids, leader)])
			ids[0] = leader
		}
	}
}
