// Package routine is what the broker's goroutines have in common: pausing, backing off, keeping to
// a rate, waking one another, and keeping a panic from ending the process with a stack trace.
//
// It knows nothing of Kafka. Its one lock, TokenBucket.mu, is held over no call.
package routine

import (
	"context"
	"math/rand/v2"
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

// Backoff spaces out the retries of something that keeps failing. Its methods take
// the number of earlier failures in a row, so the first wait is that for 0.
type Backoff struct{ First, Max time.Duration }

// Delay doubles from First up to Max. It is shortened by up to a fifth at random, so that
// the many loops which fail together when a broker dies do not all retry together.
func (b Backoff) Delay(failures int) time.Duration {
	delay := b.ceiling(failures)
	return delay - rand.N(delay/5+1)
}

// Wait reports whether the Delay passed before ctx ended.
func (b Backoff) Wait(ctx context.Context, failures int) bool { return Pause(ctx, b.Delay(failures)) }

// JustPeaked is true once, when the delay reaches Max. That is the time to log a failure:
// most end with the next election, and one that has lasted this long needs an operator.
func (b Backoff) JustPeaked(failures int) bool {
	return b.ceiling(failures) >= b.Max && (failures == 0 || b.ceiling(failures-1) < b.Max)
}

func (b Backoff) ceiling(failures int) time.Duration {
	const doublingsMax = 30 // more would overflow
	return min(b.First<<min(failures, doublingsMax), max(b.Max, b.First))
}
