package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"klamm/daemon/client"
)

const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNotYet      = 3
	exitUnreachable = 4
)

// errorPrefixAnnotation replaces "Error: " for a command whose scripts look for Kafka's prefix.
const errorPrefixAnnotation = "error-prefix"

// exitError gives an error an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func exitCode(err error) int {
	if chosen, ok := errors.AsType[exitError](err); ok {
		return chosen.code
	}
	switch {
	case errors.Is(err, client.ErrPending):
		return exitNotYet
	case errors.Is(err, client.ErrUnreachable):
		return exitUnreachable
	default:
		return exitFailed
	}
}

// report prints an error, one fault a line, and returns its exit code.
func (a *app) report(ctx context.Context, command *cobra.Command, err error) int {
	if err == nil {
		return exitDone
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		a.sayError("Interrupted. What the cluster had already accepted carries on.")
		return exitFailed
	}
	code := exitUsage
	if a.started {
		code = exitCode(err)
	}
	prefix := "Error: "
	if code != exitUsage {
		prefix = cmp.Or(command.Annotations[errorPrefixAnnotation], prefix)
	}
	for _, fault := range faultsOf(err) {
		for i, line := range strings.Split(strings.TrimSpace(fault.Error()), "\n") {
			if i == 0 || code != exitUsage { // usage errors come with suggestions, others with more faults
				line = prefix + line
			}
			a.sayError("%s", strings.ReplaceAll(line, "\t", "  "))
		}
	}
	if code == exitUsage {
		a.say("Run '%s --help' for usage.", command.CommandPath())
	}
	return code
}

// errorStream is where a script of Kafka's reports a failure.
type errorStream bool

const (
	onStderr errorStream = false
	onStdout errorStream = true
)

// sayError writes a line of an error to stderr, and also to stdout if Kafka's script has it there. A restart gate
// that counts the lines of kafka-topics.sh --under-replicated-partitions would take silence for "all in sync".
func (a *app) sayError(format string, args ...any) {
	a.say(format, args...)
	if a.errors == onStdout && !isSameFile(a.Stdout, a.Stderr) {
		sayTo(a.Stdout, format, args...)
	}
}

// isSameFile is true on a terminal, and after 2>&1.
func isSameFile(first, second io.Writer) bool {
	one, isFile := first.(*os.File)
	other, isFileToo := second.(*os.File)
	if !isFile || !isFileToo {
		return false
	}
	oneInfo, oneErr := one.Stat()
	otherInfo, otherErr := other.Stat()
	return oneErr == nil && otherErr == nil && os.SameFile(oneInfo, otherInfo)
}

// faultsOf takes lists of errors apart, but not an error that adds words of its own to a list.
func faultsOf(err error) []error {
	switch list := err.(type) { //nolint:errorlint // looking through wrappers would drop their words
	case exitError:
		return faultsOf(list.error)
	case *multierror.Error:
		var faults []error
		for _, fault := range list.Errors {
			faults = append(faults, faultsOf(fault)...)
		}
		return faults
	default:
		return []error{err}
	}
}

// both returns whichever of the errors are not nil.
func both(first, second error) error { return multierror.Append(first, second).ErrorOrNil() }
