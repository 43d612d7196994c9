package main

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	smallRecordBytes = 100
	latencySamples   = 5000
	latencyWarmups   = 4 // rounds; a JVM compiles this path apart from that of large batches
)

func measureLatency(ctx context.Context, t *trial) error {
	return t.withTopic(ctx, "latency", spread[:1], func(producer *kgo.Client) error {
		return t.recordLatency(ctx, producer, "One record at a time", latencyWarmups)
	})
}

func (t *trial) recordLatency(ctx context.Context, producer *kgo.Client, work string, warmups int) error {
	for round := range warmups + t.rounds {
		p50, p99, err := acknowledgementTimes(ctx, producer)
		if err != nil {
			return err
		}
		if round >= warmups {
			t.record(metric{work + ": p50", "ms"}, milliseconds(p50))
			t.record(metric{work + ": p99", "ms"}, milliseconds(p99))
		}
	}
	return nil
}

func acknowledgementTimes(ctx context.Context, producer *kgo.Client) (p50, p99 time.Duration, err error) {
	times, value := make([]time.Duration, latencySamples), make([]byte, smallRecordBytes)
	for i := range times {
		began := time.Now()
		if err := producer.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr(); err != nil {
			return 0, 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[len(times)/2], times[len(times)*99/100], nil
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }
