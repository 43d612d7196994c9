// Package txn coordinates transactions (KIP-98), verifies writes to them (KIP-890), and hands out producer ids.
//
// A transaction is a two-phase commit. Its partitions and then its outcome are recorded in __transaction_state; only
// once that is replicated does each partition get a marker. Whoever leads that partition of the topic next finds the
// outcome there, and sends the markers again.
//
// The machines take no locks; package coordinator runs them. The three locks, of the marker queues, the connections and
// the deferred writes, are never held together.
package txn

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkstore"
)

const (
	// commitTimeout is how long a request waits for replication before its client is told to try again.
	commitTimeout = 5 * time.Second
	// endingWaitMax is how long a request is held for the last transaction's markers. They usually
	// take less time than a client would back off for.
	endingWaitMax = 500 * time.Millisecond
)

// Options is what a Coordinator is made of.
type Options struct {
	Self     meta.BrokerID
	Replicas *replica.Manager
	Settings *config.Live
	View     *meta.MetadataCache
	Peers    *wire.Peers
	Session  func() *zkstore.Session // the latest, which may have expired
	Log      *slog.Logger
}

// Coordinator answers for the transactional ids whose partitions this broker leads.
type Coordinator struct {
	options  Options
	machines *coordinator.Runtime[*machine]
	ids      *producerIDs
	markers  *markerSender
	remotes  *remotes
	deferred deferredWrites

	alive   context.Context //nolint:containedctx // the lifetime of what machines start
	stop    context.CancelFunc
	running sync.WaitGroup
}

// New returns a Coordinator that must be closed.
func New(options Options) *Coordinator {
	c := &Coordinator{options: options, ids: newProducerIDs(), remotes: newRemotes(options.Peers)}
	c.alive, c.stop = context.WithCancel(context.Background())
	c.markers = newMarkerSender(options.View, options.Log, c.dial, c.isDeleted)
	settings := options.Settings.Broker().Transactions
	c.machines = coordinator.New(coordinator.Options{
		Topic: meta.TransactionsTopic, LoadBufferBytes: settings.LoadBufferBytes, CommitTimeout: commitTimeout, View: options.View, Log: options.Log,
	}, func(host coordinator.Host) *machine {
		return newMachine(host, settings, options.Log, func(v *decision) func() { return c.deliver(host.Partition(), v) })
	})
	c.running.Go(func() { c.supplyProducerIDs(c.alive) })
	return c
}

// Update takes up and gives up partitions after the controller has changed their roles.
func (c *Coordinator) Update(outcomes []replica.Outcome) { c.machines.Update(outcomes) }

// Close waits for all that the coordinator has started. No request may be in progress.
func (c *Coordinator) Close() {
	c.machines.Close()
	c.stop()
	c.running.Wait()
	c.markers.close()
	c.remotes.close()
}

// InitProducer gives a transactional id to a producer. holds is NoProducer unless it had the id before.
func (c *Coordinator) InitProducer(ctx context.Context, id string, timeout time.Duration, holds Producer) (Producer, error) {
	attempt := func(unused meta.ProducerID) (Producer, error) {
		return retryingOnce(ctx, c, id, func(m *machine) (Producer, error) { return m.initProducer(id, timeout, holds, unused) })
	}
	producer, err := attempt(meta.NoProducer)
	if !errors.Is(err, errNeedsProducerID) {
		return producer, err
	}
	unused, err := c.NewProducerID(ctx)
	if err != nil {
		return NoProducer, err
	}
	return attempt(unused)
}

// AddPartitions adds to the producer's transaction, which it begins if need be.
func (c *Coordinator) AddPartitions(ctx context.Context, id string, producer Producer, partitions []meta.PartitionID) error {
	_, err := retryingOnce(ctx, c, id, func(m *machine) (struct{}, error) { return struct{}{}, m.addPartitions(id, producer, partitions) })
	return err
}

// End returns nil once the outcome is certain. The partitions hear of it afterwards.
func (c *Coordinator) End(ctx context.Context, id string, producer Producer, commit bool) error {
	_, err := retryingOnce(ctx, c, id, func(m *machine) (struct{}, error) { return struct{}{}, m.end(id, producer, commit) })
	return err
}

// Describe finds one transactional id.
func (c *Coordinator) Describe(ctx context.Context, id string) (Transaction, error) {
	return do(ctx, c, id, func(m *machine) (Transaction, error) { return m.describe(id) })
}

// List finds the wanted ones among this broker's transactional ids.
func (c *Coordinator) List(ctx context.Context, wanted func(*Transaction) bool) ([]Transaction, error) {
	return coordinator.Gather(ctx, c.machines, func(m *machine) ([]Transaction, error) { return m.matching(wanted), nil })
}

func do[R any](ctx context.Context, c *Coordinator, id string, operation func(*machine) (R, error)) (result R, err error) {
	if id == "" || len(id) > idBytesMax {
		return result, kerr.InvalidRequest
	}
	return coordinator.Do(ctx, c.machines, c.machines.AwaitPartitionOf(ctx, id), operation)
}

// retryingOnce is do, and once more if the last transaction was still ending and soon has.
func retryingOnce[R any](ctx context.Context, c *Coordinator, id string, operation func(*machine) (R, error)) (R, error) {
	result, err := do(ctx, c, id, operation)
	if ending, found := errors.AsType[stillEndingError](err); found {
		select {
		case <-ending.over:
			return do(ctx, c, id, operation)
		case <-time.After(endingWaitMax):
		case <-ctx.Done():
		}
	}
	return result, err
}

// deliver sends a decision's markers and then tells the partition's machine, for as long as that takes.
func (c *Coordinator) deliver(partition int32, v *decision) (cancel func()) {
	ctx, cancel := context.WithCancel(c.alive)
	c.running.Go(func() {
		defer cancel()
		if !c.markers.send(ctx, v) {
			return
		}
		for failures := 0; ; failures++ {
			_, err := coordinator.Call(ctx, c.machines, partition, func(m *machine, reply func(struct{}, error)) {
				m.delivered(v)
				reply(struct{}{}, nil)
			})
			if err == nil || !retryBackoff.Wait(ctx, failures) {
				return
			}
		}
	})
	return cancel
}

func (c *Coordinator) dial(broker meta.Broker) link {
	if broker.ID == c.options.Self {
		return localLink{c}
	}
	return c.options.Peers.Client(broker)
}

// isDeleted asks ZooKeeper. The view will not do: it may not yet show a partition that is waiting for its marker.
func (c *Coordinator) isDeleted(ctx context.Context, id meta.PartitionID) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	session := c.options.Session()
	if err := session.Sync(ctx); err != nil {
		return false, err
	}
	nodes, err := session.GetMany(ctx, []string{zkstore.TopicPath(id.Topic), zkstore.DeleteTopicPath(id.Topic)})
	if err != nil {
		return false, err
	}
	if !nodes[0].Exists || nodes[1].Exists && c.options.Settings.Broker().DeleteTopics {
		return true, nil
	}
	topic, err := zkstore.DecodeTopic(nodes[0])
	return err == nil && int(id.Index) >= len(topic.Partitions), err // created again, with fewer
}

// retryBackoff paces the retries of what must succeed in the end.
var retryBackoff = routine.Backoff{First: 5 * time.Millisecond, Max: 500 * time.Millisecond}

// worthLogging is true of one failure in about every ten seconds, and so never of those that an election causes.
func worthLogging(failures int) bool { return failures%25 == 24 }
