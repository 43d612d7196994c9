package controller

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// scratch is the memory of one message's requests. The steps of a failover use it in turn: as garbage
// it would start a collection, which takes a large broker half a second of CPU time.
type scratch struct {
	roles  slab[kmsg.LeaderAndISRRequestTopicPartition]
	states slab[kmsg.UpdateMetadataRequestTopicPartition]
	ids    slab[int32]
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func borrowScratch() *scratch { return scratches.Get().(*scratch) }

// release must wait until the requests are done with.
func (s *scratch) release() {
	s.roles.reset()
	s.states.reset()
	s.ids.reset()
	scratches.Put(s)
}

// int32s is meta.Int32s.
func (s *scratch) int32s(ids []meta.BrokerID) []int32 {
	converted := s.ids.take(len(ids))
	for i, id := range ids {
		converted[i] = int32(id)
	}
	return converted
}

// slab hands out pieces of one array, and goes on in a larger one when that is used up.
type slab[T any] struct{ taken []T }

// take returns zero values, and never nil.
func (s *slab[T]) take(count int) []T {
	const itemsMax = 1 << 16 // a whole state is too rare to be worth doubling for
	if s.taken == nil || len(s.taken)+count > cap(s.taken) {
		s.taken = make([]T, 0, max(count, min(2*cap(s.taken), itemsMax)))
	}
	start := len(s.taken)
	s.taken = s.taken[:start+count]
	return s.taken[start : start+count : start+count]
}

func (s *slab[T]) reset() {
	clear(s.taken)
	s.taken = s.taken[:0]
}
