package wire

import (
	"container/list"
	"context"
	"sync"
)

// budget is memory that connections take turns with. Those that wait are served from both ends of
// the queue in turn: the oldest so that none starves, and the newest so that a crowd of
// stalled peers, who can only be found out one by one, does not keep a newcomer waiting.
type budget struct {
	sizeBytes int

	mu         sync.Mutex
	usedBytes  int
	waiting    list.List // of *claim
	newestNext bool
}

type claim struct {
	sizeBytes int
	granted   chan struct{}
}

// tryTake never overtakes those who wait.
func (b *budget) tryTake(sizeBytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting.Len() > 0 || b.usedBytes+sizeBytes > b.sizeBytes {
		return false
	}
	b.usedBytes += sizeBytes
	return true
}

// take waits for room, which must be no more than the whole budget.
func (b *budget) take(ctx context.Context, sizeBytes int) error {
	wanted := &claim{sizeBytes, make(chan struct{})}
	b.mu.Lock()
	place := b.waiting.PushBack(wanted)
	b.grant()
	b.mu.Unlock()
	select {
	case <-wanted.granted:
		return nil
	case <-ctx.Done():
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-wanted.granted:
		return nil
	default:
		b.waiting.Remove(place)
		b.grant()
		return context.Cause(ctx)
	}
}

func (b *budget) giveBack(sizeBytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.usedBytes -= sizeBytes
	b.grant()
}

func (b *budget) contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiting.Len() > 0
}

func (b *budget) grant() {
	for b.waiting.Len() > 0 {
		place := b.waiting.Front()
		if b.newestNext {
			place = b.waiting.Back()
		}
		next := place.Value.(*claim)
		if b.usedBytes+next.sizeBytes > b.sizeBytes {
			return
		}
		b.waiting.Remove(place)
		b.usedBytes, b.newestNext = b.usedBytes+next.sizeBytes, !b.newestNext
		close(next.granted)
	}
}
