package planner

import (
	"math"
	"slices"
)

// The search for the best spread is bounded by size and by steps, never by time, so that it
// gives the same answer on every machine. Beyond these, the choices of evenCounts stand.
const (
	spreadChoicesMax = 200_000
	spreadStepsMax   = 60_000_000
)

// spreadTopics finds, among the boards that are as even and copy as little as this one, the
// one whose topics are spread best. It writes the board out as a flow,
//
//	slot → slot in a rack → topic on a broker → broker → sink
//
// and cancels negative cycles. Each cycle leaves a valid board, so it can stop at any point.
func (b *board) spreadTopics() {
	choices, replicas, changed := 0, 0, false
	for i := range b.slots {
		s := &b.slots[i]
		replicas += s.want
		if s.want > s.pinned {
			choices += len(s.choices)
			changed = changed || len(s.was) != s.want || slices.ContainsFunc(s.now, func(on broker) bool { return s.copies(on) > 0 })
		}
	}
	if !changed || choices > spreadChoicesMax {
		return
	}
	n, candidates := b.network(replicas)
	n.cancelNegativeCycles(spreadStepsMax)
	for i := range b.slots {
		s := &b.slots[i]
		for _, on := range s.now[s.pinned:] {
			b.count(s, on, -1)
		}
		s.now = s.now[:s.pinned]
	}
	for _, seat := range candidates {
		if n.arcs[seat.arc].flow > 0 {
			seat.slot.now = append(seat.slot.now, seat.on)
			b.count(seat.slot, seat.on, 1)
		}
	}
}

// candidate is the arc whose flow says whether a slot is on a broker.
type candidate struct {
	slot *slot
	on   broker
	arc  int
}

func (b *board) network(replicas int) (*network, []candidate) {
	// Each weight is more than a cycle can gain from all the lesser aims together.
	copyWeight := int64(2*replicas + 2*spreadChoicesMax)
	loadWeight := copyWeight * spreadChoicesMax

	n := &network{nodes: len(b.load)} // the brokers come first
	sink := n.node()
	least := slices.Min(b.load)
	for on, load := range b.load {
		n.arcs = append(n.arcs, arc{from: on, to: sink, flow: load - least, most: math.MaxInt, squared: loadWeight})
	}
	topicNodes := map[[2]int]int{}
	topicNode := func(s *slot, on broker) int {
		if b.ofTopic[s.topic] == nil {
			return int(on)
		}
		key := [2]int{s.topic, int(on)}
		if topicNodes[key] == 0 {
			topicNodes[key] = n.node()
			n.arcs = append(n.arcs, arc{from: topicNodes[key], to: int(on), flow: int(b.ofTopic[s.topic][on]), most: math.MaxInt, squared: 1})
		}
		return topicNodes[key]
	}
	var candidates []candidate
	for i := range b.slots {
		s := &b.slots[i]
		if s.want == s.pinned {
			continue
		}
		pinned, free := s.now[:s.pinned], s.now[s.pinned:]
		// A slot that doubles up in a rack has run out of racks, and must stay in them all.
		doubles := slices.ContainsFunc(free, func(on broker) bool { return b.inRack(s.now, on) > 1 })
		slotNode, rackNodes := n.node(), map[int]int{}
		for _, on := range s.choices {
			covered := b.inRack(pinned, on) > 0
			if slices.Contains(pinned, on) || covered && !doubles {
				continue
			}
			if rackNodes[b.rack[on]] == 0 {
				rackNodes[b.rack[on]] = n.node()
				intoRack := arc{from: slotNode, to: rackNodes[b.rack[on]], flow: b.inRack(free, on), most: 1}
				if doubles {
					intoRack.most = len(free)
				}
				if doubles && !covered {
					intoRack.least = 1
				}
				n.arcs = append(n.arcs, intoRack)
			}
			ontoBroker := arc{from: rackNodes[b.rack[on]], to: topicNode(s, on), most: 1, each: copyWeight * int64(s.copies(on))}
			if slices.Contains(free, on) {
				ontoBroker.flow = 1
			}
			candidates = append(candidates, candidate{s, on, len(n.arcs)})
			n.arcs = append(n.arcs, ontoBroker)
		}
	}
	return n, candidates
}
