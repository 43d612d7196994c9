package storage

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
)

// unstable is the transactions that hold back a log's last stable offset:
// those that are open, and those whose marker is not below the high watermark.
type unstable struct {
	any atomic.Bool // spares a log without transactions the lock

	mutex sync.Mutex // a leaf
	open  map[meta.ProducerID]meta.Offset
	ended []endedTransaction // in the order of their markers
	first meta.Offset        // of them all, if there are any
}

type endedTransaction struct{ first, marker meta.Offset }

// note takes in a batch of the log, before any reader can see it.
func (u *unstable) note(batch record.Batch, highWatermark meta.Offset) {
	if !batch.Transactional() {
		return
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	id := batch.ProducerID()
	first, open := u.open[id]
	switch {
	case !open && !batch.Control():
		u.begin(id, batch.BaseOffset())
	case open && batch.Control():
		if _, err := batch.Marker(); err == nil {
			delete(u.open, id)
			u.ended = append(u.ended, endedTransaction{first, batch.BaseOffset()})
			u.forgetCommitted(highWatermark) // nobody may ever ask a follower
		}
	}
}

func (u *unstable) begin(id meta.ProducerID, first meta.Offset) {
	if u.open == nil {
		u.open = map[meta.ProducerID]meta.Offset{}
	}
	u.open[id] = first
	u.holdAt(first)
}

func (u *unstable) holdAt(first meta.Offset) {
	if !u.any.Swap(true) || first < u.first {
		u.first = first
	}
}

// forgetCommitted forgets the transactions whose markers are committed.
func (u *unstable) forgetCommitted(highWatermark meta.Offset) {
	count := 0
	for count < len(u.ended) && u.ended[count].marker < highWatermark {
		count++
	}
	if count == 0 {
		return
	}
	u.ended = slices.Delete(u.ended, 0, count)
	if len(u.open)+len(u.ended) == 0 {
		u.open, u.ended = nil, nil
		u.any.Store(false)
		return
	}
	u.first = math.MaxInt64
	for _, first := range u.open {
		u.first = min(u.first, first)
	}
	for _, ended := range u.ended {
		u.first = min(u.first, ended.first)
	}
}

// stableEnd is the offset below which every transaction is decided.
func (u *unstable) stableEnd(highWatermark meta.Offset) meta.Offset {
	if !u.any.Load() {
		return highWatermark
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.forgetCommitted(highWatermark); !u.any.Load() {
		return highWatermark
	}
	return min(u.first, highWatermark)
}

// unstableOf starts from the transactions that are open in a snapshot.
func unstableOf(state producerstate.Producers) *unstable {
	u := &unstable{}
	for id, p := range state {
		if p.TransactionStart != meta.NoOffset {
			u.begin(id, p.TransactionStart)
		}
	}
	return u
}

// become takes over the contents of other, which nobody else uses, in one step.
func (u *unstable) become(other *unstable) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.open, u.ended, u.first = other.open, other.ended, other.first
	u.any.Store(other.any.Load())
}
