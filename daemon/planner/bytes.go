package planner

import (
	"cmp"
	"slices"
)

// toleranceDivisor makes two brokers count as even when they differ by under 2% of the mean.
// Sizes change all the time, and without it no cluster would ever be balanced.
const toleranceDivisor = 50

// fillByBytes is fill for sizes: the largest slots choose first, while there is most room.
func (b *board) fillByBytes() {
	order := b.bySize()
	slices.Reverse(order)
	for _, i := range order {
		s := &b.slots[i]
		b.place(s, func(x, y broker) int {
			if s.sizeBytes == 0 {
				return b.load[x] - b.load[y]
			}
			return cmp.Or(cmp.Compare(b.bytes[x], b.bytes[y]), b.load[x]-b.load[y])
		})
	}
}

func (b *board) bySize() []int32 {
	order := make([]int32, len(b.slots))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, b.compareSizes)
	return order
}

func (b *board) compareSizes(i, j int32) int {
	return cmp.Or(cmp.Compare(b.slots[i].sizeBytes, b.slots[j].sizeBytes), cmp.Compare(i, j))
}

// scales evens out bytes. The best answer is NP-hard to find, so it moves or swaps slots
// between two brokers for as long as that narrows a gap by enough to be worth the copying.
type scales struct {
	*board
	held            [][]int32 // each broker's slots that are not empty, by size
	mean, tolerance int64
	racksFixed      bool // every slot has one replica in every rack, so none can change racks
}

func (b *board) evenBytes(open []broker) {
	if len(open) == 0 {
		return
	}
	brokers := slices.Clone(open)
	w := scales{board: b, held: make([][]int32, len(b.load))}
	for _, i := range b.bySize() {
		if s := &b.slots[i]; s.sizeBytes > 0 {
			for _, on := range s.now {
				w.held[on] = append(w.held[on], i)
			}
		}
	}
	racks := map[int]bool{}
	for _, on := range brokers {
		racks[b.rack[on]] = true
		w.mean += b.bytes[on]
	}
	w.racksFixed = !slices.ContainsFunc(b.slots, func(s slot) bool {
		return s.sizeBytes > 0 && s.pinned < s.want && (s.want != len(racks) || s.pinned > 0)
	})
	w.mean /= int64(len(brokers))
	w.tolerance = w.mean / toleranceDivisor
	for w.narrow(brokers, w.moveOne) || w.narrow(brokers, w.swapTwo) { // the work is in the condition
	}
}

// narrow tries pairs of brokers, the heaviest and lightest first, until one can be improved.
func (w *scales) narrow(brokers []broker, improve func(heavy, light broker) bool) bool {
	slices.SortFunc(brokers, func(x, y broker) int { return cmp.Or(cmp.Compare(w.bytes[x], w.bytes[y]), cmp.Compare(x, y)) })
	for _, heavy := range slices.Backward(brokers) {
		for _, light := range brokers {
			if w.bytes[heavy]-w.bytes[light] <= w.tolerance {
				break
			}
			if (!w.racksFixed || w.rack[heavy] == w.rack[light]) && improve(heavy, light) {
				return true
			}
		}
	}
	return false
}

func (w *scales) moveOne(heavy, light broker) bool {
	gap := w.bytes[heavy] - w.bytes[light]
	ideal := gap / 2
	if toMean := min(w.bytes[heavy]-w.mean, w.mean-w.bytes[light]); toMean > w.tolerance/2 {
		ideal = toMean // any more would have to be made up for by another copy
	}
	i, found := w.nearest(heavy, light, ideal, 1, gap-max(w.tolerance/2, 1))
	if found {
		w.shift(i, heavy, light)
	}
	return found
}

func (w *scales) swapTwo(heavy, light broker) bool {
	gap := w.bytes[heavy] - w.bytes[light]
	for _, back := range w.held[light] {
		// Two copies are worth it only for a real gain.
		size := w.slots[back].sizeBytes
		margin := max(w.tolerance/2, size/10, 1)
		if !w.canMove(&w.slots[back], light, heavy) {
			continue
		}
		if i, found := w.nearest(heavy, light, size+gap/2, size+margin, size+gap-margin); found {
			w.shift(i, heavy, light)
			w.shift(back, light, heavy)
			return true
		}
	}
	return false
}

// nearest finds the slot that can move and is closest to the ideal size, within bounds.
func (w *scales) nearest(from, to broker, ideal, least, most int64) (int32, bool) {
	held := w.held[from]
	size := func(at int) int64 { return w.slots[held[at]].sizeBytes }
	above, _ := slices.BinarySearchFunc(held, ideal, func(i int32, ideal int64) int { return cmp.Compare(w.slots[i].sizeBytes, ideal) })
	for below := above - 1; ; {
		up, down := above < len(held) && size(above) <= most, below >= 0 && size(below) >= least
		var at int
		switch {
		case up && (!down || size(above)-ideal < ideal-size(below)):
			at, above = above, above+1
		case down:
			at, below = below, below-1
		default:
			return 0, false
		}
		if least <= size(at) && size(at) <= most && w.canMove(&w.slots[held[at]], from, to) {
			return held[at], true
		}
	}
}

func (w *scales) shift(i int32, from, to broker) {
	w.move(&w.slots[i], from, to)
	at, _ := slices.BinarySearchFunc(w.held[from], i, w.compareSizes)
	w.held[from] = slices.Delete(w.held[from], at, at+1)
	at, _ = slices.BinarySearchFunc(w.held[to], i, w.compareSizes)
	w.held[to] = slices.Insert(w.held[to], at, i)
}
