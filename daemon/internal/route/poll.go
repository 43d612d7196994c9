package route

import (
	"context"
	"time"

	"klamm/daemon/internal/routine"
)

var pollBackoff = routine.Backoff{First: 2 * time.Millisecond, Max: 250 * time.Millisecond}

// Poll calls done, at once and then less and less often, until it reports true or fails.
// If the context's deadline passes first, the error is ErrPending.
func Poll(ctx context.Context, done func() (bool, error)) error {
	for polls := 0; ; polls++ {
		finished, err := done()
		switch {
		case finished && err == nil:
			return nil
		case DeadlinePassed(ctx):
			return ErrPending
		case err != nil:
			return err
		}
		if !pollBackoff.Wait(ctx, polls) {
			if DeadlinePassed(ctx) {
				return ErrPending
			}
			return ctx.Err()
		}
	}
}

// DeadlinePassed asks the clock, because a socket can notice a deadline before the context does.
func DeadlinePassed(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return bounded && !time.Now().Before(deadline)
}
