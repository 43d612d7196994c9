package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

// trial is one contender's turn: its cluster, and what was measured on it.
type trial struct {
	*testbed.Cluster
	tools testbed.Distribution // the contender as its commands are run, which is not as its brokers are
	options
	*results
}

func (t *trial) run(ctx context.Context, workloads []workload) error {
	defer t.Close()
	if err := t.Grow(ctx, 3); err != nil {
		return err
	}
	for _, workload := range workloads {
		t.progress("measuring %s", workload.name)
		if err := workload.measure(ctx, t); err != nil {
			return fmt.Errorf("%s: %w", workload.name, err)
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

// timed records how long work takes.
func (t *trial) timed(name string, work func() error) error {
	began := time.Now()
	if err := work(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	elapsed := time.Since(began)
	t.record(metric{name, "s"}, elapsed.Seconds())
	t.progress("%s: %v", name, elapsed.Round(time.Millisecond))
	return nil
}

// idleFor returns the share of a core that a broker uses while nothing is asked of it.
func (t *trial) idleFor(sample time.Duration) (float64, error) {
	idle, err := t.measure(func() error { time.Sleep(sample); return nil })
	return idle.brokerCPU.Seconds() / idle.elapsed.Seconds() / float64(len(t.Responsive())), err
}

// runTool runs one of the contender's commands, and discards its output.
func (t *trial) runTool(name string, args ...string) error {
	var complaints bytes.Buffer
	command := t.tools.Command(name, args...)
	command.Stderr = &complaints
	if err := command.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, &complaints)
	}
	return nil
}

// recordMemory records the resident set of the broker that has the largest.
func (t *trial) recordMemory(name string) error {
	largest := 0.0
	for _, broker := range t.Brokers {
		resident, err := memoryOf(broker.PID(), "VmRSS")
		if err != nil {
			return err
		}
		largest = max(largest, resident)
	}
	t.record(metric{name, "MiB"}, largest)
	return nil
}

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

func (t *trial) brokerCPU() (total time.Duration, _ error) {
	for _, broker := range t.Responsive() {
		used, err := cpuOf(broker.PID())
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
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
