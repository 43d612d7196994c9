//go:build interop

package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Each broker coordinates for a partition that the other leads, and then takes over the other's open transactions.
func TestTransactionsSpanKlammAndKafka(t *testing.T) {
	for _, series := range []string{"2.8", "3.9"} {
		t.Run(series, func(t *testing.T) {
			const ours, theirs = 0, 1
			c := newCluster(t, 0, unhurried, settings{
				"inter.broker.protocol.version": series, "log.cleaner.dedupe.buffer.size": "2000000",
				"transaction.state.log.num.partitions": "2", "transaction.state.log.replication.factor": "2", "transaction.state.log.min.isr": "1",
			})
			c.add()
			c.add().Distribution = kafka(t, series)
			c.start(theirs) // first, so that it is the controller
			c.start(ours)
			topics := []string{c.createTopic(ids{ours, theirs}), c.createTopic(ids{theirs, ours})}
			producers := []*kgo.Client{c.producer(kgo.TransactionalID("a")), c.producer(kgo.TransactionalID("b"))} // one in each partition

			var committed []string
			round := func(value string, outcome kgo.TransactionEndTry, meanwhile func()) {
				for _, producer := range producers {
					c.beginWriting(producer, value, topics)
				}
				meanwhile()
				for _, producer := range producers {
					must(t, producer.EndTransaction(patiently(t), outcome))
					if outcome == kgo.TryCommit {
						committed = append(committed, value)
					}
				}
			}
			check := func() {
				for _, topic := range topics {
					sameValues(t, valuesOf(c.poll(c.consumer(topic, kgo.FetchIsolationLevel(kgo.ReadCommitted())), len(committed))), committed)
				}
			}
			round("aborted", kgo.TryAbort, func() {})
			round("side by side", kgo.TryCommit, func() {})
			check()
			round("finished by Kafka", kgo.TryCommit, func() { c.stop(ours) })
			c.start(ours)
			for _, topic := range append([]string{transactionsTopic}, topics...) {
				c.awaitISR(topic, ours, theirs)
			}
			round("finished by Klamm", kgo.TryCommit, func() { c.stop(theirs) })
			check()
		})
	}
}
