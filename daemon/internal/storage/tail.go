package storage

import (
	"sort"

	"klamm/daemon/internal/meta"
)

const tailBoundaries = 64

// boundary is a place between batches. Those before position have offsets below offset.
type boundary struct {
	offset   meta.Offset
	position int64
}

// tail is a ring of the active segment's latest boundaries, so that reading near the end needs no I/O.
type tail struct {
	ring  [tailBoundaries]boundary
	added int
}

func (t *tail) add(next boundary) {
	t.ring[t.added%tailBoundaries] = next
	t.added++
}

func (t *tail) len() int { return min(t.added, tailBoundaries) }

// at counts from the oldest boundary.
func (t *tail) at(i int) boundary { return t.ring[(t.added-t.len()+i)%tailBoundaries] }

// span finds the bytes that Log.Read returns, if from is recent enough.
func (t *tail) span(from, before meta.Offset, bytesMax int64, atLeastOneBatch bool) (position, length int64, ok bool) {
	if t == nil || from < t.at(0).offset {
		return 0, 0, false
	}
	first := sort.Search(t.len(), func(i int) bool { return t.at(i).offset > from }) - 1
	position = t.at(first).position
	for i := first + 1; i < t.len() && t.at(i).offset <= before; i++ {
		longer := t.at(i).position - position
		if longer > bytesMax && (length > 0 || !atLeastOneBatch) {
			break
		}
		length = longer
	}
	return position, length, true
}
