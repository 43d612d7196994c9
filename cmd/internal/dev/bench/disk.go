package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

// measureMoves fills a topic that has one replica, moves it from broker to broker, and verifies its files.
func measureMoves(ctx context.Context, t *trial) error {
	const topic = "moved"
	size := 2 * t.roundBytes
	return t.withTopic(ctx, topic, slices.Repeat([][]int32{{0}}, len(spread)), func(producer *kgo.Client) error {
		if err := produce(ctx, producer, randomValues, len(spread), int(size/recordSizeBytes)); err != nil {
			return err
		}
		var holder *testbed.Broker
		for round := range t.slowRounds {
			holder = t.Brokers[(round+1)%3]
			if err := t.timed("Unthrottled reassignment of "+size.String(), func() error { return t.move(ctx, producer, topic, holder.ID) }); err != nil {
				return err
			}
		}
		// Offline tools want files that no broker is writing.
		if err := holder.Stop(ctx); err != nil {
			return err
		}
		for range t.slowRounds {
			if err := t.timed("Verify "+size.String()+" on disk", func() error { return t.verify(holder.LogDir, topic) }); err != nil {
				return err
			}
		}
		return t.Start(ctx, holder)
	})
}

func (t *trial) move(ctx context.Context, client *kgo.Client, topic string, destination int32) error {
	var plan kadm.AlterPartitionAssignmentsReq
	for partition := range int32(len(spread)) {
		plan.Assign(topic, partition, []int32{destination})
	}
	started, err := kadm.NewClient(client).AlterPartitionAssignments(ctx, plan)
	if err == nil {
		err = started.Error()
	}
	if err != nil {
		return err
	}
	return t.AwaitTopic(ctx, topic, func(partitions []testbed.Partition) error {
		for _, partition := range partitions {
			if partition.Leader != destination || len(partition.Replicas) > 1 {
				return fmt.Errorf("partition %d is on brokers %v", partition.Partition, partition.Replicas)
			}
		}
		return nil
	})
}

func (t *trial) verify(logDir, topic string) error {
	if _, isKafka := t.Distribution.(testbed.Kafka); !isKafka {
		return t.runTool("inspect", "verify", logDir)
	}
	segments, err := filepath.Glob(filepath.Join(logDir, topic+"-?", "*.log"))
	if err != nil {
		return err
	}
	return t.runTool("kafka-dump-log", "--deep-iteration", "--files", strings.Join(segments, ","))
}
