package client

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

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
