package planner

// network is a flow with convex costs.
type network struct {
	nodes int
	arcs  []arc
}

// arc costs each·flow + squared·flow².
type arc struct {
	from, to          int
	flow, least, most int
	each, squared     int64
}

func (n *network) node() int {
	n.nodes++
	return n.nodes - 1
}

// step is how Bellman-Ford last reached a node: by changing an arc's flow by one.
type step struct {
	from   int
	arc    *arc // nil: not reached
	change int
}

// cancelNegativeCycles lowers the cost until it is least, or it has looked at stepsMax arcs.
func (n *network) cancelNegativeCycles(stepsMax int) {
	distance, reached := make([]int64, n.nodes), make([]step, n.nodes)
	for improved := true; improved && stepsMax > 0; stepsMax -= len(n.arcs) {
		improved = false
		for i := range n.arcs {
			a := &n.arcs[i]
			if d := distance[a.from] + a.each + a.squared*int64(2*a.flow+1); a.flow < a.most && d < distance[a.to] {
				distance[a.to], reached[a.to], improved = d, step{a.from, a, 1}, true
			}
			if d := distance[a.to] - a.each - a.squared*int64(2*a.flow-1); a.flow > a.least && d < distance[a.from] {
				distance[a.from], reached[a.from], improved = d, step{a.to, a, -1}, true
			}
		}
		cancelCycles(reached)
	}
}

// cancelCycles sends a unit round each cycle among the steps; such a cycle is always negative.
func cancelCycles(reached []step) {
	walk := make([]int32, len(reached)) // which walk came by first
	for start := range reached {
		node, mark := start, int32(start+1)
		for walk[node] == 0 && reached[node].arc != nil {
			walk[node] = mark
			node = reached[node].from
		}
		if walk[node] != mark {
			continue
		}
		for reached[node].arc != nil {
			taken := reached[node]
			taken.arc.flow += taken.change
			reached[node], node = step{}, taken.from
		}
	}
}
