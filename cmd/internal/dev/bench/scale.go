package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

const (
	// scaleWorkload is Klamm's alone, since Kafka cannot do it under the same limit on open files.
	scaleWorkload  = "scale"
	openFilesMax   = 4096
	mostPartitions = 100_200 // in whole topics
	idleSample     = 10 * time.Second
)

// fewFiles runs a distribution under a low limit on open files.
type fewFiles struct{ testbed.Distribution }

func (f fewFiles) Command(name string, args ...string) *exec.Cmd {
	limited := fmt.Sprintf(`ulimit -n %d && exec "$@"`, openFilesMax)
	return exec.Command("sh", slices.Concat([]string{"-c", limited, "sh"}, f.Distribution.Command(name, args...).Args)...)
}

// measureScale takes fresh clusters to none, many and ten times as many partitions, and prints how the figures grow.
func measureScale(ctx context.Context, t *trial) error {
	sizes := []int{0, manyPartitions, 10 * manyPartitions}
	columns := make([]column, len(sizes))
	for i, partitions := range sizes {
		columns[i] = column{fmt.Sprint(partitions, " partitions"), &results{}}
	}
	for round := range t.slowRounds {
		for i, partitions := range sizes {
			t.progress("measuring %s with %s", scaleWorkload, columns[i].title)
			fresh := t.beside(fmt.Sprint("scale-", partitions, "-", round))
			fresh.results = columns[i].results
			if err := measureAtScale(ctx, fresh, partitions); err != nil {
				return fmt.Errorf("with %s: %w", columns[i].title, err)
			}
		}
	}
	return errors.Join(compare(os.Stdout, columns[2], columns[1]), compare(os.Stdout, columns[2], columns[0]))
}

// measureLargest operates one cluster with the most partitions that three brokers are meant for.
func measureLargest(ctx context.Context, t *trial) error {
	t.Distribution = fewFiles{t.Distribution}
	defer t.Close()
	if err := t.Grow(ctx, 3); err != nil {
		return err
	}
	c := &crowd{trial: t}
	if err := c.create(ctx, "crowd", mostPartitions); err != nil {
		return err
	}
	for range t.slowRounds {
		if err := c.loseBrokerAndController(ctx); err != nil {
			return err
		}
	}
	return compare(os.Stdout, column{fmt.Sprint(len(c.topics)*partitionsPerTopic, " partitions"), t.results})
}

func measureAtScale(ctx context.Context, t *trial, partitions int) error {
	t.Distribution = fewFiles{t.Distribution}
	defer t.Close()
	if err := t.Grow(ctx, 3); err != nil {
		return err
	}
	if partitions > 0 {
		c := &crowd{trial: t}
		if err := c.create(ctx, "crowd", partitions); err != nil {
			return err
		}
		if err := c.operate(ctx); err != nil {
			return err
		}
		share, err := t.idleFor(idleSample)
		if err != nil {
			return err
		}
		t.record(metric{"CPU of an idle broker", "% of a core"}, 100*share)
		if err := t.recordMemory("resident memory"); err != nil {
			return err
		}
	}
	return oneRecord.with(ctx, t, func(once func() error) error { return oneRecord.record(t, t.brokerPIDs(), once, 1) })
}
