package cli

import (
	"log/slog"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	linuxTimerSlack  = 50 * time.Microsecond
	brokerTimerSlack = 500 * time.Microsecond
)

// relaxTimers lets the kernel end this process's sleeps a little late, unless the operator has chosen by how much.
//
// Each time that a Go program wakes for a request, its scheduler starts to poll with sleeps of a few microseconds. With
// small requests that is a fifth of a broker's CPU time. No request waits for such a sleep, and Go's own timers are
// exact only to a millisecond anyway.
func relaxTimers(log *slog.Logger) {
	slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	if err == nil && time.Duration(slack) == linuxTimerSlack {
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(brokerTimerSlack), 0); errno != 0 {
			err = errno // as in a binary that was built with cgo
		}
	}
	if err != nil {
		log.Debug("cannot set the timer slack, so small requests cost more CPU time", "error", err)
	}
}
