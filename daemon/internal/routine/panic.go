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
			err = bugOf(failure)
		}
	}()
	return work()
}

// bug is a panic with the place where it began.
type bug struct { //nolint:errname // It is matched as ErrInternal, never by its type.
	failure any
	site    string
}

func (b *bug) Error() string { return fmt.Sprintf("%v: %v, at %s", ErrInternal, b.failure, b.site) }
func (b *bug) Unwrap() error { return ErrInternal }

// bugOf must be called by the deferred function that recovered the failure.
func bugOf(failure any) *bug {
	if passedOn, ok := failure.(*bug); ok {
		return passedOn
	}
	const skipped, named = 3, 4 // runtime.Callers, bugOf and the deferred function
	var callers [16]uintptr
	var places []string
	frames := runtime.CallersFrames(callers[:runtime.Callers(skipped, callers[:])])
	for more := true; more && len(places) < named; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !strings.HasPrefix(frame.Function, "runtime.") {
			places = append(places, fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line))
		}
	}
	return &bug{failure, strings.Join(places, " from ")}
}
