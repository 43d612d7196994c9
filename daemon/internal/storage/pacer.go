package storage

import (
	"context"
	"sync"
	"time"

	"klamm/daemon/internal/routine"
)

// pacerSlice is the longest burst, and the longest wait before the rate is read again.
const pacerSlice = 100 * time.Millisecond

// pacer holds the I/O of any number of goroutines to a rate that may change at any time.
type pacer struct {
	bytesPerSecond func() float64

	mutex       sync.Mutex
	creditBytes float64
	asOf        time.Time
}

// spend accounts for I/O and waits out any debt. It fails only when ctx has ended.
func (p *pacer) spend(ctx context.Context, bytes int) error {
	for wait := p.charge(bytes); wait > 0 && routine.Pause(ctx, wait); {
		wait = p.charge(0)
	}
	return ctx.Err()
}

// charge returns how long to wait before asking again, or 0 if there is no debt.
func (p *pacer) charge(bytes int) time.Duration {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	rate, now := p.bytesPerSecond(), time.Now()
	p.creditBytes = min(p.creditBytes+rate*min(now.Sub(p.asOf), time.Second).Seconds(), rate*pacerSlice.Seconds()) - float64(bytes)
	p.asOf = now
	if p.creditBytes >= 0 {
		return 0
	}
	return max(time.Duration(min(-p.creditBytes/rate, pacerSlice.Seconds())*float64(time.Second)), time.Millisecond)
}
