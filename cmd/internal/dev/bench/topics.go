package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

// spread gives each broker two leaderships and a copy of everything.
var spread = [][]int32{{0, 1, 2}, {1, 2, 0}, {2, 0, 1}, {0, 2, 1}, {1, 0, 2}, {2, 1, 0}}

func (t *trial) createTopic(ctx context.Context, topic string, assignment [][]int32) error {
	return t.CreateTopic(ctx, topic, assignment, testbed.Settings{"min.insync.replicas": fmt.Sprint(min(2, len(assignment[0])))})
}

// producer is idempotent, with acks=all. It retries quickly, so that its own back-off is not what is measured.
func (t *trial) producer(topic string, options ...kgo.Opt) (*kgo.Client, error) {
	return t.Client(append([]kgo.Opt{
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(batchSizeBytes),
		kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
	}, options...)...)
}

// withTopic gives work a producer to a new topic that has one record in each partition, which
// sees to connections, the producer id and the first fetches. It deletes the topic afterwards.
func (t *trial) withTopic(ctx context.Context, topic string, assignment [][]int32, work func(*kgo.Client) error, options ...kgo.Opt) error {
	if err := t.createTopic(ctx, topic, assignment); err != nil {
		return err
	}
	producer, err := t.producer(topic, options...)
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := produce(ctx, producer, randomValues[:1], len(assignment), len(assignment)); err != nil {
		return err
	}
	if err := work(producer); err != nil {
		return err
	}
	return t.deleteTopics(ctx, producer, topic)
}

// produce deals count records out to the partitions, and returns once all are acknowledged.
func produce(ctx context.Context, producer *kgo.Client, values [][]byte, partitions, count int) error {
	outcome := kgo.AbortingFirstErrPromise(producer)
	for i := range count {
		producer.Produce(ctx, &kgo.Record{Partition: int32(i % partitions), Value: values[i%len(values)]}, outcome.Promise())
	}
	if err := producer.Flush(ctx); err != nil {
		return err
	}
	return outcome.Err()
}

func allInSync(partitions []testbed.Partition) error {
	for _, partition := range partitions {
		if len(partition.ISR) != len(partition.Replicas) {
			return fmt.Errorf("only brokers %v are in sync with partition %d", partition.ISR, partition.Partition)
		}
	}
	return nil
}

// deleteTopics returns once the files are gone, so that removing them is not charged to the next round.
func (t *trial) deleteTopics(ctx context.Context, client *kgo.Client, topics ...string) error {
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(t.timeout.Milliseconds()))
	deleted, err := admin.DeleteTopics(ctx, topics...)
	if err := errors.Join(err, deleted.Error()); err != nil {
		return err
	}
	return testbed.Until(ctx, func() error {
		for _, topic := range topics {
			if left, err := filepath.Glob(filepath.Join(t.Dir, "*", topic+"-*")); err != nil || len(left) > 0 {
				return errors.Join(err, fmt.Errorf("%d folders of %s are still there", len(left), topic))
			}
		}
		return nil
	})
}
