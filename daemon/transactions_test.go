package daemon

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/zkstore"
)

// teller is a transactional producer that does only what it is told, right or wrong.
type teller struct {
	t           *testing.T
	coordinator *testBroker
	record.Producer
}

const tellerID = "teller"

// newTeller makes broker 0 its coordinator.
func newTeller(c *testCluster) *teller {
	c.create(meta.TransactionsTopic, map[string]string{"cleanup.policy": "compact"}, []int32{0})
	p := &teller{t: c.t, coordinator: c.brokers[0]}
	p.init(time.Minute)
	return p
}

func (p *teller) init(timeout time.Duration) {
	until(p.t, "the producer is initialised", func() bool {
		given := ask[*kmsg.InitProducerIDResponse](p.coordinator, &kmsg.InitProducerIDRequest{
			Version: 5, TransactionalID: new(tellerID), TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: -1, ProducerEpoch: -1,
		})
		p.Producer = record.Producer{ID: meta.ProducerID(given.ProducerID), Epoch: meta.ProducerEpoch(given.ProducerEpoch)}
		return given.ErrorCode == 0
	})
}

func (p *teller) add(topic string, indexes ...int32) []kmsg.AddPartitionsToTxnResponseTopicPartition {
	return ask[*kmsg.AddPartitionsToTxnResponse](p.coordinator, &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: tellerID, ProducerID: int64(p.ID), ProducerEpoch: int16(p.Epoch),
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: indexes}},
	}).Topics[0].Partitions
}

func (p *teller) write(leader *testBroker, id meta.PartitionID, version int16) int16 {
	batch := batchOf(record.Builder{Transactional: true, Producer: &p.Producer}, meta.Timestamp(time.Now().UnixMilli()), "v")
	return ask[*kmsg.ProduceResponse](leader, &kmsg.ProduceRequest{
		Version: version, TransactionID: new(tellerID), Acks: -1, TimeoutMillis: int32(patience.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: id.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: id.Index, Records: batch}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (p *teller) commit(version int16) int16 {
	return ask[*kmsg.EndTxnResponse](p.coordinator, &kmsg.EndTxnRequest{
		Version: version, TransactionalID: tellerID, ProducerID: int64(p.ID), ProducerEpoch: int16(p.Epoch), Commit: true,
	}).ErrorCode
}

func (p *teller) awaitState(state string) {
	p.t.Helper()
	until(p.t, "the transaction is "+state, func() bool {
		request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{tellerID}}
		return ask[*kmsg.DescribeTransactionsResponse](p.coordinator, request).TransactionStates[0].State == state
	})
}

func (b *testBroker) transactionStart(id meta.PartitionID) int64 {
	request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: id.Topic, Partitions: []int32{id.Index}}}}
	return ask[*kmsg.DescribeProducersResponse](b, request).Topics[0].Partitions[0].ActiveProducers[0].CurrentTxnStartOffset
}

func TestOnlyPartitionsOfAnOngoingTransactionTakeItsRecords(t *testing.T) {
	c := startCluster(t, 2, nil)
	p := newTeller(c)
	c.create("ledger", nil, []int32{0}, []int32{1})
	each := func(check func(*testBroker, meta.PartitionID)) {
		for index, leader := range c.brokers { // one verifies with itself, one over the network
			check(leader, meta.PartitionID{Topic: "ledger", Index: int32(index)})
		}
	}
	refusals := p.add("ledger", 0, 9)
	wantCode(t, refusals[0].ErrorCode, kerr.OperationNotAttempted)
	wantCode(t, refusals[1].ErrorCode, kerr.UnknownTopicOrPartition)
	each(func(leader *testBroker, id meta.PartitionID) {
		wantCode(t, p.write(leader, id, 11), kerr.TransactionAbortable)
		wantCode(t, p.write(leader, id, 10), kerr.InvalidTxnState)
		wantCode(t, p.add(id.Topic, id.Index)[0].ErrorCode, nil)
		wantCode(t, p.write(leader, id, 11), nil)
		if start := leader.transactionStart(id); start != 0 {
			t.Fatalf("the transaction starts at %d in %s", start, id)
		}
	})

	listed := ask[*kmsg.ListTransactionsResponse](p.coordinator, &kmsg.ListTransactionsRequest{StateFilters: []string{"Ongoing", "Pondering"}})
	if len(listed.TransactionStates) != 1 || listed.TransactionStates[0].ProducerID != int64(p.ID) || !slices.Equal(listed.UnknownStateFilters, []string{"Pondering"}) {
		t.Fatalf("listed %+v", listed)
	}
	for _, request := range []*kmsg.ListTransactionsRequest{
		{StateFilters: []string{"Pondering"}}, {ProducerIDFilters: []int64{int64(p.ID) + 1}}, {Version: 1, DurationFilterMillis: time.Hour.Milliseconds()},
	} {
		if listed := ask[*kmsg.ListTransactionsResponse](p.coordinator, request); listed.ErrorCode != 0 || len(listed.TransactionStates) > 0 {
			t.Fatalf("%+v listed %+v", request, listed)
		}
	}

	wantCode(t, p.commit(4), nil)
	p.awaitState("CompleteCommit")
	p.BaseSequence++
	each(func(leader *testBroker, id meta.PartitionID) {
		wantCode(t, p.write(leader, id, 11), kerr.TransactionAbortable)
		if start := leader.transactionStart(id); start != -1 {
			t.Fatalf("a transaction hangs at %d in %s", start, id)
		}
	})
}

func TestTransactionsEndThoughTheirTopicsDoNotExist(t *testing.T) {
	c := startCluster(t, 1, map[string]string{"transaction.abort.timed.out.transaction.cleanup.interval.ms": "10"})
	p := newTeller(c)
	c.create("doomed", nil, []int32{0})
	wantCode(t, p.add("doomed", 0)[0].ErrorCode, nil)
	deletion := &kmsg.DeleteTopicsRequest{TopicNames: []string{"doomed"}, TimeoutMillis: int32(patience.Milliseconds())}
	wantCode(t, ask[*kmsg.DeleteTopicsResponse](p.coordinator, deletion).Topics[0].ErrorCode, nil)
	wantCode(t, p.commit(4), nil)
	p.awaitState("CompleteCommit")

	p.init(time.Millisecond)
	request := &kmsg.AddOffsetsToTxnRequest{TransactionalID: tellerID, ProducerID: int64(p.ID), ProducerEpoch: int16(p.Epoch), Group: "never seen"}
	wantCode(t, ask[*kmsg.AddOffsetsToTxnResponse](p.coordinator, request).ErrorCode, nil)
	p.awaitState("CompleteAbort")
	wantCode(t, p.commit(4), kerr.ProducerFenced)
	wantCode(t, p.commit(1), kerr.InvalidProducerEpoch)
}

func TestBrokersTakeTheirOwnProducerIDsBesideKafka28(t *testing.T) {
	c := startCluster(t, 2, map[string]string{"inter.broker.protocol.version": "2.8"})
	blocks := map[int64]bool{}
	for _, b := range c.brokers {
		until(t, "a producer id is given", func() bool {
			given := ask[*kmsg.InitProducerIDResponse](b, &kmsg.InitProducerIDRequest{})
			if given.ErrorCode == 0 {
				blocks[given.ProducerID/zkstore.ProducerIDBlockSize] = true
			}
			return given.ErrorCode == 0
		})
	}
	if len(blocks) != len(c.brokers) {
		t.Fatalf("the brokers share the blocks %v", blocks)
	}
}
