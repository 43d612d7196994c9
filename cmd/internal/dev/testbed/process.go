package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Process is a child that does not outlive this program.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}
	exitErr error
}

// Start starts command. On Linux the kernel kills it if this program dies first.
func Start(command *exec.Cmd) (*Process, error) {
	process := &Process{command: command, exited: make(chan struct{})}
	command.SysProcAttr = dieWithParent()
	command.WaitDelay = cmp.Or(command.WaitDelay, 5*time.Second) // A child of its own may hold its output open.
	started := make(chan error)
	go func() {
		// The "parent" whose death the kernel watches is the starting thread, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := command.Start()
		started <- err
		if err == nil {
			process.exitErr = command.Wait()
			close(process.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return process, nil
}

// StartLogged is Start with everything the command prints appended to a file.
func StartLogged(command *exec.Cmd, outputPath string) (*Process, error) {
	output, err := os.OpenFile(outputPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	command.Stdout, command.Stderr = output, output
	process, err := Start(command)
	return process, errors.Join(err, output.Close())
}

// PID returns the process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Running reports whether the process has started and not exited. A nil Process has not started.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal to the process.
func (p *Process) Signal(signal os.Signal) error { return p.command.Process.Signal(signal) }

// Wait returns what exec.Cmd.Wait does. If ctx ends first, it kills the process.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.exitErr
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("killed because it did not exit: %w", context.Cause(ctx))
	}
}

// CPUTime is what a process that has exited took, in user and kernel mode.
func (p *Process) CPUTime() time.Duration {
	return p.command.ProcessState.UserTime() + p.command.ProcessState.SystemTime()
}

// Stop sends SIGTERM and waits for a successful exit.
func (p *Process) Stop(ctx context.Context) error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	err := p.Wait(ctx)
	const javaAfterSIGTERM = 128 + int(syscall.SIGTERM)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == javaAfterSIGTERM && p.command.Args[0] == "java" {
		return nil
	}
	return err
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.command.Process.Kill() // Fails only if it has just exited.
		<-p.exited
	}
}

// Tail returns the last lines of a file, or why they cannot be read.
func Tail(path string, lineCount int) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-lineCount):], "\n")
}
