package coordinator

import (
	"cmp"
	"container/heap"
	"time"
)

// Timers is a queue of things to do, by time and then in the order they were added. It reads no clock.
type Timers struct {
	queue timerHeap
	added uint64
}

type timer struct {
	due   time.Time
	order uint64
	then  func()
	index int // in the heap, or -1
}

// Add schedules then. Cancelling it twice, or too late, does nothing.
func (ts *Timers) Add(due time.Time, then func()) (cancel func()) {
	ts.added++
	t := &timer{due: due, order: ts.added, then: then}
	heap.Push(&ts.queue, t)
	return func() {
		if t.index >= 0 {
			heap.Remove(&ts.queue, t.index)
		}
	}
}

// Next tells when the first timer is due, if there is one.
func (ts *Timers) Next() (time.Time, bool) {
	if len(ts.queue) == 0 {
		return time.Time{}, false
	}
	return ts.queue[0].due, true
}

// Fire runs the timers that are due by now.
func (ts *Timers) Fire(now time.Time) {
	for len(ts.queue) > 0 && !ts.queue[0].due.After(now) {
		heap.Pop(&ts.queue).(*timer).then()
	}
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	return cmp.Or(h[i].due.Compare(h[j].due), cmp.Compare(h[i].order, h[j].order)) < 0
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(value any) {
	t := value.(*timer)
	t.index, *h = len(*h), append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.index = nil, -1
	*h = (*h)[:last]
	return t
}
