package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// Producers is the result of DescribeProducers and FindHangingTransactions.
type Producers struct {
	Producers []Producer `json:"producers"` // by partition, then id
}

// Producer is what a replica remembers of an idempotent or transactional producer.
type Producer struct {
	client.Partition
	ID               int64 `json:"producer_id"`
	Epoch            int16 `json:"producer_epoch"`
	CoordinatorEpoch int32 `json:"coordinator_epoch"` // of its last marker; -1 if it has none
	LastSequence     int32 `json:"last_sequence"`
	LastTimestamp    int64 `json:"last_timestamp"` // of its last batch, in milliseconds since 1970
	// TransactionStart is the offset at which its open transaction begins, or nil if it has none.
	TransactionStart *int64 `json:"transaction_start_offset"`
}

// ProducerSearch says which replicas to ask about their producers.
type ProducerSearch struct {
	Topic     string // empty for all that the caller may describe
	Partition *int32 // nil for all of them
	Broker    *int32 // nil for the leaders; otherwise only this broker's replicas
}

// DescribeProducers lists the producers that some replicas remember.
func DescribeProducers(ctx context.Context, cluster *client.Cluster, search ProducerSearch) (Producers, error) {
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return Producers{}, err
	}
	defer brokers.Close()
	producers, err := brokers.searchProducers(ctx, search)
	return Producers{producers}, err
}

// FindHangingTransactions lists the open transactions that no coordinator will end (KIP-664), and whose last record is
// older than idleMin. It fails rather than guess, if a coordinator, a transactional id or a topic cannot be seen.
func FindHangingTransactions(ctx context.Context, cluster *client.Cluster, search ProducerSearch, idleMin time.Duration) (Producers, error) {
	if search.Topic == "" {
		if err := cluster.CheckAllTopicsVisible(ctx); err != nil {
			return Producers{}, err
		}
	}
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return Producers{}, err
	}
	defer brokers.Close()
	open, err := brokers.searchProducers(ctx, search)
	open = slices.DeleteFunc(open, func(p Producer) bool {
		return p.TransactionStart == nil || time.Since(time.UnixMilli(p.LastTimestamp)) <= idleMin
	})
	if err != nil || len(open) == 0 {
		return Producers{open}, err
	}
	var ids []int64
	var partitions []client.Partition
	for _, p := range open {
		ids, partitions = append(ids, p.ID), append(partitions, p.Partition)
	}
	known, err := brokers.transactionsOf(ctx, ids)
	if err != nil {
		return Producers{}, fmt.Errorf("cannot tell whether the open transactions hang: %w", err)
	}
	// One that has ended since the replica was asked is unknown to its coordinator too.
	now, err := brokers.producersOf(ctx, slices.Compact(partitions), search.Broker)
	if err != nil {
		return Producers{}, err
	}
	return Producers{slices.DeleteFunc(open, func(p Producer) bool {
		return slices.Contains(known[p.ID].Partitions, p.Partition) || !slices.ContainsFunc(now, p.isInSameTransaction)
	})}, nil
}

// isInSameTransaction takes a producer that has one open.
func (p Producer) isInSameTransaction(later Producer) bool {
	return later.Partition == p.Partition && later.TransactionStart != nil && *later.TransactionStart == *p.TransactionStart
}

func (b liveBrokers) searchProducers(ctx context.Context, search ProducerSearch) ([]Producer, error) {
	partitions, err := search.partitions(ctx, b.cluster)
	if err != nil {
		return nil, err
	}
	return b.producersOf(ctx, partitions, search.Broker)
}

