package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

const (
	smallRecordBytes = 100
	latencyWarmups   = 4 // rounds; a JVM compiles these paths apart from that of large batches
)

// smallRequest is work that a client does one at a time, waiting for each acknowledgement.
type smallRequest struct {
	name  string
	count int // in a round
	// with sets the work up, and lends use a function that does it once.
	with func(ctx context.Context, t *trial, use func(once func() error) error) error
}

var (
	oneRecord      = smallRequest{"One record at a time", 5000, withRecords}
	oneCommit      = smallRequest{"One offset commit at a time", 5000, withCommits}
	oneTransaction = smallRequest{"A transaction over three partitions", 500, withTransactions}
)

func withRecords(ctx context.Context, t *trial, use func(once func() error) error) error {
	value := make([]byte, smallRecordBytes)
	return t.withTopic(ctx, "latency", spread[:1], func(producer *kgo.Client) error {
		return use(func() error { return producer.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr() })
	})
}

func withCommits(ctx context.Context, t *trial, use func(once func() error) error) error {
	const topic = "committed"
	return t.withTopic(ctx, topic, spread[:1], func(client *kgo.Client) error {
		admin, offset := kadm.NewClient(client), int64(0)
		commit := func() error {
			var offsets kadm.Offsets
			offset++
			offsets.AddOffset(topic, 0, offset, -1)
			return admin.CommitAllOffsets(ctx, "bench", offsets)
		}
		if err := testbed.Until(ctx, commit); err != nil {
			return err
		}
		if err := t.AwaitTopic(ctx, "__consumer_offsets", allInSync); err != nil {
			return err
		}
		return use(commit)
	})
}

// withTransactions writes a record to each of three partitions, which have different leaders, and commits.
func withTransactions(ctx context.Context, t *trial, use func(once func() error) error) error {
	const topic = "transacted"
	value := make([]byte, smallRecordBytes)
	return t.withTopic(ctx, topic, spread[:3], func(*kgo.Client) error {
		producer, err := t.producer(topic, kgo.TransactionalID("bench"))
		if err != nil {
			return err
		}
		defer producer.Close()
		transact := func() error {
			if err := producer.BeginTransaction(); err != nil {
				return err
			}
			written := producer.ProduceSync(ctx, &kgo.Record{Partition: 0, Value: value}, &kgo.Record{Partition: 1, Value: value}, &kgo.Record{Partition: 2, Value: value})
			return errors.Join(written.FirstErr(), producer.EndTransaction(ctx, written.FirstErr() == nil))
		}
		if err := transact(); err != nil {
			return err
		}
		if err := t.AwaitTopic(ctx, "__transaction_state", allInSync); err != nil {
			return err
		}
		return use(transact)
	})
}

func (r smallRequest) measure(ctx context.Context, t *trial) error {
	return r.with(ctx, t, func(once func() error) error { return r.record(t, t.brokerPIDs(), once, latencyWarmups) })
}

// record times each request, and takes the CPU time of the given processes.
func (r smallRequest) record(t *trial, pids []int, once func() error, warmups int) error {
	for round := range warmups + t.rounds {
		times := make([]time.Duration, 0, r.count)
		took, err := measure(pids, repeated(r.count, func() error {
			began := time.Now()
			err := once()
			times = append(times, time.Since(began))
			return err
		}))
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		if slices.Sort(times); round >= warmups {
			t.record(metric{r.name + ": p50", "ms"}, milliseconds(times[len(times)/2]))
			t.record(metric{r.name + ": p99", "ms"}, milliseconds(times[len(times)*99/100]))
			t.record(metric{r.name + ": broker CPU", "ms"}, milliseconds(took.brokerCPU)/float64(r.count))
		}
	}
	return nil
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }
