package route

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// These are documented in package client.
var (
	ErrUnreachable = errors.New("unreachable")
	ErrPending     = errors.New("timed out")
)

// unreachableError is an ErrUnreachable in words of its own.
type unreachableError struct {
	message string
	unsent  bool // the request cannot have arrived, so it is safe to send elsewhere
}

func (e *unreachableError) Error() string { return e.message }

func (e *unreachableError) Unwrap() error { return ErrUnreachable }

func NotLive(broker meta.BrokerID) error {
	return &unreachableError{message: fmt.Sprintf("broker %d is not among the cluster's live brokers", broker), unsent: true}
}

func wasUnsent(err error) bool {
	unreachable, ok := errors.AsType[*unreachableError](err)
	return ok && unreachable.unsent
}

// Unreachable returns an ErrUnreachable that reads as the message.
func Unreachable(format string, args ...any) error {
	return &unreachableError{message: fmt.Sprintf(format, args...)}
}

// Refusal turns a response's error code and message into an error, which is nil for code 0.
// It reads as the message and matches the code's kerr value; a timeout also matches ErrPending.
func Refusal(code int16, message *string) error {
	if code == 0 {
		return nil
	}
	kind := kerr.TypedErrorForCode(code)
	err := error(kind)
	if message != nil && *message != "" {
		err = meta.Refuse(kind, "%s", *message)
	}
	if code == kerr.RequestTimedOut.Code {
		return fmt.Errorf("%w: %w", ErrPending, err)
	}
	return err
}
