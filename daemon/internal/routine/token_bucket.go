package routine

import (
	"context"
	"math"
	"sync"
	"time"
)

// TokenBucket holds the bytes of any number of goroutines to a rate that may change at any time.
// A batch of records cannot be split, so spending may run into debt, which is then waited out.
type TokenBucket struct {
	bytesPerSecond func() float64
	burst          time.Duration

	mu          sync.Mutex
	creditBytes float64
	asOf        time.Time
}

// unlimitedRate is what Kafka's settings default to, at the least. No bucket is kept for it.
const unlimitedRate = math.MaxInt64

// NewTokenBucket returns a bucket that saves up at most the allowance of one burst.
func NewTokenBucket(bytesPerSecond func() float64, burst time.Duration) *TokenBucket {
	return &TokenBucket{bytesPerSecond: bytesPerSecond, burst: burst}
}

// Allowance returns how many bytes to take now or, if none, how long to wait before asking again.
// The rate may be raised meanwhile, so no wait is longer than a burst.
func (b *TokenBucket) Allowance(now time.Time, wantedBytes int) (int, time.Duration) {
	rate := b.bytesPerSecond()
	if rate >= unlimitedRate {
		return wantedBytes, 0
	}
	creditBytes := b.charge(now, rate, 0)
	if creditBytes > 0 {
		return int(min(float64(wantedBytes), max(rate*b.burst.Seconds(), 1))), 0
	}
	waitSeconds := min((1-creditBytes)/max(rate, 1), b.burst.Seconds())
	return 0, max(time.Duration(waitSeconds*float64(time.Second)), time.Millisecond)
}

// Spend accounts for bytes that were taken.
func (b *TokenBucket) Spend(now time.Time, bytes int) {
	if rate := b.bytesPerSecond(); rate < unlimitedRate {
		b.charge(now, rate, bytes)
	}
}

// Credit returns what is saved up, or as a negative number the debt. With Spend, it suits any unit as well as bytes.
func (b *TokenBucket) Credit(now time.Time) float64 { return b.charge(now, b.bytesPerSecond(), 0) }

// Await waits out any debt, and returns the Allowance. It fails only when ctx has ended.
func (b *TokenBucket) Await(ctx context.Context, wantedBytes int) (int, error) {
	for {
		if allowed, wait := b.Allowance(time.Now(), wantedBytes); wait == 0 || !Pause(ctx, wait) {
			return allowed, ctx.Err()
		}
	}
}

// Pace is Spend followed by Await.
func (b *TokenBucket) Pace(ctx context.Context, bytes int) error {
	b.Spend(time.Now(), bytes)
	_, err := b.Await(ctx, 0)
	return err
}

func (b *TokenBucket) charge(now time.Time, rate float64, bytes int) (creditBytes float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.After(b.asOf) {
		b.creditBytes, b.asOf = min(b.creditBytes+rate*now.Sub(b.asOf).Seconds(), rate*b.burst.Seconds()), now
	}
	b.creditBytes -= float64(bytes)
	return b.creditBytes
}
