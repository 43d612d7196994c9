package planner

import (
	"cmp"
	"slices"
)

// weighCapacities has a broker with large disks seem emptier by the bytes that it should hold beyond the mean. Evening
// out what they seem to hold then fills the disks in proportion.
func (c *cluster) weighCapacities(b *board) {
	var capacityBytes, totalBytes float64
	for _, on := range c.open {
		if c.Brokers[on].CapacityBytes <= 0 {
			return
		}
		capacityBytes += float64(c.Brokers[on].CapacityBytes)
	}
	for _, s := range b.slots {
		closed := slices.DeleteFunc(slices.Clone(s.was[:s.pinned]), func(on broker) bool { return c.Brokers[on].takesReplicas() })
		totalBytes += float64(s.sizeBytes) * float64(s.want-len(closed))
	}
	for _, on := range c.open {
		b.bytes[on] -= int64(totalBytes * (float64(c.Brokers[on].CapacityBytes)/capacityBytes - 1/float64(len(c.open))))
	}
}

// fitRoom sends elsewhere the copies that a broker has no room for, as far as another has. It gives no credit for
// replicas that leave, since they go only once their copies are whole.
func (c *cluster) fitRoom(b *board) {
	room := make([]int64, len(c.Brokers))
	for on, listed := range c.Brokers {
		room[on] = listed.RoomBytes
	}
	for i := range b.slots {
		for _, on := range b.slots[i].now {
			room[on] -= int64(b.slots[i].copies(on)) * b.slots[i].sizeBytes
		}
	}
	overfull := func(on broker) bool { return c.Brokers[on].CapacityBytes > 0 && room[on] < 0 }
	if !slices.ContainsFunc(c.open, overfull) {
		return
	}
	for _, i := range slices.Backward(b.bySize()) {
		s := &b.slots[i]
		for _, from := range slices.Clone(s.now) {
			if s.sizeBytes == 0 || s.copies(from) == 0 || !overfull(from) {
				continue
			}
			fitting := slices.DeleteFunc(slices.Clone(s.choices), func(to broker) bool { return !b.canMove(s, from, to) || s.copies(to) > 0 && room[to] < s.sizeBytes })
			if len(fitting) > 0 {
				to := slices.MinFunc(fitting, func(x, y broker) int { return cmp.Or(s.copies(x)-s.copies(y), cmp.Compare(room[y], room[x])) })
				b.move(s, from, to)
				room[from], room[to] = room[from]+s.sizeBytes, room[to]-int64(s.copies(to))*s.sizeBytes
			}
		}
	}
}
