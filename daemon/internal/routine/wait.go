// Package routine is what the broker's goroutines have in common: pausing, backing off, keeping to
// a rate, waking one another, and keeping a panic from ending the process with a stack trace.
//
// It knows nothing of Kafka. Its one lock, TokenBucket.mu, is held over no call.
package routine

import (
	"context"
	"time"
)

// Pause reports whether the time passed before ctx ended.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// Signal fills a one-slot channel, unless it is full already.
func Signal(slot chan<- struct{}) {
	select {
	case slot <- struct{}{}:
	default:
	}
}
