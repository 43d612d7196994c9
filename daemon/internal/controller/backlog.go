package controller

import (
	"context"
	"sync"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/routine"
)

// backlog is the messages that one broker has yet to be sent. Adding to it never blocks.
type backlog struct {
	wake chan struct{}

	mutex   sync.Mutex
	waiting []envelope
	sending chan struct{} // of the message being sent, if any
	failing bool
}

// envelope's done is closed, and set to nil, once nobody should wait for its message any longer.
type envelope struct {
	message decide.Message
	done    chan struct{}
}

func newBacklog() *backlog { return &backlog{wake: make(chan struct{}, 1)} }

// push reports false, and drops the message, if the backlog is full.
func (b *backlog) push(message decide.Message) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.waiting) >= backlogMax {
		return false
	}
	b.waiting = append(b.waiting, envelope{message, make(chan struct{})})
	routine.Signal(b.wake)
	return true
}

// replace puts one message in the place of all that are waiting.
func (b *backlog) replace(message decide.Message) {
	b.mutex.Lock()
	for i := range b.waiting {
		release(&b.waiting[i].done)
	}
	b.waiting = nil
	b.mutex.Unlock()
	b.push(message)
}

// next waits for a message, and reports false if ctx ends first.
func (b *backlog) next(ctx context.Context) (decide.Message, bool) {
	for {
		b.mutex.Lock()
		if len(b.waiting) > 0 {
			first := b.waiting[0]
			b.waiting[0] = envelope{}
			b.waiting, b.sending = b.waiting[1:], first.done
			b.mutex.Unlock()
			return first.message, true
		}
		b.mutex.Unlock()
		select {
		case <-b.wake:
		case <-ctx.Done():
			return decide.Message{}, false
		}
	}
}

// delivered follows the sending of the message that next returned.
func (b *backlog) delivered() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	release(&b.sending)
}

// setFailing records whether the broker is out of reach. Nobody waits for one that is.
func (b *backlog) setFailing(failing bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.failing = failing; failing {
		release(&b.sending)
		for i := range b.waiting {
			release(&b.waiting[i].done)
		}
	}
}

// caughtUp returns a channel that is closed when all that was pushed so far
// has been delivered or an attempt has failed. It is nil if that is so already.
func (b *backlog) caughtUp() <-chan struct{} {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch {
	case b.failing:
		return nil
	case len(b.waiting) > 0:
		return b.waiting[len(b.waiting)-1].done
	default:
		return b.sending
	}
}

func release(done *chan struct{}) {
	if *done != nil {
		close(*done)
		*done = nil
	}
}
