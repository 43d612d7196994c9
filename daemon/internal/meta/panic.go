package meta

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
			err = fmt.Errorf("%w: %v, at %s", ErrInternal, failure, panicSite())
		}
	}()
	return work()
}

// panicSite names the innermost places of a panic that is being recovered from, on one line.
func panicSite() string {
	const skipped, named = 3, 4 // runtime.Callers, panicSite and the deferred function
	var callers [16]uintptr
	var places []string
	frames := runtime.CallersFrames(callers[:runtime.Callers(skipped, callers[:])])
	for more := true; more && len(places) < named; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !strings.HasPrefix(frame.Function, "runtime.") {
			places = append(places, fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line))
		}
	}
	return strings.Join(places, " from ")
}
