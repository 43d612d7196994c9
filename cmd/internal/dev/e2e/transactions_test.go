package e2e

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const transactionsTopic = "__transaction_state"

// beginWriting begins a transaction, and writes the value to partition 0 of each topic.
func (c cluster) beginWriting(producer *kgo.Client, value string, topics []string) {
	c.t.Helper()
	must(c.t, producer.BeginTransaction())
	for _, topic := range topics {
		must(c.t, producer.ProduceSync(patiently(c.t), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}

func TestTransactionsOutliveTheirCoordinator(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, settings{"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "3", "transaction.state.log.min.isr": "2"})
	topics := []string{c.createTopic(ids{0, 1, 2}), c.createTopic(ids{1, 2, 0}), c.createTopic(ids{2, 0, 1})}
	newProducer := func() *kgo.Client { return c.producer(kgo.TransactionalID("teller"), kgo.UnknownTopicRetries(-1)) }
	killCoordinator := func() int32 {
		coordinator := c.partitions(transactionsTopic)[0].Leader
		c.kill(coordinator)
		return coordinator
	}

	producer := newProducer()
	c.beginWriting(producer, "aborted", topics)
	must(t, producer.EndTransaction(patiently(t), kgo.TryAbort))
	c.beginWriting(producer, "open at the first crash", topics)
	dead := killCoordinator()
	must(t, producer.EndTransaction(patiently(t), kgo.TryCommit))
	c.start(dead)
	for _, topic := range append([]string{transactionsTopic}, topics...) {
		c.awaitISR(topic, 0, 1, 2)
	}

	c.beginWriting(producer, "decided at the second crash", topics)
	must(t, producer.EndTransaction(patiently(t), kgo.TryCommit))
	killCoordinator()
	zombie, successor := newProducer(), newProducer()
	c.beginWriting(zombie, "fenced", topics)
	c.beginWriting(successor, "last", topics)
	failsWith(t, zombie.EndTransaction(patiently(t), kgo.TryCommit), kerr.ProducerFenced)
	must(t, successor.EndTransaction(patiently(t), kgo.TryCommit))

	for i, topic := range topics {
		committed := c.poll(c.consumer(topic, kgo.FetchIsolationLevel(kgo.ReadCommitted())), 3)
		equal(t, fmt.Sprint("committed in topic ", i), valuesOf(committed), []string{"open at the first crash", "decided at the second crash", "last"})
		equal(t, fmt.Sprint("records in topic ", i), len(c.poll(c.consumer(topic), 5)), 5)
	}
}
