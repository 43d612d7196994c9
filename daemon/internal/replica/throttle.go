package replica

import (
	"sync"
	"time"

	"klamm/daemon/internal/config"
)

// throttleSlice is how much of a second's allowance may be spent at once.
const throttleSlice = 250 * time.Millisecond

// Throttle holds the copying done by replicas that are catching up to a rate.
// A batch cannot be split, so spending may run into debt, which is then waited out.
type Throttle struct {
	bytesPerSecond func() int64

	mu          sync.Mutex
	creditBytes float64
	asOf        time.Time
}

func newThrottle(bytesPerSecond func() int64) *Throttle {
	return &Throttle{bytesPerSecond: bytesPerSecond}
}

// Allowance returns how many bytes to ask for now or, if none, how long to wait before asking again.
func (t *Throttle) Allowance(now time.Time, wantedBytes int) (int, time.Duration) {
	rate := t.bytesPerSecond()
	if rate == config.Unthrottled {
		return wantedBytes, 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	sliceBytes := t.accrue(now, rate)
	if t.creditBytes > 0 {
		return int(min(float64(wantedBytes), max(sliceBytes, 1))), 0
	}
	// The rate may be raised meanwhile, so no wait is long.
	waitSeconds := min((1-t.creditBytes)/float64(max(rate, 1)), throttleSlice.Seconds())
	return 0, max(time.Duration(waitSeconds*float64(time.Second)), time.Millisecond)
}

// Spend accounts for bytes that were copied.
func (t *Throttle) Spend(now time.Time, bytes int) {
	if rate := t.bytesPerSecond(); rate != config.Unthrottled && bytes > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.accrue(now, rate)
		t.creditBytes -= float64(bytes)
	}
}

func (t *Throttle) accrue(now time.Time, rate int64) (sliceBytes float64) {
	sliceBytes = float64(rate) * throttleSlice.Seconds()
	if now.After(t.asOf) {
		t.creditBytes = min(t.creditBytes+float64(rate)*now.Sub(t.asOf).Seconds(), sliceBytes)
		t.asOf = now
	}
	return sliceBytes
}
