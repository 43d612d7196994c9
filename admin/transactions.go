package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

const transactionsTopic = "__transaction_state"

// TransactionList is the result of ListTransactions.
type TransactionList struct {
	Transactions []TransactionListing `json:"transactions"` // by id
}

// TransactionListing is a transactional id, and the state of its latest transaction.
type TransactionListing struct {
	ID          string `json:"transactional_id"`
	Coordinator int32  `json:"coordinator"`
	ProducerID  int64  `json:"producer_id"`
	State       string `json:"state"` // Kafka's name, such as Ongoing
}

// Transaction is all that a coordinator tells of a transactional id.
type Transaction struct {
	TransactionListing
	ProducerEpoch  int16  `json:"producer_epoch"`
	TimeoutMillis  int32  `json:"timeout_ms"`
	StartTimestamp *int64 `json:"start_timestamp"` // in milliseconds since 1970; nil if none has begun
	// Partitions is those that still await its marker, as far as the caller may describe them.
	Partitions []client.Partition `json:"partitions"`
}

// TransactionFilter narrows ListTransactions. The zero value lets all through.
type TransactionFilter struct {
	// LongerThan keeps the ids whose latest transaction began more than so long ago. It needs brokers of Kafka 3.8 or later, or Klamm.
	LongerThan *time.Duration
}

// ListTransactions lists the transactional ids that the caller may describe. If a coordinator is
// offline or does not answer, it returns what the others know along with the error.
func ListTransactions(ctx context.Context, cluster *client.Cluster, filter TransactionFilter) (TransactionList, error) {
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return TransactionList{}, err
	}
	defer brokers.Close()
	request := kmsg.NewPtrListTransactionsRequest()
	if filter.LongerThan != nil {
		request.DurationFilterMillis = filter.LongerThan.Milliseconds()
	}
	coordinated, err := brokers.transactionLog(ctx)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) { // listing needs no right to that topic
		return TransactionList{}, err
	}
	listings, err := brokers.listTransactions(ctx, request, coordinated)
	if len(listings) == 0 && err != nil {
		return TransactionList{}, err
	}
	return TransactionList{Transactions: listings}, err
}

// DescribeTransaction asks an id's coordinator. If it knows no such id, the error matches kerr.TransactionalIDNotFound.
func DescribeTransaction(ctx context.Context, cluster *client.Cluster, id string) (Transaction, error) {
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return Transaction{}, err
	}
	defer brokers.Close()
	// Looking for a coordinator would create the topic.
	if coordinated, err := brokers.transactionLog(ctx); err == nil && len(coordinated) == 0 {
		return Transaction{}, unknownTransaction(id)
	}
	return brokers.describeTransaction(ctx, id)
}

func unknownTransaction(id string) error {
	return refusal(kerr.TransactionalIDNotFound, "transactional.id %q does not exist; kafka-transactions list shows those that do", id)
}

// transactionLog returns the partitions whose leaders are the coordinators. There are none before a cluster's first transaction.
func (b liveBrokers) transactionLog(ctx context.Context) ([]client.Placement, error) {
	layout, err := b.cluster.Layout(ctx, []string{transactionsTopic})
	if err != nil || len(layout.Topics) == 0 {
		return nil, err
	}
	return layout.Topics[0].Partitions, nil
}

// listTransactions returns no error only if the leader of each of those partitions has answered.
func (b liveBrokers) listTransactions(ctx context.Context, request *kmsg.ListTransactionsRequest, coordinated []client.Placement) ([]TransactionListing, error) {
	listings, asked := []TransactionListing{}, map[int32]bool{}
	var faults *multierror.Error
	for _, shard := range b.RequestSharded(ctx, request) {
		asked[shard.Meta.NodeID] = true
		response, err := transactionsIn(shard, request)
		if err != nil {
			faults = multierror.Append(faults, fmt.Errorf("broker %d did not list its transactions: %w", shard.Meta.NodeID, err))
			continue
		}
		for _, listed := range response.TransactionStates {
			listings = append(listings, TransactionListing{listed.TransactionalID, shard.Meta.NodeID, listed.ProducerID, listed.TransactionState})
		}
	}
	slices.SortFunc(listings, func(a, b TransactionListing) int { return cmp.Compare(a.ID, b.ID) })
	if unseen := slices.DeleteFunc(slices.Clone(coordinated), func(p client.Placement) bool { return p.Leader >= 0 && asked[p.Leader] }); len(unseen) > 0 {
		faults = multierror.Append(faults, refusal(kerr.CoordinatorNotAvailable, "%d of the %d partitions of %s are offline, so their transactions "+
			"cannot be seen; klamm health says which broker to start", len(unseen), len(coordinated), transactionsTopic))
	}
	return listings, faults.ErrorOrNil()
}

