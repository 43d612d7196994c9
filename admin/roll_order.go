package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// rollOrder groups the brokers that are left into turns. Sick ones go first: stopping them costs nothing, and they may keep
// the others from being safe to stop. The controller goes last, so that its role moves only once.
func rollOrder(c *condition, records map[int32]client.BrokerRecord, taken []int32, byRack bool) (turns [][]int32, skipped []int32, _ error) {
	sick, racks := map[int32]bool{}, map[int32]string{}
	for _, p := range c.partitions {
		inSync := c.inSync(p)
		for _, id := range p.Replicas {
			sick[id] = sick[id] || !slices.Contains(inSync, id) && (p.Move == nil || !slices.Contains(p.Move.Adding, id))
			racks[id] = records[id].Rack
		}
	}
	for _, broker := range c.Brokers {
		sick[broker.ID], racks[broker.ID] = sick[broker.ID] || !c.answers(broker.ID), broker.Rack
	}
	var faults *multierror.Error
	var left []int32
	skipped = []int32{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(sick)), maps.Keys(c.States))))) {
		switch _, known := sick[id]; {
		case slices.Contains(taken, id):
		case c.State(id) == client.Retired || !c.Live(id) && (c.State(id) == client.Maintenance || !known):
			skipped = append(skipped, id)
		case c.State(id) == client.Retiring:
			faults = multierror.Append(faults, fmt.Errorf("broker %d is retiring, which a restart would hold up; first run: klamm brokers retire %[1]d --wait", id))
		case !c.Live(id) && records[id].Address == "":
			faults = multierror.Append(faults, fmt.Errorf("broker %d is down, and its host is unknown; start it, or run: klamm brokers retire %[1]d", id))
		case byRack && racks[id] == "":
			faults = multierror.Append(faults, fmt.Errorf("broker %d has no rack; set broker.rack on it, or leave out --by-rack", id))
		default:
			left = append(left, id)
		}
	}
	turns = append([][]int32{}, groupBy(left, func(id int32) string {
		if byRack {
			return racks[id]
		}
		return fmt.Sprint(id)
	})...)
	rank := func(turn []int32) int {
		switch {
		case slices.ContainsFunc(turn, func(id int32) bool { return sick[id] }):
			return 0
		case slices.Contains(turn, c.Controller):
			return 2
		}
		return 1
	}
	slices.SortStableFunc(turns, func(a, b []int32) int { return cmp.Compare(rank(a), rank(b)) })
	return turns, skipped, faults.ErrorOrNil()
}

// neverSpared lists, each once, the partitions that have too few replicas to do without one of the turns.
func (c *condition) neverSpared(turns [][]int32) []AtRisk {
	found := map[client.Partition]AtRisk{}
	for _, turn := range turns {
		for _, p := range c.atRisk(turn) {
			if p.Never {
				found[p.Partition] = p
			}
		}
	}
	never := []AtRisk{}
	for _, name := range sortedPartitions(found) {
		never = append(never, found[name])
	}
	return never
}
