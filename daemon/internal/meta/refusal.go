package meta

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// refusal is one of Kafka's error codes with a sentence for whoever sent the request.
type refusal struct {
	code    *kerr.Error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.code }

// Refuse returns an error that reaches the client as code. The message names the cause and the remedy.
func Refuse(code *kerr.Error, format string, args ...any) error {
	return &refusal{code: code, message: fmt.Sprintf(format, args...)}
}

// ErrorCode is err as a response states it. A bare *kerr.Error will do where there is nothing to add.
func ErrorCode(err error) int16 {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Code
	}
	return kerr.UnknownServerError.Code
}

// ErrorMessage is err's text for a response's nullable message field.
func ErrorMessage(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}
