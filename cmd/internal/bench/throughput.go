package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/testbed"
)

const (
	recordSizeBytes = 1000
	batchSizeBytes  = 64 << 10
)

// spread gives each broker two leaderships and a copy of everything.
var spread = [][]int32{{0, 1, 2}, {1, 2, 0}, {2, 0, 1}, {0, 2, 1}, {1, 0, 2}, {2, 1, 0}}

// measureThroughput writes a topic and reads it back, round after round.
func measureThroughput(ctx context.Context, t *trial) error {
	recordCount := int(t.roundBytes / recordSizeBytes)
	gigabytes := float64(recordCount) * recordSizeBytes / 1e9
	warmupRounds := int((t.warmupBytes + t.roundBytes - 1) / t.roundBytes)
	for round := range warmupRounds + t.rounds {
		produced, consumed, err := throughputRound(ctx, t, fmt.Sprint("throughput-", round), recordCount)
		if err != nil {
			return err
		}
		t.progress("round %d of %d (%d to warm up): produced in %.2f s, consumed in %.2f s",
			round+1, warmupRounds+t.rounds, warmupRounds, produced.elapsed.Seconds(), consumed.elapsed.Seconds())
		if round < warmupRounds {
			continue
		}
		record := func(work string, c cost) {
			t.record(metric{work + ": rate", "MB/s"}, 1000*gigabytes/c.elapsed.Seconds())
			t.record(metric{work + ": time per GB", "s"}, c.elapsed.Seconds()/gigabytes)
			t.record(metric{work + ": broker CPU per GB", "s"}, c.brokerCPU.Seconds()/gigabytes)
		}
		record("Produce", produced)
		record("Consume", consumed)
	}
	return nil
}

func throughputRound(ctx context.Context, t *trial, topic string, recordCount int) (produced, consumed cost, err error) {
	if err = t.CreateTopic(ctx, topic, spread, testbed.Settings{"min.insync.replicas": "2"}); err != nil {
		return produced, consumed, err
	}
	producer, err := t.Client(
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(batchSizeBytes))
	if err != nil {
		return produced, consumed, err
	}
	defer producer.Close()
	value := make([]byte, recordSizeBytes)
	rand.Read(value)

	// One record in each partition, outside the clock, sees to connections, the producer id and the first fetches.
	if err = produce(ctx, producer, value, len(spread)); err != nil {
		return produced, consumed, err
	}
	if produced, err = t.measure(func() error { return produce(ctx, producer, value, recordCount) }); err != nil {
		return produced, consumed, err
	}
	if consumed, err = t.measure(func() error { return consume(ctx, t, topic, value, len(spread)+recordCount) }); err != nil {
		return produced, consumed, err
	}
	if err = requireFullISR(ctx, t, topic); err != nil {
		return produced, consumed, err
	}
	return produced, consumed, deleteTopic(ctx, t, kadm.NewClient(producer), topic)
}

func produce(ctx context.Context, producer *kgo.Client, value []byte, count int) error {
	outcome := kgo.AbortingFirstErrPromise(producer)
	for i := range count {
		producer.Produce(ctx, &kgo.Record{Partition: int32(i % len(spread)), Value: value}, outcome.Promise())
	}
	if err := producer.Flush(ctx); err != nil {
		return err
	}
	return outcome.Err()
}

func consume(ctx context.Context, t *trial, topic string, value []byte, count int) error {
	consumer, err := t.Client(kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for count > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d records are still unread: %w", count, err)
		}
		for record := range fetches.RecordsAll() {
			if count--; count < 0 || !bytes.Equal(record.Value, value) {
				return fmt.Errorf("offset %d of %s-%d is not a record that was written", record.Offset, topic, record.Partition)
			}
		}
	}
	return nil
}

// requireFullISR refuses a figure that was reached by leaving a replica behind.
func requireFullISR(ctx context.Context, t *trial, topic string) error {
	partitions, err := t.Brokers[0].Partitions(ctx, topic)
	for _, partition := range partitions {
		if len(partition.ISR) != len(partition.Replicas) {
			return fmt.Errorf("only brokers %v kept up with %s-%d", partition.ISR, topic, partition.Partition)
		}
	}
	return err
}

// deleteTopic returns once the files are gone, so that removing them is not charged to the next round.
func deleteTopic(ctx context.Context, t *trial, admin *kadm.Client, topic string) error {
	if _, err := admin.DeleteTopic(ctx, topic); err != nil {
		return err
	}
	return testbed.Until(ctx, func() error {
		left, err := filepath.Glob(filepath.Join(t.Dir, "*", topic+"-*"))
		if len(left) > 0 {
			return fmt.Errorf("%s is still there", left[0])
		}
		return err
	})
}
