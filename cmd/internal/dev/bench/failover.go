package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

// measureFailover kills a partition's leader and writes to it.
func measureFailover(ctx context.Context, t *trial) error {
	for round := range t.slowRounds {
		view, err := t.Brokers[0].Metadata(ctx)
		if err != nil {
			return err
		}
		leader, topic := t.Brokers[(view.ControllerID+1)%3], fmt.Sprint("failover-", round)
		if err := t.withTopic(ctx, topic, spread[leader.ID:leader.ID+1], func(producer *kgo.Client) error {
			if err := t.timed("Writes refused after kill -9 of a leader", func() error {
				leader.Kill()
				return produce(ctx, producer, randomValues, 1, 1)
			}); err != nil {
				return err
			}
			if err := t.Start(ctx, leader); err != nil {
				return err
			}
			return t.AwaitTopic(ctx, topic, allInSync)
		}); err != nil {
			return err
		}
	}
	return nil
}

// measureSilence freezes a partition's leader, which is not the controller and then is, and watches another broker's metadata.
func measureSilence(ctx context.Context, t *trial) error {
	for round := range t.slowRounds {
		for step, name := range []string{"New leader after the controller, which led, goes silent", "New leader after the old one goes silent"} {
			view, err := t.Brokers[0].Metadata(ctx)
			if err != nil {
				return err
			}
			leader, topic := t.Brokers[(int(view.ControllerID)+step)%3], fmt.Sprint("silence-", round, "-", step)
			if err := t.withTopic(ctx, topic, spread[leader.ID:leader.ID+1], func(*kgo.Client) error { return t.silence(ctx, name, leader, topic) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trial) silence(ctx context.Context, name string, leader *testbed.Broker, topic string) error {
	err := t.timed(name, func() error {
		return errors.Join(leader.Pause(), testbed.Until(ctx, func() error {
			partitions, err := t.Brokers[(leader.ID+1)%3].Partitions(ctx, topic)
			if err == nil && (partitions[0].Leader == leader.ID || partitions[0].Leader < 0) {
				err = errors.New("no other broker leads")
			}
			return err
		}))
	})
	// It starts afresh, as after a loss of power. One that merely woke up would be spared in the next round.
	if err = errors.Join(err, leader.Resume()); err != nil {
		return err
	}
	leader.Kill()
	if err := t.Start(ctx, leader); err != nil {
		return err
	}
	return t.AwaitTopic(ctx, topic, allInSync)
}
