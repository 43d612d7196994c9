package main

import (
	"errors"
	"io"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// upstream is the first socket that startBare passes. Those of a leader's followers come after it.
const upstream = 3

func playBare(role string, args []string) error {
	if role == senderRole {
		return sendFiles(args)
	}
	followers, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	if err := replicate(args[0], followers); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// replicate appends each message to a file, has its followers do the same, and then answers.
func replicate(path string, followers int) error {
	file, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	type step struct {
		call       uintptr
		descriptor int
	}
	steps := []step{{unix.SYS_READ, upstream}, {unix.SYS_WRITE, file}}
	for _, call := range []uintptr{unix.SYS_WRITE, unix.SYS_READ} {
		for follower := range followers {
			steps = append(steps, step{call, upstream + 1 + follower})
		}
	}
	steps = append(steps, step{unix.SYS_WRITE, upstream})
	for socket := range 1 + followers {
		if err := unix.SetNonblock(upstream+socket, false); err != nil {
			return err
		}
	}
	for message := make([]byte, bareMessageBytes); ; {
		for _, s := range steps {
			if err := transfer(s.call, s.descriptor, message); err != nil {
				return err
			}
		}
	}
}

// transfer reads or writes all of message, unknown to Go's scheduler.
func transfer(call uintptr, descriptor int, message []byte) error {
	for len(message) > 0 {
		count, _, errno := unix.RawSyscall(call, uintptr(descriptor), uintptr(unsafe.Pointer(&message[0])), uintptr(len(message)))
		switch {
		case errno == unix.EINTR:
		case errno == unix.ECONNRESET || errno == 0 && count == 0:
			return io.EOF
		case errno != 0:
			return errno
		default:
			message = message[count:]
		}
	}
	return nil
}

func sendFiles(paths []string) error {
	const pieceBytes = 1 << 20 // what a consumer asks for of each partition
	if err := unix.SetNonblock(upstream, false); err != nil {
		return err
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		for sent := 1; sent > 0 && err == nil || errors.Is(err, unix.EINTR); {
			sent, err = unix.Sendfile(upstream, int(file.Fd()), nil, pieceBytes)
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
