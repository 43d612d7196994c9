package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// namespaceVariable tells this program that it has a mount namespace of its own.
const namespaceVariable = "KLAMM_CHAOS_NAMESPACE"

// enterMountNamespace runs this program again in a private mount namespace, so that no mount can outlive it, and exits
// with it. It returns nil in that second process, and otherwise why there can be none.
func enterMountNamespace() error {
	if os.Getenv(namespaceVariable) != "" {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.Command(self, os.Args[1:]...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), namespaceVariable+"=1"), os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		command.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		command.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	runtime.LockOSThread() // the parent whose death the kernel watches is this thread
	defer runtime.UnlockOSThread()
	if err := command.Start(); err != nil {
		return fmt.Errorf("creating a mount namespace: %w", err)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() { _ = command.Process.Signal(<-signals) }() // It fails only if the process has just exited.
	if err := command.Wait(); err != nil {
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !exit.Exited() {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1) //nolint:gocritic // The thread need not be unlocked, since the process ends.
	}
	os.Exit(0)
	return nil
}

func mountTmpfs(path string, sizeBytes int) error {
	return os.NewSyscallError("mounting a tmpfs", syscall.Mount("tmpfs", path, "tmpfs", 0, fmt.Sprint("size=", sizeBytes)))
}

func unmount(path string) error {
	return os.NewSyscallError("unmounting a tmpfs", syscall.Unmount(path, syscall.MNT_DETACH))
}
