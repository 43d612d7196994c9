package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/testbed"
)

const (
	openFilesMax = 4096
	idleSample   = 10 * time.Second
	// restTime outlasts the syncs that follow creating a log and a change of leader.
	restTime = 15 * time.Second
)

// fewFiles runs a distribution under a low limit on open files.
type fewFiles struct{ testbed.Distribution }

func (f fewFiles) Command(name string, args ...string) *exec.Cmd {
	limited := fmt.Sprintf(`ulimit -n %d && exec "$@"`, openFilesMax)
	return exec.Command("sh", slices.Concat([]string{"-c", limited, "sh"}, f.Distribution.Command(name, args...).Args)...)
}

// measureScale takes fresh clusters to none, many and ten times as many partitions.
func measureScale(ctx context.Context, t *trial) error {
	for _, partitions := range []int{0, manyPartitions, 10 * manyPartitions} {
		if err := measureAtScale(ctx, t.beside(fmt.Sprint("scale-", partitions)), partitions); err != nil {
			return err
		}
	}
	return nil
}

func measureAtScale(ctx context.Context, t *trial, partitions int) error {
	t.Distribution = fewFiles{t.Distribution}
	defer t.Close()
	if err := t.Grow(ctx, 3); err != nil {
		return err
	}
	with := fmt.Sprintf("With %d partitions: ", partitions)
	if partitions > 0 {
		c, err := t.createCrowd(ctx, "crowd", partitions)
		if err != nil {
			return err
		}
		if err := c.operate(ctx); err != nil {
			return err
		}
		time.Sleep(restTime)
		idle, err := t.measure(func() error { time.Sleep(idleSample); return nil })
		if err != nil {
			return err
		}
		t.record(metric{with + "CPU of an idle broker", "% of a core"}, 100*idle.brokerCPU.Seconds()/idle.elapsed.Seconds()/float64(len(t.Brokers)))
		if err := t.recordMemory(with + "resident memory"); err != nil {
			return err
		}
	}
	return t.withTopic(ctx, "latency", spread[:1], func(producer *kgo.Client) error {
		return t.recordLatency(ctx, producer, with+"one record at a time", 1)
	})
}
