package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

// settleTime lets a process finish what it does in the background after starting.
const settleTime = 2 * time.Second

// measureStartup starts and stops a cluster of one broker. The first start, which sets ZooKeeper up, does not count.
func measureStartup(ctx context.Context, t *trial) error {
	alone := t.beside("alone")
	defer alone.Close()
	if err := alone.Grow(ctx, 1); err != nil {
		return err
	}
	broker := alone.Brokers[0]
	for range t.rounds {
		if err := broker.Stop(ctx); err != nil {
			return err
		}
		if err := t.timed("One broker: start until serving", func() error { return launchUntilServing(ctx, broker) }); err != nil {
			return err
		}
		time.Sleep(settleTime)
		if err := alone.recordMemory("One broker: resident memory when idle"); err != nil {
			return err
		}
	}
	return nil
}

// launchUntilServing looks more often than testbed does, since a start may take only milliseconds.
func launchUntilServing(ctx context.Context, broker *testbed.Broker) error {
	if err := broker.Launch(); err != nil {
		return err
	}
	for ; ctx.Err() == nil && broker.Running(); time.Sleep(2 * time.Millisecond) {
		if socket, err := net.Dial("tcp", broker.Address); err != nil || socket.Close() != nil {
			continue
		}
		if view, err := broker.Metadata(ctx); err == nil && len(view.Brokers) > 0 && view.ControllerID == broker.ID {
			return nil
		}
	}
	return errors.Join(ctx.Err(), fmt.Errorf("the broker did not start:\n%s", testbed.Tail(broker.OutputPath, 20)))
}

func measureListing(_ context.Context, t *trial) error {
	for range t.rounds {
		if err := t.timed("kafka-topics --list, whole process", func() error {
			return t.runTool("kafka-topics", "--bootstrap-server", t.Bootstrap(), "--list")
		}); err != nil {
			return err
		}
	}
	return nil
}

// beside prepares another cluster of the same contender, whose measurements join this trial's.
func (t *trial) beside(name string) *trial {
	other := *t
	other.Cluster = &testbed.Cluster{
		Dir: filepath.Join(t.Dir, name), ZooKeeper: t.ZooKeeper + "-" + name, Distribution: t.Distribution, Settings: t.Settings,
	}
	return &other
}
