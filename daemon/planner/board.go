package planner

import (
	"cmp"
	"slices"
)

// broker is a position in Problem.Brokers.
type broker int32

// slot is something that wants to be on a number of distinct brokers.
type slot struct {
	topic     int
	sizeBytes int64
	want      int
	was       []broker // where it costs no copy
	now       []broker
	pinned    int      // this many at the start of was, and of now, must stay
	choices   []broker // where the others may be
}

// copies is 1 if being on the broker takes a copy.
func (s *slot) copies(on broker) int {
	if slices.Contains(s.was, on) {
		return 0
	}
	return 1
}

// board is slots on brokers. Once filled, each slot spans as many racks as it can, and every
// later move keeps that so.
type board struct {
	rack    []int
	slots   []slot
	load    []int
	bytes   []int64
	ofTopic [][]int32 // load by topic and broker; nil for a topic with one slot, which has no spread
}

func newBoard(rack []int, slots []slot) *board {
	b := &board{rack: rack, slots: slots, load: make([]int, len(rack)), bytes: make([]int64, len(rack))}
	for i := range slots {
		if topic := slots[i].topic; topic == len(b.ofTopic) {
			b.ofTopic = append(b.ofTopic, nil)
		} else if b.ofTopic[topic] == nil {
			b.ofTopic[topic] = make([]int32, len(rack))
		}
	}
	for i := range slots {
		for _, on := range slots[i].was {
			b.count(&slots[i], on, 1)
		}
	}
	return b
}

func (b *board) count(s *slot, on broker, change int) {
	b.load[on] += change
	b.bytes[on] += int64(change) * s.sizeBytes
	if loads := b.ofTopic[s.topic]; loads != nil {
		loads[on] += int32(change)
	}
}

// crowding is how many more of the slot's topic one broker has than another.
func (b *board) crowding(s *slot, on, than broker) int {
	if loads := b.ofTopic[s.topic]; loads != nil {
		return int(loads[on] - loads[than])
	}
	return 0
}

// inRack counts those of the brokers that share a rack with another.
func (b *board) inRack(brokers []broker, of broker) (count int) {
	for _, on := range brokers {
		if b.rack[on] == b.rack[of] {
			count++
		}
	}
	return count
}

func (b *board) canMove(s *slot, from, to broker) bool {
	return slices.Contains(s.now[s.pinned:], from) && !slices.Contains(s.now, to) &&
		(b.rack[from] == b.rack[to] || b.inRack(s.now, to) == 0 || b.inRack(s.now, from) > 1) &&
		slices.Contains(s.choices, to)
}

func (b *board) move(s *slot, from, to broker) {
	s.now[slices.Index(s.now, from)] = to
	b.count(s, from, -1)
	b.count(s, to, 1)
}

// fill places every slot with the fewest copies that its racks allow.
func (b *board) fill() {
	for i := range b.slots {
		s := &b.slots[i]
		b.place(s, func(x, y broker) int { return cmp.Or(b.load[x]-b.load[y], b.crowding(s, x, y)) })
	}
}

// place prefers a rack that the slot lacks, then a broker that needs no copy, then the lighter.
func (b *board) place(s *slot, compare func(x, y broker) int) {
	s.now = append(make([]broker, 0, s.want), s.was[:s.pinned]...)
	for _, on := range s.was[s.pinned:] {
		b.count(s, on, -1)
	}
	lightest := func(among []broker, newRack bool) broker {
		best := broker(-1)
		for _, on := range among {
			if (best < 0 || compare(on, best) < 0) && !slices.Contains(s.now, on) && (!newRack || b.inRack(s.now, on) == 0) {
				best = on
			}
		}
		return best
	}
	for _, newRack := range []bool{true, false} {
		for _, among := range [][]broker{s.was, s.choices} {
			for len(s.now) < s.want {
				on := lightest(among, newRack)
				if on < 0 {
					break
				}
				s.now = append(s.now, on)
				b.count(s, on, 1)
			}
		}
	}
}
