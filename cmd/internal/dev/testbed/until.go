package testbed

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const pollInterval = 25 * time.Millisecond

// ErrExited ends a wait at once: what a dead process was to do will not happen.
var ErrExited = errors.New("exited")

// Until calls check until it returns nil. If ctx ends first, the error says what check last objected to.
func Until(ctx context.Context, check func() error) error {
	var objection error
	for {
		err := check()
		if err == nil || errors.Is(err, ErrExited) {
			return err
		}
		if objection == nil || ctx.Err() == nil {
			objection = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting (%w): %w", context.Cause(ctx), objection)
		case <-time.After(pollInterval):
		}
	}
}
