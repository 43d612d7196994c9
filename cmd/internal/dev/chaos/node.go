package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/cmd/internal/dev/testbed"
)

// node is a broker with its disks and the proxy in front of it.
type node struct {
	*testbed.Broker
	name      host
	front     *proxy
	disks     []disk
	up        bool // it was started, so it must be running
	stoppedAt time.Time
}

// start does nothing to a broker that is up, and kill and stop nothing to one that is down.
func (n *node) start() error {
	if n.up {
		return nil
	}
	n.up = true
	return errors.Join(n.front.open(), n.Launch())
}

func (n *node) kill() error {
	return n.end(func() error { n.Kill(); return nil })
}

func (n *node) stop(ctx context.Context) error {
	return n.end(func() error {
		err := n.Stop(ctx)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && !exit.Exited() {
			return nil // it had only just been launched, and had no handler for the signal yet
		} else if err != nil {
			return fmt.Errorf("exited: broker %d did not stop cleanly: %w\n%s", n.ID, err, testbed.Tail(n.OutputPath, 5))
		}
		return nil
	})
}

func (n *node) end(process func() error) error {
	if !n.up {
		return nil
	}
	if err := n.checkRunning(); err != nil {
		return err
	}
	err := process()
	n.up, n.stoppedAt = false, time.Now()
	n.front.close()
	return err
}

func (n *node) checkRunning() error {
	if n.up && !n.Running() {
		return fmt.Errorf("%w: broker %d stopped by itself:\n%s", testbed.ErrExited, n.ID, testbed.Tail(n.OutputPath, 3))
	}
	return nil
}

// view is the cluster as one broker sees it.
type view struct {
	brokers    int
	topicIDs   map[string][16]byte
	partitions map[partitionID]testbed.Partition
}

// view asks without a proxy.
func (n *node) view(ctx context.Context) (view, error) {
	if err := n.checkRunning(); err != nil {
		return view{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, n)
	if err != nil {
		return view{}, err
	}
	seen := view{len(metadata.Brokers), map[string][16]byte{}, map[partitionID]testbed.Partition{}}
	for _, topic := range metadata.Topics {
		seen.topicIDs[*topic.Topic] = topic.TopicID
		for _, p := range topic.Partitions {
			seen.partitions[partitionID{*topic.Topic, p.Partition}] = p
		}
	}
	return seen, nil
}
