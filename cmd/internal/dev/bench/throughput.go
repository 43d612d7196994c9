package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"

	"klamm/cmd/internal/dev/testbed"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	recordSizeBytes = 1000
	batchSizeBytes  = 64 << 10
	// compressedShare shortens the rounds in which the client's compressing takes much of the time.
	compressedShare = 4
)

var randomValues, textValues = makeValues()

// makeValues returns one incompressible value, and many that look like an application's events.
func makeValues() (random, text [][]byte) {
	source := rand.New(rand.NewPCG(1, 2))
	random = [][]byte{make([]byte, recordSizeBytes)}
	for i := range random[0] {
		random[0][i] = byte(source.Uint32())
	}
	for range 1009 {
		var value []byte
		for len(value) < recordSizeBytes {
			value = fmt.Appendf(value, `{"customer":%d,"product":"sku-%05d","quantity":%d,"status":"accepted"}`, source.IntN(1e6), source.IntN(1e4), source.IntN(10))
		}
		text = append(text, value[:recordSizeBytes])
	}
	return random, text
}

func measureThroughput(ctx context.Context, t *trial) error {
	return t.writeAndReadBack(ctx, "")
}

// measureTLS is measureThroughput on a cluster whose clients and followers all speak TLS.
func measureTLS(ctx context.Context, t *trial) (err error) {
	secured := t.beside("tls")
	defer secured.Close()
	if secured.Authority, err = testbed.NewAuthority(); err != nil {
		return err
	}
	if err := secured.Grow(ctx, 3); err != nil {
		return err
	}
	return secured.writeAndReadBack(ctx, " with TLS")
}

// writeAndReadBack writes a topic and reads it back, round after round.
func (t *trial) writeAndReadBack(ctx context.Context, condition string) error {
	count := int(t.roundBytes / recordSizeBytes)
	warmups := int((t.warmupBytes + t.roundBytes - 1) / t.roundBytes)
	for round := range warmups + t.rounds {
		topic := fmt.Sprint("throughput-", round)
		if err := t.withTopic(ctx, topic, spread, func(producer *kgo.Client) error {
			produced, err := t.measureProducing(ctx, producer, topic, randomValues, count)
			if err != nil {
				return err
			}
			consumed, err := t.measure(func() error { return consume(ctx, t, topic, randomValues[0], len(spread)+count) })
			t.progress("round %d of %d (%d to warm up): produced in %.2f s, consumed in %.2f s",
				round+1, warmups+t.rounds, warmups, produced.elapsed.Seconds(), consumed.elapsed.Seconds())
			if err != nil || round < warmups {
				return err
			}
			t.recordPerGigabyte("Produce"+condition, produced, count)
			t.recordPerGigabyte("Consume"+condition, consumed, count)
			return t.recordMemory("Resident memory under that load" + condition)
		}); err != nil {
			return err
		}
	}
	return nil
}

func measureCompression(ctx context.Context, t *trial) error {
	count := int(t.roundBytes / compressedShare / recordSizeBytes)
	for _, codec := range []struct {
		name string
		kgo.CompressionCodec
	}{{"lz4", kgo.Lz4Compression()}, {"zstd", kgo.ZstdCompression()}} {
		for round := range 1 + t.slowRounds {
			topic := fmt.Sprint(codec.name, "-", round)
			if err := t.withTopic(ctx, topic, spread, func(producer *kgo.Client) error {
				produced, err := t.measureProducing(ctx, producer, topic, textValues, count)
				if round > 0 {
					t.recordPerGigabyte("Produce with "+codec.name, produced, count)
				}
				return err
			}, kgo.ProducerBatchCompression(codec.CompressionCodec)); err != nil {
				return err
			}
		}
	}
	return nil
}

// measureProducing refuses a figure that was reached by leaving a replica behind.
func (t *trial) measureProducing(ctx context.Context, producer *kgo.Client, topic string, values [][]byte, count int) (cost, error) {
	produced, err := t.measure(func() error { return produce(ctx, producer, values, len(spread), count) })
	if err != nil {
		return produced, err
	}
	partitions, err := t.Brokers[0].Partitions(ctx, topic)
	if err != nil {
		return produced, err
	}
	return produced, allInSync(partitions)
}

func (t *trial) recordPerGigabyte(work string, c cost, recordCount int) {
	gigabytes := float64(recordCount) * recordSizeBytes / 1e9
	t.record(metric{work + ": rate", "MB/s"}, 1000*gigabytes/c.elapsed.Seconds())
	t.record(perGigabyte(work), c.elapsed.Seconds()/gigabytes)
	t.record(metric{work + ": broker CPU per GB", "s"}, c.brokerCPU.Seconds()/gigabytes)
}

func perGigabyte(work string) metric { return metric{work + ": time per GB", "s"} }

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