func (s ProducerSearch) partitions(ctx context.Context, cluster *client.Cluster) (picked []client.Partition, _ error) {
	var topics []string
	if s.Topic != "" {
		topics = []string{s.Topic}
	}
	layout, err := cluster.Layout(ctx, topics)
	switch {
	case err != nil:
	case s.Broker != nil && !layout.Live(*s.Broker):
		err = refusal(kerr.BrokerNotAvailable, "broker %d is not running; the live brokers are %v", *s.Broker, layout.BrokerIDs())
	case s.Partition != nil:
		partition := client.Partition{Topic: s.Topic, Index: *s.Partition}
		placement, err := layout.Placement(partition)
		if err == nil && !s.picks(placement) {
			err = refusal(kerr.NotLeaderForPartition, "broker %d has no replica of %s; ask one of %v", *s.Broker, partition, placement.Replicas)
		}
		return []client.Partition{partition}, err
	case s.Topic != "":
		_, err = layout.Topic(s.Topic)
	}
	if err != nil {
		return nil, err
	}
	for _, topic := range layout.Topics {
		topic.Partitions = slices.DeleteFunc(topic.Partitions, func(p client.Placement) bool { return !s.picks(p) })
		picked = append(picked, partitionsOf(topic)...)
	}
	return picked, nil
}

func (s ProducerSearch) picks(placement client.Placement) bool {
	return s.Broker == nil || slices.Contains(placement.Replicas, *s.Broker)
}

// producersOf asks one broker or, if that is nil, the leaders. It returns nothing unless every partition was answered for.
func (b liveBrokers) producersOf(ctx context.Context, partitions []client.Partition, broker *int32) ([]Producer, error) {
	var found map[client.Partition][]Producer
	var err error
	if broker == nil {
		found, err = askLeaders(ctx, b, partitions, func(led []client.Partition) map[client.Partition]producersAnswer {
			return describeProducers(ctx, b.Client, led)
		})
	} else {
		found, err = allAnswers(describeProducers(ctx, b.Broker(int(*broker)), partitions))
	}
	if err != nil {
		return nil, err
	}
	all := []Producer{}
	for _, partition := range sortedPartitions(found) {
		slices.SortFunc(found[partition], func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
		all = append(all, found[partition]...)
	}
	return all, nil
}

type producersAnswer = partitionAnswer[[]Producer]

func allAnswers(answers map[client.Partition]producersAnswer) (map[client.Partition][]Producer, error) {
	found := map[client.Partition][]Producer{}
	var faults *multierror.Error
	for _, partition := range sortedPartitions(answers) {
		found[partition] = answers[partition].value
		if err := answers[partition].err; err != nil {
			faults = multierror.Append(faults, fmt.Errorf("%s: %w", partition, err))
		}
	}
	return found, faults.ErrorOrNil()
}

func describeProducers(ctx context.Context, asked kmsg.Requestor, partitions []client.Partition) map[client.Partition]producersAnswer {
	if len(partitions) == 0 {
		return nil
	}
	request := kmsg.NewPtrDescribeProducersRequest()
	for _, ofTopic := range groupBy(partitions, func(p client.Partition) string { return p.Topic }) {
		topic := kmsg.DescribeProducersRequestTopic{Topic: ofTopic[0].Topic}
		for _, partition := range ofTopic {
			topic.Partitions = append(topic.Partitions, partition.Index)
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, asked)
	answers := map[client.Partition]producersAnswer{}
	for _, partition := range partitions {
		answers[partition] = producersAnswer{err: cmp.Or(err, errUnanswered)}
	}
	if response == nil {
		return answers
	}
	for _, topic := range response.Topics {
		for _, described := range topic.Partitions {
			partition, answer := client.Partition{Topic: topic.Topic, Index: described.Partition}, producersAnswer{err: client.Refusal(described.ErrorCode, described.ErrorMessage)}
			for _, p := range described.ActiveProducers {
				answer.value = append(answer.value, Producer{
					partition, p.ProducerID, int16(p.ProducerEpoch), p.CoordinatorEpoch, p.LastSequence, p.LastTimestamp, unlessNegative(p.CurrentTxnStartOffset),
				})
			}
			answers[partition] = answer
		}
	}
	return answers
}
