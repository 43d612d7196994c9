package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

// The applications. Each runs until its context ends, and returns an error only for what no fault excuses.

const (
	groupName = "readers"
	// attemptTimeout ends one transaction, commit or admin request, whose outcome is then in doubt.
	attemptTimeout = 8 * time.Second
	unansweredMax  = 2000
	writeInterval  = 50 * time.Millisecond
	// backfillAge is past producer.id.expiration.ms, and within retention.ms.
	backfillAge = 48 * time.Hour
)

func (w *world) newRecord(id partitionID) *kgo.Record {
	record := &kgo.Record{Topic: id.topic, Partition: id.partition, Value: strconv.AppendInt(nil, w.lastValue.Add(1), 10)}
	if id.topic == backfillTopic {
		record.Timestamp = time.Now().Add(-backfillAge)
	}
	return record
}

// newWrite makes the next record for a compacted partition, and enters it in the model.
func (w *world) newWrite(id partitionID, keys *keyspace, r *result) *kgo.Record {
	record := w.newRecord(id)
	key, deletes := keys.next()
	if record.Key = []byte(key); deletes {
		record.Value = nil
	}
	w.history.note(func() {
		w.history.writes[tableKey{id, key}] = append(w.history.writes[tableKey{id, key}], write{parseValue(record.Value), r})
	})
	return record
}

// parseValue gives a record that no client of ours wrote a value that none has, for the checker to find.
func parseValue(text []byte) int64 {
	if text == nil {
		return tombstone
	}
	value, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return -1
	}
	return value
}

func entryOf(record *kgo.Record) entry {
	return entry{place{partitionID{record.Topic, record.Partition}, record.Offset}, parseValue(record.Value), string(record.Key)}
}