func transactionsIn(shard kgo.ResponseShard, request *kmsg.ListTransactionsRequest) (*kmsg.ListTransactionsResponse, error) {
	if shard.Err != nil {
		return nil, shard.Err
	}
	response := shard.Resp.(*kmsg.ListTransactionsResponse)
	if request.DurationFilterMillis >= 0 && response.Version == 0 { // which has no such field, and would list them all
		return nil, refusal(kerr.UnsupportedVersion, "it is too old to filter by duration; leave the filter out")
	}
	return response, client.Refusal(response.ErrorCode, nil)
}

func (b liveBrokers) describeTransaction(ctx context.Context, id string) (Transaction, error) {
	shard := b.RequestSharded(ctx, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}})[0]
	described, err := soleTransactionIn(shard.Resp, shard.Err)
	switch {
	case errors.Is(err, kerr.TransactionalIDNotFound):
		return Transaction{}, unknownTransaction(id)
	case err != nil:
		return Transaction{}, fmt.Errorf("transactional.id %q: %w", id, err)
	}
	transaction := Transaction{
		TransactionListing: TransactionListing{id, shard.Meta.NodeID, described.ProducerID, described.State},
		ProducerEpoch:      described.ProducerEpoch, TimeoutMillis: described.TimeoutMillis,
		StartTimestamp: unlessNegative(described.StartTimestamp), Partitions: []client.Partition{},
	}
	for _, topic := range described.Topics {
		for _, index := range topic.Partitions {
			transaction.Partitions = append(transaction.Partitions, client.Partition{Topic: topic.Topic, Index: index})
		}
	}
	slices.SortFunc(transaction.Partitions, client.Partition.Compare)
	return transaction, nil
}

func soleTransactionIn(response kmsg.Response, err error) (described kmsg.DescribeTransactionsResponseTransactionState, _ error) {
	if err != nil {
		return described, err
	}
	states := response.(*kmsg.DescribeTransactionsResponse).TransactionStates
	if len(states) == 0 {
		return described, errUnanswered
	}
	return states[0], client.Refusal(states[0].ErrorCode, nil)
}

// transactionsOf returns what the coordinators know of some producers. It fails unless a producer's
// absence from the result proves that no coordinator knows it.
func (b liveBrokers) transactionsOf(ctx context.Context, producers []int64) (map[int64]Transaction, error) {
	coordinated, err := b.transactionLog(ctx)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, refusal(kerr.TopicAuthorizationFailed, "this client cannot tell whether every coordinator is online; allow it Describe on the topic %s", transactionsTopic)
	}
	if err != nil || len(coordinated) == 0 {
		return nil, err
	}
	request := kmsg.NewPtrListTransactionsRequest()
	request.ProducerIDFilters = producers
	listings, unlisted := b.listTransactions(ctx, request, coordinated)
	known := map[int64]Transaction{}
	for _, listing := range listings {
		transaction, err := b.describeTransaction(ctx, listing.ID)
		if err == nil {
			known[listing.ProducerID] = transaction
		} else if !errors.Is(err, kerr.TransactionalIDNotFound) { // which has expired meanwhile
			return nil, err
		}
	}
	if slices.ContainsFunc(producers, func(id int64) bool { return known[id].ID == "" }) {
		if unlisted != nil {
			return known, unlisted
		}
		return known, b.checkAllTransactionsVisible(ctx, coordinated[0].Leader)
	}
	return known, nil
}

// checkAllTransactionsVisible asks about an id that no ACL names, since a list silently leaves out those that the caller may not describe.
func (b liveBrokers) checkAllTransactionsVisible(ctx context.Context, broker int32) error {
	response, err := b.cluster.RequestBroker(ctx, broker, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{rand.Text()}})
	if err != nil {
		return err
	}
	if _, err := soleTransactionIn(response, nil); errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return refusal(kerr.TransactionalIDAuthorizationFailed, "this client sees only some transactional ids; allow it Describe on all of them")
	}
	return nil
}

// unlessNegative turns the protocol's -1 for "none" into nil.
func unlessNegative(value int64) *int64 {
	if value < 0 {
		return nil
	}
	return &value
}
