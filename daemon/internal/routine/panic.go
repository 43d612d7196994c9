package routine

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// ErrInternal is a panic that was contained.
var ErrInternal = errors.New("internal error, please report it")

// Contain returns work's error, or ErrInternal if it panics, so that a bug costs that work and not the broker.
// Whoever calls it must discard any state that work may have left half changed.
func Contain(work func() error) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = panicErrorOf(failure)
		}
	}()
	return work()
}

// panicError is a panic with the place where it began.
type panicError struct {
	failure any
	site    string
}

func (m *panicError) Error() string {
	return fmt.Sprintf("%v: %v, at %s", ErrInternal, m.failure, m.site)
}
func (m *panicError) Unwrap() error { return ErrInternal }

// panicErrorOf must be called by the deferred function that recovered the failure.
func panicErrorOf(failure any) *panicError {
	if passedOn, ok := failure.(*panicError); ok {
		return passedOn
	}
	const skipped, named = 3, 4 // runtime.Callers, panicErrorOf and the deferred function
	var callers [16]uintptr
	var places []string
	frames := runtime.CallersFrames(callers[:runtime.Callers(skipped, callers[:])])
	for more := true; more && len(places) < named; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !strings.HasPrefix(frame.Function, "runtime.") {
			places = append(places, fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line))
		}
	}
	return &panicError{failure, strings.Join(places, " from ")}
}
