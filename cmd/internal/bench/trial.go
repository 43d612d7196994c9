package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"klamm/cmd/internal/testbed"
)

// trial is one contender's turn: its cluster, and what was measured on it.
type trial struct {
	*testbed.Cluster
	options
	results
}

func (t *trial) run(ctx context.Context) error {
	defer t.Close()
	if err := t.Grow(ctx, 3); err != nil {
		return err
	}
	for _, workload := range workloads {
		if err := workload(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", t.Distribution, fmt.Sprintf(format, args...))
}

// cost is what a piece of work took.
type cost struct {
	elapsed   time.Duration
	brokerCPU time.Duration // of all brokers, in user and kernel mode
}

func (t *trial) measure(work func() error) (cost, error) {
	cpuBefore, err := t.brokerCPU()
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return cost{}, err
	}
	elapsed := time.Since(began)
	cpuAfter, err := t.brokerCPU()
	return cost{elapsed, cpuAfter - cpuBefore}, err
}

func (t *trial) brokerCPU() (total time.Duration, err error) {
	// The unit and places, counted after the program's name, of utime and stime in proc_pid_stat(5).
	const tick, userField, kernelField = 10 * time.Millisecond, 11, 12
	for _, broker := range t.Brokers {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", broker.PID()))
		if err != nil {
			return 0, fmt.Errorf("read the CPU time of broker %d, which needs Linux: %w", broker.ID, err)
		}
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		for _, field := range []int{userField, kernelField} {
			ticks, err := strconv.Atoi(string(fields[field]))
			if err != nil {
				return 0, err
			}
			total += time.Duration(ticks) * tick
		}
	}
	return total, nil
}
