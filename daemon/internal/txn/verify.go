package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

const (
	// AddPartitionsToTxn is a request between brokers, and can merely verify, from version 4 on (Kafka 3.6).
	verifyVersionMin = 4
	verifyVersionMax = 5

	connectionsPerCoordinator = 8
)

// Verify asks a transactional id's coordinator, wherever that is, whether the partitions are part of the
// producer's ongoing transaction. It returns an error or nil for each; one that is not gets TRANSACTION_ABORTABLE.
// All pass if the coordinator's broker is too old to be asked.
func (c *Coordinator) Verify(ctx context.Context, id string, producer Producer, partitions []meta.PartitionID) []error {
	cluster := c.options.View.Cluster()
	home, found := coordinator.Locate(cluster, meta.TransactionsTopic, id)
	broker, alive := cluster.Broker(home.Leader)
	if !found || !alive {
		return forAll(partitions, kerr.CoordinatorNotAvailable)
	}
	if broker.ID == c.options.Self {
		return c.VerifyHere(ctx, id, producer, partitions)
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	ctx, done := whileAlive(ctx, c.options.View, broker)
	defer done()
	outcomes, err := c.remotes.verify(ctx, broker, id, producer, partitions)
	if err != nil {
		return forAll(partitions, meta.Refuse(kerr.CoordinatorNotAvailable, "%v", err))
	}
	return outcomes
}

// VerifyHere is Verify for an id that this broker is taken to coordinate.
func (c *Coordinator) VerifyHere(ctx context.Context, id string, producer Producer, partitions []meta.PartitionID) []error {
	outcomes, err := do(ctx, c, id, func(m *machine) ([]error, error) { return m.verify(id, producer, partitions) })
	if err != nil {
		return forAll(partitions, err)
	}
	return outcomes
}

func forAll(partitions []meta.PartitionID, err error) []error {
	return slices.Repeat([]error{err}, len(partitions))
}

// remotes is a few connections to each broker that has been asked to verify.
type remotes struct {
	peers *wire.Peers

	mu    sync.Mutex
	pools map[meta.BrokerID]*pool
}

type pool struct {
	turns chan struct{} // holds a token for each connection in use
	idle  []remote      // guarded by remotes.mu
}

type remote struct {
	broker meta.Broker
	client *wire.Client
}

func newRemotes(peers *wire.Peers) *remotes {
	return &remotes{peers: peers, pools: map[meta.BrokerID]*pool{}}
}

func (r *remotes) poolOf(id meta.BrokerID) *pool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pools[id] == nil {
		r.pools[id] = &pool{turns: make(chan struct{}, connectionsPerCoordinator)}
	}
	return r.pools[id]
}

func (r *remotes) borrow(ctx context.Context, broker meta.Broker) (_ *wire.Client, giveBack func(), err error) {
	p := r.poolOf(broker.ID)
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	borrowed := remote{broker, r.peers.Client(broker)}
	if last := len(p.idle) - 1; last >= 0 {
		if p.idle[last].broker.SameAddresses(broker) {
			borrowed = p.idle[last]
		} else {
			p.idle[last].client.Close()
		}
		p.idle = p.idle[:last]
	}
	return borrowed.client, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		p.idle = append(p.idle, borrowed)
		<-p.turns
	}, nil
}

func (r *remotes) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.pools {
		for _, idle := range p.idle {
			idle.client.Close()
		}
	}
}

func (r *remotes) verify(ctx context.Context, broker meta.Broker, id string, producer Producer, partitions []meta.PartitionID) ([]error, error) {
	client, giveBack, err := r.borrow(ctx, broker)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	if able, err := client.Speaks(ctx, kmsg.AddPartitionsToTxn, verifyVersionMin); !able {
		return forAll(partitions, nil), err
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: id, ProducerID: int64(producer.ID), ProducerEpoch: int16(producer.Epoch), VerifyOnly: true}
	for _, topic := range ByTopic(sortedSet(slices.Clone(partitions))) {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic.Name, Partitions: topic.Indexes})
	}
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.Transactions = append(request.Transactions, asked)
	response, err := client.RequestUpTo(ctx, request, verifyVersionMax)
	if err != nil {
		return nil, err
	}
	return verified(response.(*kmsg.AddPartitionsToTxnResponse), partitions)
}

