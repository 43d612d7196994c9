package txn

import (
	"context"
	"time"

	"klamm/daemon/internal/routine"
)

const (
	backoffFirst      = 5 * time.Millisecond
	backoffMax        = 500 * time.Millisecond
	complaintInterval = 10 * time.Second
)

// backoff paces the retries of something that must succeed in the end.
type backoff struct {
	delay      time.Duration
	quietSince time.Time
}

func (b *backoff) wait(ctx context.Context) {
	b.delay = min(max(2*b.delay, backoffFirst), backoffMax)
	routine.Pause(ctx, b.delay)
}

// worthReporting notes a failure. It is true now and then, once failures have outlasted an election.
func (b *backoff) worthReporting() bool {
	if b.quietSince.IsZero() {
		b.quietSince = time.Now()
	}
	if time.Since(b.quietSince) < complaintInterval {
		return false
	}
	b.quietSince = time.Now()
	return true
}
