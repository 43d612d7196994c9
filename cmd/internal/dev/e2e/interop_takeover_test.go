//go:build interop

package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/cmd/internal/dev/testbed"
)

// spreadCoordinators makes each of three brokers coordinate some groups and some transactions.
var spreadCoordinators = settings{
	"offsets.topic.num.partitions":         "3",
	"transaction.state.log.num.partitions": "3",
	"group.initial.rebalance.delay.ms":     "0",
}

// One properties file serves both kinds of broker. It leaves inter.broker.protocol.version at each one's default.
func TestRollingReplacementThereAndBack(t *testing.T) {
	for _, series := range []string{"3.9", "2.8"} {
		t.Run(series, func(t *testing.T) {
			theirs, ours := kafka(t, series), klamm(t)
			// With no delay at all, Kafka 2.8 cannot stop.
			c := newKafkaCluster(t, theirs, spreadCoordinators, settings{"log.segment.delete.delay.ms": "100"})
			load := c.startLoad()
			for _, next := range []testbed.Distribution{ours, theirs} {
				// Broker 2 goes last, so each kind is controller of a mixed cluster.
				c.makeController(2)
				finish := c.leaveTransactionsOpen()
				for id := range int32(3) {
					began := time.Now()
					c.replace(id, next, load.topic)
					load.advance()
					if id == 0 {
						operateMixed(c)
					}
					t.Logf("broker %d is %s after %v", id, next, time.Since(began).Round(time.Millisecond))
				}
				finish()
			}
			load.finish()
		})
	}
}

// makeController holds an election in which only one broker can run.
func (c cluster) makeController(id int32) {
	z := c.znodes()
	if z.controller() == id {
		return
	}
	epoch := z.controllerEpoch()
	for _, other := range c.others(id) {
		must(c.t, c.Brokers[other].Pause())
	}
	z.delete("/controller")
	equal(c.t, "controller", z.awaitElectionAfter(epoch), id)
	for _, other := range c.others(id) {
		must(c.t, c.Brokers[other].Resume())
	}
}

// swap restarts a broker as the other kind, on the same disk and with the same file. Klamm must pass preflight first.
func (c cluster) swap(id int32, next testbed.Distribution) {
	if next.String() == klamm(c.t).String() {
		c.preflight(id).exits(0)
	}
	c.stop(id)
	execute(c.t, c.tools.Command("inspect", "verify", c.Brokers[id].LogDir)).exits(0)
	c.Brokers[id].Distribution = next
	c.start(id)
}

// replace follows the steps of docs/migration.md for one broker, and returns once it leads again.
func (c cluster) replace(id int32, next testbed.Distribution, topic string) {
	c.swap(id, next)
	everywhere := func(check func(testbed.Partition) error) {
		for _, name := range []string{topic, "__consumer_offsets", "__transaction_state"} {
			c.await(name, func(partitions []testbed.Partition) error {
				for _, p := range partitions {
					if err := check(p); err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	everywhere(func(p testbed.Partition) error { return differs("ISR", sorted(p.ISR), ids{0, 1, 2}) })
	c.run("preferred-leader-election", "--wait")
	everywhere(func(p testbed.Partition) error { return differs("leader", p.Leader, p.Replicas[0]) })
}

// operateMixed moves a partition from broker 0 to the two of the other kind and back, and deletes it from all.
func operateMixed(c cluster) {
	everyBrokerIssuesProducerIDs(c)
	topic := c.createTopic(ids{0})
	sent := c.produce(topic, numbered("m", 500, 200))
	for i, replicas := range []ids{{2, 1}, {0, 1}} {
		via := c.via([]route{viaBootstrap, viaZooKeeper}[i])
		path := planFile(c.t, topic, replicas...)
		via.reassign(path, "--execute", "--throttle", "100000000").exits(0)
		c.awaitAssignment(topic, replicas)
		contains(c.t, via.reassign(path, "--verify", "--wait").exits(0).stdout, "is complete")
		c.awaitNoThrottles(topic)
		sent = append(sent, c.produce(topic, numbered(fmt.Sprint(replicas), 100, 0))...)
		c.holds(topic, sent)
		c.awaitIdenticalReplicas(topic, replicas...)
	}
	c.run("kafka-topics", "--delete", "--topic", topic)
	c.znodes().awaitGone("/brokers/topics/" + topic)
	for id := range int32(3) {
		awaitGone(c.t, c.replicaDir(id, topic))
	}
}

// Kafka 2.8's controller hands out none, so each broker must find its own way to them.
func everyBrokerIssuesProducerIDs(c cluster) {
	issued := map[int64]bool{}
	for _, broker := range c.Brokers {
		eventually(c.t, func() error {
			response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(patiently(c.t), broker)
			if err == nil {
				if err = kerr.ErrorForCode(response.ErrorCode); err == nil {
					issued[response.ProducerID] = true
				}
			}
			return err
		})
	}
	equal(c.t, "distinct producer ids", len(issued), len(c.Brokers))
}

// leaveTransactionsOpen begins two transactions. The function returned commits one and aborts the other.
func (c cluster) leaveTransactionsOpen() (finish func()) {
	topic, producers := c.createTopic(ids{0, 1, 2}), map[kgo.TransactionEndTry]*kgo.Client{}
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		producer := c.persistentTransactor()
		must(c.t, producer.BeginTransaction())
		must(c.t, producer.ProduceSync(patiently(c.t), &kgo.Record{Topic: topic, Value: fmt.Append(nil, "commit ", outcome)}).FirstErr())
		producers[outcome] = producer
	}
	return func() {
		for outcome, producer := range producers {
			must(c.t, producer.EndTransaction(patiently(c.t), outcome))
		}
		c.produce(topic, []string{"last"})
		reader := c.consumer(topic, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		defer reader.Close()
		sameValues(c.t, valuesOf(c.poll(reader, 2)), []string{"commit true", "last"})
	}
}

// persistent makes a client outlast a broker's restart.
var persistent = []kgo.Opt{
	eager, kgo.RequestRetries(1 << 20), kgo.RetryTimeout(patience), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
}

func (c cluster) persistentTransactor() *kgo.Client {
	return c.producer(append(slices.Clone(persistent), kgo.TransactionalID(uniqueName(c.t)), kgo.TransactionTimeout(10*time.Minute))...)
}

// migrationLoad is a transactional producer and a consumer group, both at work on a partition that each broker leads.
type migrationLoad struct {
	c                            cluster
	topic, group                 string
	producer                     *kgo.Client
	stopProducing, stopConsuming func()
	committed                    int // transactions; each has one record in every partition
	lastCommitted                []*kgo.Record
	received                     [3][]string   // by partition
	arrivals                     chan struct{} // a poll has brought records
}

func (c cluster) startLoad() *migrationLoad {
	l := &migrationLoad{c: c, group: uniqueName(c.t), arrivals: make(chan struct{})}
	l.topic = c.createTopicWith(settings{"min.insync.replicas": "2", "segment.bytes": "20000"}, ids{0, 1, 2}, ids{1, 2, 0}, ids{2, 0, 1})
	l.producer = c.persistentTransactor()
	pace, count := time.Tick(25*time.Millisecond), 0
	l.stopProducing = l.repeat(func(context.Context) error {
		<-pace
		count++
		return l.transact(count%4 != 0)
	})
	l.join()
	l.advance()
	return l
}

// repeat runs step until it fails or stop is called, which ends its context.
func (l *migrationLoad) repeat(step func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(l.c.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if err := step(ctx); err != nil {
				l.c.t.Errorf("a client failed: %v", err)
				return
			}
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	l.c.t.Cleanup(stop)
	return stop
}

func (l *migrationLoad) transact(commit bool) error {
	producer := l.producer
	ctx, cancel := context.WithTimeout(l.c.t.Context(), patience)
	defer cancel()
	value := "aborted"
	if commit {
		value = fmt.Sprint("m", l.committed)
		l.committed++
	}
	var records []*kgo.Record
	for partition := range int32(len(l.received)) {
		records = append(records, &kgo.Record{Topic: l.topic, Partition: partition, Value: []byte(value)})
	}
	if commit {
		l.lastCommitted = records
	}
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	return producer.EndTransaction(ctx, kgo.TransactionEndTry(commit))
}

// join starts a consumer, which knows only the offsets that the group has committed.
func (l *migrationLoad) join() {
	consumer := l.c.client(append(slices.Clone(persistent), kgo.ConsumerGroup(l.group), kgo.ConsumeTopics(l.topic), kgo.DisableAutoCommit(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond))...)
	stop := l.repeat(func(ctx context.Context) error {
		fetches := consumer.PollFetches(ctx)
		records := fetches.Records()
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			return fmt.Errorf("poll: %w", err)
		}
		if len(records) == 0 {
			return nil
		}
		for _, record := range records {
			l.received[record.Partition] = append(l.received[record.Partition], string(record.Value))
		}
		committing, cancel := context.WithTimeout(l.c.t.Context(), patience)
		defer cancel()
		if err := consumer.CommitRecords(committing, records...); err != nil {
			return fmt.Errorf("commit offsets: %w", err)
		}
		select {
		case l.arrivals <- struct{}{}:
		default:
		}
		return nil
	})
	l.stopConsuming = func() {
		stop()
		consumer.Close()
	}
}

// advance expects records to flow to the consumer that has lived through a change, and then to a new one.
func (l *migrationLoad) advance() {
	for _, renew := range []bool{true, false} {
		for range 10 {
			select {
			case <-l.arrivals:
			case <-patiently(l.c.t).Done():
				l.c.t.Fatal("the consumer gets no records")
			}
		}
		if renew {
			l.stopConsuming()
			l.join()
		}
	}
}

// finish expects every committed record to have been received once, in order, and no other.
func (l *migrationLoad) finish() {
	t := l.c.t
	l.stopProducing()
	admin := l.c.admin()
	eventually(t, func() error {
		commits, err := admin.FetchOffsets(patiently(t), l.group)
		for _, last := range l.lastCommitted {
			if at := commits[l.topic][last.Partition].At; err == nil && at <= last.Offset {
				err = fmt.Errorf("the group is at %d of %d in partition %d", at, last.Offset, last.Partition)
			}
		}
		return err
	})
	l.stopConsuming()
	for _, values := range l.received {
		sameValues(t, values, numbered("m", l.committed, 0))
	}
	t.Logf("%d transactions were committed", l.committed)
}