func rest(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// writers returns the idempotent producers. At min ISR 1 a producer has to carry on after a loss, with a new epoch.
// That would void its retries to any other partition, so each of those partitions has a producer of its own.
func (w *world) writers() []func(context.Context) error {
	all := []func(context.Context) error{func(ctx context.Context) error {
		return w.writeIdempotently(ctx, partitionsOf(plainTopic, backfillTopic, retainedTopic, tableTopic), kgo.StopProducerOnDataLossDetected())
	}}
	for _, id := range partitionsOf(minISR1Topic) {
		all = append(all, func(ctx context.Context) error { return w.writeIdempotently(ctx, []partitionID{id}) })
	}
	return all
}

// writeIdempotently retries for ever, so every record must be acknowledged in the end.
func (w *world) writeIdempotently(ctx context.Context, ids []partitionID, options ...kgo.Opt) error {
	epochs := &leaderEpochs{latest: map[partitionID]int32{}}
	// After a long outage, a batch of all that is waiting would be refused as larger than a segment.
	producer, err := w.client(append(options, kgo.Dialer(epochs.dial), kgo.ProducerBatchMaxBytes(retainedSegmentBytes))...)
	if err != nil {
		return err
	}
	defer producer.Close()
	var refusal atomic.Pointer[error]
	var keys keyspace
	send := func(record *kgo.Record, acknowledged func()) {
		producer.Produce(context.Background(), record, func(_ *kgo.Record, err error) {
			if err != nil {
				refusal.CompareAndSwap(nil, new(fmt.Errorf("%v: %w", entryOf(record).partitionID, err)))
				return
			}
			w.history.note(acknowledged)
		})
	}
	for rest(ctx, writeInterval) && refusal.Load() == nil {
		for _, id := range ids {
			switch {
			case producer.BufferedProduceRecords() >= unansweredMax:
			case isCompacted(id.topic):
				r := &result{}
				send(w.newWrite(id, &keys, r), func() { *r = result{committed, time.Now()} })
			default:
				record := w.newRecord(id)
				send(record, func() { w.history.acknowledged = append(w.history.acknowledged, entryOf(record)) })
			}
		}
	}
	if err = producer.Flush(w.draining); refusal.Load() != nil {
		return prefixed("refused: an idempotent producer", *refusal.Load())
	} else if w.draining.Err() != nil && !errors.Is(context.Cause(w.draining), context.DeadlineExceeded) {
		return nil // the run has failed already
	}
	return prefixed("unanswered: an idempotent producer", err)
}

// writeTransactions starts a new producer after any failure, which fences the last one. So it does after a transaction
// slow enough for a request to have been sent twice: as in Kafka, the late copy would count towards the next one.
func (w *world) writeTransactions(ctx context.Context) error {
	var keys keyspace
	for ctx.Err() == nil {
		producer, err := w.client(kgo.TransactionalID("teller"), kgo.TransactionTimeout(attemptTimeout))
		if err != nil {
			return err
		}
		for quick := true; err == nil && quick && rest(ctx, writeInterval); {
			began := time.Now()
			err = w.transact(producer, &keys)
			quick = time.Since(began) < time.Second
		}
		producer.Close()
		if err != nil {
			w.detail.Printf("a transaction failed: %v", err)
		}
	}
	return nil
}

func (w *world) transact(producer *kgo.Client, keys *keyspace) error {
	ctx, cancel := context.WithTimeout(w.draining, attemptTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, producer.Close)() // an idempotent write outlives its context otherwise
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	t, known := transaction{result: &result{}}, aborted // until a commit is asked for
	var records []*kgo.Record
	for i, id := range partitionsOf(ledgerTopic) {
		records = append(records, w.newRecord(id))
		t.values = append(t.values, entryOf(records[i]).value)
	}
	for range 2 {
		records = append(records, w.newWrite(partitionID{accountsTopic, 0}, keys, t.result))
	}
	defer w.history.note(func() {
		*t.result = result{known, time.Now()}
		w.history.transactions = append(w.history.transactions, t)
		for _, record := range records {
			if record.Value == nil && known != committed { // to be deleted again, or the table would grow for ever
				keys.live = append(keys.live, string(record.Key))
			}
		}
	})
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	if rand.IntN(3) == 0 {
		return producer.EndTransaction(ctx, kgo.TryAbort)
	}
	known = inDoubt
	err := producer.EndTransaction(ctx, kgo.TryCommit)
	if err == nil {
		known = committed
	}
	return err
}

// tail reads all topics as they grow, and asGroup shares the plain one with the group's other member.
func (w *world) tail(ctx context.Context, asGroup bool) error {
	options := []kgo.Opt{kgo.ConsumeTopics(topicNames...), kgo.FetchIsolationLevel(kgo.ReadCommitted())}
	if asGroup {
		options = []kgo.Opt{
			kgo.ConsumeTopics(plainTopic), kgo.ConsumerGroup(groupName), kgo.AutoCommitInterval(500 * time.Millisecond),
			kgo.SessionTimeout(3 * time.Second), kgo.HeartbeatInterval(300 * time.Millisecond), kgo.RebalanceTimeout(3 * time.Second),
		}
	}
	consumer, err := w.client(options...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for rest(ctx, 2*writeInterval) {
		fetches := consumer.PollFetches(ctx)
		for _, failure := range fetches.Errors() {
			// It also believes this of a deposed leader that has yet to hear. The checker knows whether it is so.
			if loss, ok := errors.AsType[*kgo.ErrDataLoss](failure.Err); ok {
				w.detail.Printf("a consumer went back: %v", loss)
			}
		}
		w.history.note(func() {
			for record := range fetches.RecordsAll() {
				e := entryOf(record)
				if e.key == sentinelKey { // the audit's, and newer than some of its readings
					continue
				}
				w.history.read = append(w.history.read, e)
				if asGroup {
					w.history.readByGroup[e.value] = true
				}
			}
		})
	}
	return nil
}

// commitOffsets uses each group once, so that a request delayed by a cut cannot excuse a wrong offset.
func (w *world) commitOffsets(ctx context.Context) error {
	return w.administer(ctx, 400*time.Millisecond, func(ctx context.Context, admin *kadm.Client) error {
		offset := w.lastValue.Add(1)
		group, offsets := fmt.Sprint("committer-", offset), kadm.Offsets{}
		offsets.AddOffset(plainTopic, 0, offset, -1)
		err := admin.CommitAllOffsets(ctx, group, offsets)
		if err == nil {
			w.history.note(func() { w.history.commits[group] = offset })
		}
		return err
	})
}

func (w *world) administer(ctx context.Context, interval time.Duration, act func(context.Context, *kadm.Client) error) error {
	client, err := w.client()
	if err != nil {
		return err
	}
	defer client.Close()
	for rest(ctx, interval) {
		attempt, cancel := context.WithTimeout(w.draining, attemptTimeout)
		err := act(attempt, kadm.NewClient(client))
		cancel()
		if errors.Is(err, kerr.UnknownServerError) {
			return prefixed("refused: an admin request", err)
		}
	}
	return nil
}

func (w *world) awaitFirstWrites(ctx context.Context) error {
	return testbed.Until(ctx, func() (err error) {
		w.history.note(func() {
			if len(w.history.transactions) == 0 || len(w.history.commits) == 0 {
				err = errors.New("no transaction or no offset commit has ended, before any fault")
			}
		})
		return err
	})
}
