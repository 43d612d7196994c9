package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

// The floors are measured on bare processes: this program again, doing nothing but blocking system calls.
const (
	bareRoleVariable = "KLAMM_BENCH_ROLE"
	replicaRole      = "replica"
	senderRole       = "sender"

	// bareMessageBytes is about the size of a produce request with one small record.
	bareMessageBytes = 256
)

// startBare gives the process its sockets, as descriptors from 3 on, and closes them here.
func startBare(role string, args []string, sockets ...*net.TCPConn) (_ *testbed.Process, err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := exec.Command(program, args...)
	command.Env, command.Stderr = append(os.Environ(), bareRoleVariable+"="+role), os.Stderr
	for _, socket := range sockets {
		file, err := socket.File()
		if err = errors.Join(err, socket.Close()); err != nil {
			return nil, err
		}
		command.ExtraFiles = append(command.ExtraFiles, file)
	}
	process, err := testbed.Start(command)
	for _, file := range command.ExtraFiles {
		err = errors.Join(err, file.Close())
	}
	return process, err
}

// loopbackPair returns both ends of a TCP connection.
func loopbackPair() (near, far *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, listener.Close()) }()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	if far, err = listener.AcceptTCP(); err != nil {
		return nil, nil, errors.Join(err, near.Close())
	}
	return near, far, nil
}

// withBareReplicas lends use a leader and two followers, and a function that has them store and acknowledge one message.
func withBareReplicas(dir string, use func(pids []int, once func() error) error) (err error) {
	var pids []int
	var downstream []*net.TCPConn
	for replica := range 3 {
		near, far, err := loopbackPair()
		if err != nil {
			return err
		}
		sockets := []*net.TCPConn{far}
		if replica == 2 { // the leader
			sockets, downstream = append(sockets, downstream...), nil
		}
		process, err := startBare(replicaRole, []string{filepath.Join(dir, fmt.Sprint("bare-", replica)), fmt.Sprint(len(sockets) - 1)}, sockets...)
		if err != nil {
			return err
		}
		defer process.Kill()
		pids, downstream = append(pids, process.PID()), append(downstream, near)
	}
	leader, message := downstream[0], make([]byte, bareMessageBytes)
	defer func() { err = errors.Join(err, leader.Close()) }()
	return use(pids, func() error {
		if _, err := leader.Write(message); err != nil {
			return err
		}
		_, err := io.ReadFull(leader, message)
		return err
	})
}

// sendFilesBare returns the CPU time that a process takes to send the files over loopback, passes times.
func sendFilesBare(ctx context.Context, paths []string, passes int) (_ time.Duration, err error) {
	near, far, err := loopbackPair()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, near.Close()) }()
	sender, err := startBare(senderRole, slices.Repeat(paths, passes), far)
	if err != nil {
		return 0, err
	}
	// The wrappers hide the methods by which io would choose its own buffer.
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{near}, make([]byte, 1<<20))
	if err = errors.Join(err, sender.Wait(ctx)); err != nil {
		return 0, err
	}
	return sender.CPUTime(), nil
}
