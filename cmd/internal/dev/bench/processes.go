package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"
)

// memoryOf reads one of the sizes in proc_pid_status(5), in MiB.
func memoryOf(pid int, field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var sizeKiB float64
	_, rest, _ := bytes.Cut(status, []byte(field+":"))
	_, err = fmt.Sscan(string(rest), &sizeKiB)
	return sizeKiB / 1024, err
}

func cpuOf(pid int) (total time.Duration, _ error) {
	// The unit and places, counted after the program's name, of utime and stime in proc_pid_stat(5).
	const tick, userField, kernelField = 10 * time.Millisecond, 11, 12
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, fmt.Errorf("read the CPU time of a process, which needs Linux: %w", err)
	}
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	for _, field := range []int{userField, kernelField} {
		ticks, err := strconv.Atoi(string(fields[field]))
		if err != nil {
			return 0, err
		}
		total += time.Duration(ticks) * tick
	}
	return total, nil
}

func sumOver[T ~int64](pids []int, read func(pid int) (T, error)) (total T, _ error) {
	for _, pid := range pids {
		amount, err := read(pid)
		if err != nil {
			return 0, err
		}
		total += amount
	}
	return total, nil
}
