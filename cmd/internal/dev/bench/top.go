package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"klamm/cmd/internal/dev/testbed"
)

const (
	// topWorkload is Klamm's alone, since Kafka has no such command.
	topWorkload   = "top"
	topPartitions = 10 * manyPartitions
	topGroups     = 20
	topSample     = time.Minute
	// topWriteInterval keeps every partition from going idle, which is the dearest case.
	topWriteInterval = 20 * time.Second
)

// measureTop watches a large cluster in which every partition takes writes.
func measureTop(ctx context.Context, t *trial) error {
	defer t.Close()
	if err := t.Grow(ctx, 3); err != nil {
		return err
	}
	scratch := *t
	scratch.results = &results{}
	c := &crowd{trial: &scratch}
	if err := errors.Join(c.create(ctx, "crowd", topPartitions), c.commitOffsets(ctx)); err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var writing errgroup.Group
	writing.Go(func() error {
		for ticks := time.Tick(topWriteInterval); ; {
			select {
			case <-ticks:
			case <-watching.Done():
				return nil
			}
			if err := c.writeToAll(ctx); err != nil {
				return err
			}
		}
	})
	var err error
	for round := 0; round < t.slowRounds && err == nil; round++ {
		err = watchTop(ctx, t)
	}
	stop()
	return errors.Join(err, writing.Wait(), compare(os.Stdout, column{fmt.Sprint(topPartitions, " partitions"), t.results}))
}

// commitOffsets makes groups that are each behind on one topic.
func (c *crowd) commitOffsets(ctx context.Context) error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	for i := 0; i < topGroups && err == nil; i++ {
		offsets := kadm.Offsets{}
		for index := range int32(partitionsPerTopic) {
			offsets.AddOffset(c.topics[i], index, 0, -1)
		}
		err = testbed.Until(ctx, func() error { return kadm.NewClient(client).CommitAllOffsets(ctx, fmt.Sprint("group-", i), offsets) })
	}
	return err
}

func watchTop(ctx context.Context, t *trial) error {
	began := time.Now()
	terminal, err := testbed.StartOnTerminal(t.tools.Command("top", "--bootstrap-server", t.Bootstrap()), 80, 24)
	if err != nil {
		return err
	}
	defer terminal.Close()
	if err := terminal.Await(ctx, "3/3 brokers"); err != nil {
		return err
	}
	t.record(metric{"top: first screen", "s"}, time.Since(began).Seconds())
	if err := testbed.Until(ctx, func() error {
		if screen := terminal.Screen(); strings.Contains(screen, "Reading…") || !strings.Contains(screen, "group-") {
			return fmt.Errorf("the screen is not complete:\n%s", screen)
		}
		return nil
	}); err != nil {
		return err
	}
	t.record(metric{"top: with health, lag and jobs", "s"}, time.Since(began).Seconds())
	time.Sleep(topSample - time.Since(began))
	used, err := cpuOf(terminal.PID())
	t.record(metric{"top: CPU in its first minute", "% of a core"}, 100*used.Seconds()/time.Since(began).Seconds())
	peak, peakErr := memoryOf(terminal.PID(), "VmHWM")
	t.record(metric{"top: peak resident memory", "MiB"}, peak)
	return errors.Join(err, peakErr)
}
