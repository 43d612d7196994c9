package admin

import (
	"context"
	"errors"
	"time"

	"klamm/daemon/client"
)

const recheckPauseFirst = 100 * time.Millisecond

// recheck calls check once or, with wait, until it says that its answer is final. Waiting
// outlasts restarts, and spends at most a third of the time asking. At the deadline it returns
// the last answer and client.ErrPending.
func recheck[T any](ctx context.Context, wait bool, check func() (answer T, final bool, err error)) (last T, err error) {
	answered := false
	for {
		start := time.Now()
		answer, final, err := check()
		if err == nil {
			last, answered = answer, true
		}
		deadline, bounded := ctx.Deadline()
		if late := bounded && !time.Now().Before(deadline); !wait || final && err == nil || err != nil && !late && !mayPass(err) {
			return last, err
		}
		select {
		case <-time.After(max(recheckPauseFirst, 2*time.Since(start))):
		case <-ctx.Done():
			if answered && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return last, client.ErrPending
			}
			return last, errors.Join(err, ctx.Err())
		}
	}
}

// mayPass reports whether asking again later may get an answer. A broker that is stopping says that it has timed out.
func mayPass(err error) bool {
	return errors.Is(err, client.ErrUnreachable) || errors.Is(err, client.ErrPending) || errors.Is(err, context.DeadlineExceeded)
}
