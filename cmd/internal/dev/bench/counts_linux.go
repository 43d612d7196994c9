package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const systemCallTracepoint = "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id"

// countSystemCalls counts those that the processes make during work. The kernel lets only root do that.
func countSystemCalls(pids []int, work func() error) (total int64, err error) {
	text, err := os.ReadFile(systemCallTracepoint)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", errCannotCount, err)
	}
	tracepoint, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return 0, err
	}
	event := &unix.PerfEventAttr{
		Type: unix.PERF_TYPE_TRACEPOINT, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})), Config: tracepoint,
		Bits: unix.PerfBitInherit, // threads that start later count too
	}
	var counters []*os.File
	defer func() {
		for _, counter := range counters {
			err = errors.Join(err, counter.Close())
		}
	}()
	for _, pid := range pids {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		if err != nil {
			return 0, err
		}
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			if err != nil {
				return 0, err
			}
			const anyCore, noGroup = -1, -1
			counter, err := unix.PerfEventOpen(event, id, anyCore, noGroup, unix.PERF_FLAG_FD_CLOEXEC)
			if err != nil {
				return 0, fmt.Errorf("%w: %w", errCannotCount, err)
			}
			counters = append(counters, os.NewFile(uintptr(counter), "counter"))
		}
	}
	if err := work(); err != nil {
		return 0, err
	}
	for _, counter := range counters {
		var count int64
		if err := binary.Read(counter, binary.NativeEndian, &count); err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}
