package planner

import (
	"cmp"
	"slices"

	"klamm/daemon/internal/meta"
)

// keepWithinBudget puts partitions back as they were until the rest copy no more than
// CopyBytesMax, and returns how many. It keeps the changes that a partition itself needs
// first, then those that do most for the balance, and none that would harm it alone.
func (c *cluster) keepWithinBudget(after [][]int32) (deferred int) {
	type change struct {
		Partition
		index     int
		copyBytes int64
		needed    bool
	}
	var changes []change
	var total int64
	weight := map[int32]float64{}
	unit := func(p Partition) float64 {
		if c.Goal == EvenBytes {
			return float64(p.SizeBytes)
		}
		return 1
	}
	for i, p := range c.Partitions {
		for _, id := range p.Replicas {
			weight[id] += unit(p)
		}
		if copies := len(meta.Without(after[i], p.Replicas...)); copies > 0 {
			stay, _ := c.staying(p.Replicas)
			next, _ := c.staying(after[i])
			needed := len(stay) < len(p.Replicas) || len(stay) != p.Factor || c.span(stay) < c.span(next)
			changes = append(changes, change{p, i, int64(copies) * p.SizeBytes, needed})
			total += int64(copies) * p.SizeBytes
		}
	}
	if total <= c.CopyBytesMax {
		return 0
	}
	slices.SortStableFunc(changes, func(x, y change) int {
		if c.Goal == EvenBytes {
			return cmp.Compare(y.copyBytes, x.copyBytes)
		}
		return cmp.Compare(x.copyBytes, y.copyBytes)
	})
	left := c.CopyBytesMax
	for _, needed := range []bool{true, false} {
		for _, change := range changes {
			if change.needed != needed {
				continue
			}
			leaving, coming := meta.Without(change.Replicas, after[change.index]...), meta.Without(after[change.index], change.Replicas...)
			harm := 0.0
			for _, id := range coming {
				harm += weight[id] + unit(change.Partition)
			}
			for _, id := range leaving {
				harm -= weight[id]
			}
			if change.copyBytes > left || !needed && harm > 0 {
				after[change.index] = slices.Clone(change.Replicas)
				deferred++
				continue
			}
			left -= change.copyBytes
			for _, id := range coming {
				weight[id] += unit(change.Partition)
			}
			for _, id := range leaving {
				weight[id] -= unit(change.Partition)
			}
		}
	}
	return deferred
}

func (c *cluster) span(brokers []broker) int {
	racks := map[int]bool{}
	for _, b := range brokers {
		racks[c.rack[b]] = true
	}
	return len(racks)
}
