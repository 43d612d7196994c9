package txn

import (
	"context"
	"errors"
	"slices"
	"sync"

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