func verified(response *kmsg.AddPartitionsToTxnResponse, partitions []meta.PartitionID) ([]error, error) {
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, err
	}
	codes := map[meta.PartitionID]int16{}
	for _, transaction := range response.Transactions {
		for _, topic := range transaction.Topics {
			for _, partition := range topic.Partitions {
				codes[meta.PartitionID{Topic: topic.Topic, Index: partition.Partition}] = partition.ErrorCode
			}
		}
	}
	outcomes := make([]error, len(partitions))
	for i, id := range partitions {
		code, answered := codes[id]
		if !answered {
			return nil, errUnanswered
		}
		if outcomes[i] = kerr.ErrorForCode(code); errors.Is(outcomes[i], kerr.InvalidTxnState) { // as version 4 says it
			outcomes[i] = kerr.TransactionAbortable
		}
	}
	return outcomes, nil
}

// Write is a batch that would open a transaction in a partition.
type Write struct {
	Partition meta.PartitionID
	Sequence  int32
	Ordered   bool // the log knows the producer, and so would itself refuse the batch out of turn
}

// VerifyWrites checks that writes are part of an ongoing transaction (KIP-890), and returns for each nil or the error
// with which Produce refuses it.
func (c *Coordinator) VerifyWrites(ctx context.Context, id string, producer Producer, writes []Write) []error {
	partitions := meta.Map(writes, func(write Write) meta.PartitionID { return write.Partition })
	outcomes := c.Verify(ctx, id, producer, partitions)
	for i, write := range writes {
		outcomes[i] = c.deferred.judge(producer, write, outcomes[i], time.Now())
	}
	return outcomes
}

// IsUndecided reports whether an error of Verify means only that the coordinator could not say just now.
func IsUndecided(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.ConcurrentTransactions, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator,
	}, func(code error) bool { return errors.Is(err, code) })
}

const (
	deferredPerGeneration = 50_000
	generationAgeMax      = 10 * time.Minute
)

// deferredWrites remembers batches that were sent back to be retried. A log lets a producer that it does not know start
// at any sequence, so the batch behind one of these could be stored first, and out of order.
type deferredWrites struct {
	mu             sync.Mutex
	current, older map[deferredWrite]int32 // the lowest sequence
	currentSince   time.Time
}

type deferredWrite struct {
	producer  Producer
	partition meta.PartitionID
}

// judge turns the coordinator's answer into the producer's. NOT_ENOUGH_REPLICAS is the
// code that every client retries without looking for another leader.
func (s *deferredWrites) judge(producer Producer, write Write, decided error, now time.Time) error {
	if !write.Ordered && s.overtakes(deferredWrite{producer, write.Partition}, write.Sequence, IsUndecided(decided), now) && decided == nil {
		return meta.Refuse(kerr.NotEnoughReplicas, "An earlier batch for %s was refused while its transaction could not be verified; send that first.", write.Partition)
	}
	switch {
	case IsUndecided(decided):
		return meta.Refuse(kerr.NotEnoughReplicas, "Cannot verify just now that %s is part of the transaction: %v", write.Partition, decided)
	case errors.Is(decided, kerr.ProducerFenced):
		return meta.Refuse(kerr.InvalidProducerEpoch, "Epoch %d of producer %d is over: its transaction timed out, or another producer has its transactional.id.", producer.Epoch, producer.ID)
	case errors.Is(decided, kerr.TransactionAbortable):
		return meta.Refuse(kerr.TransactionAbortable, "%s is not part of an ongoing transaction; add it before writing to it.", write.Partition)
	}
	return decided
}

func (s *deferredWrites) overtakes(key deferredWrite, sequence int32, stalled bool, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	lowest, found := s.current[key]
	if !found {
		lowest, found = s.older[key]
	}
	overtakes := found && lowest < sequence
	if !overtakes {
		lowest = sequence
	}
	delete(s.older, key)
	if !overtakes && !stalled {
		delete(s.current, key)
		return false
	}
	if len(s.current) >= deferredPerGeneration || now.Sub(s.currentSince) > generationAgeMax {
		s.current, s.older, s.currentSince = map[deferredWrite]int32{}, s.current, now
	}
	s.current[key] = lowest
	return overtakes
}
