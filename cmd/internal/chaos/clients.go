package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	groupName = "readers"
	// attemptTimeout ends one transaction, commit or admin request, whose outcome is then in doubt.
	attemptTimeout = 8 * time.Second
	unansweredMax  = 2000
)

// load is the applications and the operator. Each method runs until its context ends,
// and returns an error only for what no fault excuses.
type load struct {
	*world
	history   *history
	lastValue atomic.Int64
}

func (l *load) newRecord(topic string, partition int32) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Value: strconv.AppendInt(nil, l.lastValue.Add(1), 10)}
}

// entryOf gives a record that no client of ours wrote a value that none has, for the checker to find.
func entryOf(record *kgo.Record) entry {
	value, err := strconv.ParseInt(string(record.Value), 10, 64)
	if err != nil {
		value = -1
	}
	return entry{place{record.Topic, record.Partition, record.Offset}, value}
}

func rest(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// writeIdempotently retries for ever, so every record must be acknowledged in the end.
func (l *load) writeIdempotently(ctx context.Context) error {
	producer, err := l.client(kgo.StopProducerOnDataLossDetected())
	if err != nil {
		return err
	}
	defer producer.Close()
	var refusal atomic.Pointer[error]
	for rest(ctx, 10*time.Millisecond) && refusal.Load() == nil {
		for partition := int32(0); partition < plainPartitions && producer.BufferedProduceRecords() < unansweredMax; partition++ {
			producer.Produce(context.Background(), l.newRecord(plainTopic, partition), func(record *kgo.Record, err error) {
				if err != nil {
					refusal.CompareAndSwap(nil, &err)
					return
				}
				l.history.note(func() { l.history.acknowledged = append(l.history.acknowledged, entryOf(record)) })
			})
		}
	}
	flushing, cancel := context.WithTimeout(context.Background(), healTimeout)
	defer cancel()
	if err = producer.Flush(flushing); refusal.Load() != nil {
		err = *refusal.Load()
	}
	if err != nil {
		return fmt.Errorf("the idempotent producer: %w", err)
	}
	return nil
}

// writeTransactions starts a new producer after any failure, which fences the last one.
func (l *load) writeTransactions(ctx context.Context) error {
	for ctx.Err() == nil {
		producer, err := l.client(kgo.TransactionalID("teller"), kgo.TransactionTimeout(attemptTimeout))
		if err != nil {
			return err
		}
		for err == nil && rest(ctx, 20*time.Millisecond) {
			err = l.transact(producer)
		}
		producer.Close()
		if err != nil {
			log.Printf("a transaction is in doubt: %v", err)
		}
	}
	return nil
}

func (l *load) transact(producer *kgo.Client) error {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, producer.Close)() // an idempotent write outlives its context otherwise
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	t := transaction{outcome: aborted} // until a commit is asked for
	defer l.history.note(func() { l.history.transactions = append(l.history.transactions, t) })
	for i := range int32(3) {
		records = append(records, l.newRecord(ledgerTopic, i%ledgerPartitions))
		t.values = append(t.values, entryOf(records[i]).value)
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	if rand.IntN(4) == 0 {
		return producer.EndTransaction(ctx, kgo.TryAbort)
	}
	t.outcome = inDoubt
	err := producer.EndTransaction(ctx, kgo.TryCommit)
	if err == nil {
		t.outcome = committed
	}
	return err
}

// tail reads both topics as they grow, and asGroup shares the plain one with the group's other member.
func (l *load) tail(ctx context.Context, asGroup bool) error {
	options := []kgo.Opt{kgo.ConsumeTopics(plainTopic, ledgerTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted())}
	if asGroup {
		options = []kgo.Opt{
			kgo.ConsumeTopics(plainTopic), kgo.ConsumerGroup(groupName), kgo.AutoCommitInterval(200 * time.Millisecond),
			kgo.SessionTimeout(3 * time.Second), kgo.HeartbeatInterval(300 * time.Millisecond), kgo.RebalanceTimeout(3 * time.Second),
		}
	}
	consumer, err := l.client(options...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for rest(ctx, 20*time.Millisecond) {
		fetches := consumer.PollFetches(ctx)
		for _, failure := range fetches.Errors() {
			// It also believes this of a deposed leader that has yet to hear. The checker knows whether it is so.
			if loss, ok := errors.AsType[*kgo.ErrDataLoss](failure.Err); ok {
				log.Printf("a consumer went back: %v", loss)
			}
		}
		l.history.note(func() {
			for record := range fetches.RecordsAll() {
				e := entryOf(record)
				l.history.read = append(l.history.read, e)
				if asGroup {
					l.history.readByGroup[e.value] = true
				}
			}
		})
	}
	return nil
}

// commitOffsets uses each group once, so that a request delayed by a cut cannot excuse a wrong offset.
func (l *load) commitOffsets(ctx context.Context) error {
	return l.administer(ctx, 200*time.Millisecond, func(ctx context.Context, admin *kadm.Client) error {
		offset := l.lastValue.Add(1)
		group, offsets := fmt.Sprint("committer-", offset), kadm.Offsets{}
		offsets.AddOffset(plainTopic, 0, offset, -1)
		err := admin.CommitAllOffsets(ctx, group, offsets)
		if err == nil {
			l.history.note(func() { l.history.commits[group] = offset })
		}
		return err
	})
}

// operate moves partitions, internal ones too, and restores preferred leaders.
func (l *load) operate(ctx context.Context, seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 1))
	topics := []string{plainTopic, plainTopic, ledgerTopic, "__consumer_offsets", "__transaction_state"}
	return l.administer(ctx, 2*time.Second, func(ctx context.Context, admin *kadm.Client) error {
		if random.IntN(3) == 0 {
			_, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
			return err
		}
		var replicas []int32
		for _, id := range random.Perm(brokerCount)[:replicationFactor] {
			replicas = append(replicas, int32(id))
		}
		var plan kadm.AlterPartitionAssignmentsReq
		plan.Assign(topics[random.IntN(len(topics))], random.Int32N(2), replicas)
		started, err := admin.AlterPartitionAssignments(ctx, plan)
		return errors.Join(err, started.Error())
	})
}

func (l *load) administer(ctx context.Context, interval time.Duration, act func(context.Context, *kadm.Client) error) error {
	client, err := l.client()
	if err != nil {
		return err
	}
	defer client.Close()
	for rest(ctx, interval) {
		attempt, cancel := context.WithTimeout(context.Background(), attemptTimeout)
		err := act(attempt, kadm.NewClient(client))
		cancel()
		if errors.Is(err, kerr.UnknownServerError) {
			return err
		}
	}
	return nil
}
