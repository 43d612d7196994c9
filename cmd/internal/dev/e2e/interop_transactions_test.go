//go:build interop

package e2e

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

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

func TestTheTransactionsCommandOperatesKafka(t *testing.T) {
	start := func(t *testing.T, series string, brokers int) cluster {
		c := newCluster(t, 0, unhurried, smallInternalTopics, unverified, settings{"log.cleaner.dedupe.buffer.size": "2000000"})
		for range brokers {
			c.add().Distribution = kafka(t, series)
		}
		c.start(c.others(-1)...)
		return c
	}
	t.Run("3.9", func(t *testing.T) { transactionsAreFoundAndAborted(start(t, "3.9", 2)) })
	t.Run("2.8", func(t *testing.T) { // whose coordinators cannot be asked
		c := start(t, "2.8", 1)
		topic := c.createTopic(ids{0})
		c.leaveHanging("late", topic)
		c.abortByProducer(topic, 2, "too old")
	})
}

func TestTheTransactionsCommandPrintsWhatKafkasDoes(t *testing.T) {
	c := newCluster(t, 1, unhurried, smallInternalTopics, unverified)
	topic := c.createTopic(ids{0})
	c.leaveHanging("a-rather-long-transactional-id", topic)
	c.beginWriting(c.producer(kgo.TransactionalID("stuck"), kgo.TransactionTimeout(10*time.Minute)), "never", []string{topic})
	age := regexp.MustCompile(`(\t\d{13} *\t)\d+ *\t`) // which follows a timestamp, and is not the same twice
	for _, line := range []string{
		"list", "describe --transactional-id stuck", "describe-producers --partition 0 --topic " + topic, "find-hanging --max-transaction-timeout 0 --topic " + topic,
	} {
		args := strings.Fields("--bootstrap-server " + c.Bootstrap() + " " + line)
		lines := func(command *exec.Cmd) []string { // Kafka's rows are in no order.
			return slices.Sorted(strings.Lines(age.ReplaceAllString(execute(t, command).exits(0).stdout, "$1")))
		}
		equal(t, line, lines(c.tools.Command("kafka-transactions", args...)), lines(kafka(t, "3.9").Java("org.apache.kafka.tools.TransactionsCommand", args...)))
	}
}
