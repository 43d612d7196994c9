package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	busyTime           = 10 * time.Minute
	busyThreadsPerCore = 4
)

// measureBusy writes to a cluster while other threads compete for every core, and fails if that changes a leader or an ISR.
func measureBusy(ctx context.Context, t *trial) error {
	const topic = "busy"
	defer t.Close()
	if err := t.Grow(ctx, 3); err != nil {
		return err
	}
	return t.withTopic(ctx, topic, spread, func(producer *kgo.Client) error {
		before, err := t.roles(ctx, topic)
		if err != nil {
			return err
		}
		defer spin(busyThreadsPerCore * runtime.NumCPU())()
		var longest time.Duration
		for began := time.Now(); time.Since(began) < busyTime; {
			took, err := measure(nil, func() error { return produce(ctx, producer, randomValues, len(spread), len(spread)) })
			if longest = max(longest, took.elapsed); err != nil {
				return err
			}
			time.Sleep(10 * time.Millisecond) // so that the logs stay small
		}
		after, err := t.roles(ctx, topic)
		if err == nil && !slices.Equal(before, after) {
			err = fmt.Errorf("the load changed %q to %q", before, after)
		}
		if err == nil {
			fmt.Printf("\n%v with %d busy threads a core caused no election. The longest write took %v.\n", busyTime, busyThreadsPerCore, longest.Round(time.Millisecond))
		}
		return err
	})
}

// roles names the controller and each partition's leader, with the epoch that any election or eviction would raise.
func (t *trial) roles(ctx context.Context, topic string) ([]string, error) {
	view, err := t.Brokers[0].Metadata(ctx)
	if err != nil {
		return nil, err
	}
	roles := []string{fmt.Sprint("controller ", view.ControllerID)}
	partitions, err := t.Brokers[0].Partitions(ctx, topic)
	for _, p := range partitions {
		roles = append(roles, fmt.Sprintf("leader %d in epoch %d, ISR %v", p.Leader, p.LeaderEpoch, p.ISR))
	}
	return roles, err
}

// spin keeps so many threads busy until stop is called.
func spin(threads int) (stop func()) {
	before := runtime.GOMAXPROCS(threads + runtime.NumCPU())
	var stopped atomic.Bool
	var spinners sync.WaitGroup
	for range threads {
		spinners.Go(func() {
			for !stopped.Load() {
			}
		})
	}
	return func() {
		stopped.Store(true)
		spinners.Wait()
		runtime.GOMAXPROCS(before)
	}
}
