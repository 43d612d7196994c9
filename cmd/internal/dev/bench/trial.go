package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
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

func (t *trial) measure(work func() error) (cost, error) { return measure(t.brokerPIDs(), work) }

// measure fails if one of the processes ends meanwhile.
func measure(pids []int, work func() error) (cost, error) {
	cpuBefore, err := sumOver(pids, cpuOf)
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return cost{}, err
	}
	elapsed := time.Since(began)
	cpuAfter, err := sumOver(pids, cpuOf)
	return cost{elapsed, cpuAfter - cpuBefore}, err
}

// timed records how long work takes.
func (t *trial) timed(name string, work func() error) error {
	began := time.Now()
	if err := work(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	t.recordTime(name, time.Since(began))
	return nil
}

func (t *trial) recordTime(name string, elapsed time.Duration) {
	t.record(metric{name, "s"}, elapsed.Seconds())
	t.progress("%s: %v", name, elapsed.Round(time.Millisecond))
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
func (t *trial) recordMemory(name string) error { return t.recordLargest(name, "VmRSS") }

func (t *trial) recordLargest(name, memoryField string) error {
	largest := 0.0
	for _, broker := range t.Brokers {
		resident, err := memoryOf(broker.PID(), memoryField)
		if err != nil {
			return err
		}
		largest = max(largest, resident)
	}
	t.record(metric{name, "MiB"}, largest)
	return nil
}

func (t *trial) brokerPIDs() (pids []int) {
	for _, broker := range t.Responsive() {
		pids = append(pids, broker.PID())
	}
	return pids
}

// repeated returns work that does the given work count times.
func repeated(count int, work func() error) func() error {
	return func() (err error) {
		for left := count; left > 0 && err == nil; left-- {
			err = work()
		}
		return err
	}
}
