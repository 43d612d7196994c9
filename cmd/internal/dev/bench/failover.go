package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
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
