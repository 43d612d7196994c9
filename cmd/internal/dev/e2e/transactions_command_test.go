package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var unverified = settings{"transaction.partition.verification.enable": "false"}

// leaveHanging writes "aborted" at offset 0, and at offset 2 "late", which arrives after its transaction's marker.
func (c cluster) leaveHanging(id, topic string) {
	c.t.Helper()
	producer := c.producer(kgo.TransactionalID(id))
	c.beginWriting(producer, "aborted", []string{topic})
	producerID, epoch, err := producer.ProducerID(patiently(c.t))
	must(c.t, err)
	ended, err := (&kmsg.EndTxnRequest{TransactionalID: id, ProducerID: producerID, ProducerEpoch: epoch}).RequestWith(patiently(c.t), producer)
	must(c.t, err)
	must(c.t, kerr.ErrorForCode(ended.ErrorCode))
	c.awaitHighWatermark(topic, 2)
	must(c.t, producer.ProduceSync(patiently(c.t), &kgo.Record{Topic: topic, Value: []byte("late")}).FirstErr())
}

func (c cluster) awaitTransactionState(id, state string) {
	c.t.Helper()
	eventually(c.t, func() error {
		described := c.run("kafka-transactions", "describe", "--transactional-id", id, "--output", "json")
		return differs("the state", parse[struct{ State string }](c.t, described).State, state)
	})
}

func (c cluster) hanging(flags ...string) []openTransaction {
	c.t.Helper()
	found := c.run("kafka-transactions", append([]string{"find-hanging", "--output", "json"}, flags...)...)
	return parse[struct{ Producers []openTransaction }](c.t, found).Producers
}

type openTransaction struct {
	Topic string
	Start int64 `json:"transaction_start_offset"`
}

func abortAt(topic string, offset int, more ...string) []string {
	return append([]string{"abort", "--topic", topic, "--partition", "0", "--start-offset", fmt.Sprint(offset)}, more...)
}

// readersGoOn expects that nothing is committed in the topic, and that no transaction is open.
func (c cluster) readersGoOn(topic string) {
	c.t.Helper()
	sent := c.produce(topic, []string{"after"})
	equal(c.t, "what is committed", valuesOf(c.poll(c.consumer(topic, kgo.FetchIsolationLevel(kgo.ReadCommitted())), 1)), sent)
}

// transactionsAreFoundAndAborted takes a cluster of two brokers that do not verify transactions.
func transactionsAreFoundAndAborted(c cluster) {
	t := c.t
	first, second, third := c.createTopic(ids{0, 1}), c.createTopic(ids{1, 0}), c.createTopic(ids{0})
	contains(t, c.try("kafka-transactions", "describe", "--transactional-id", "stuck").exits(1).stderr, "does not exist")
	equal(t, "whether looking has created the coordinators' topic", c.znodes().exists("/brokers/topics/"+transactionsTopic), false)

	c.leaveHanging("late", first)
	c.awaitTransactionState("late", "CompleteAbort")
	stuck := c.producer(kgo.TransactionalID("stuck"))
	c.beginWriting(stuck, "never", []string{first, second, third})
	matches(t, c.run("kafka-transactions", "list"), `\nlate +\t\d +\t\d+ +\tCompleteAbort +\t\nstuck +\t\d +\t\d+ +\tOngoing +\t\n$`)
	lacks(t, c.run("kafka-transactions", "list", "--duration-filter", "3600000"), "stuck")
	contains(t, c.run("kafka-transactions", "describe", "--transactional-id", "stuck"), second+"-0")
	matches(t, c.run("kafka-transactions", "describe-producers", "--topic", first, "--partition", "0", "--broker-id", "1"), `(?s)\t2 +\t\n.*\t3 +\t\n$`)
	contains(t, c.try("kafka-transactions", "describe-producers", "--topic", third, "--partition", "0", "--broker-id", "1").exits(1).stderr, "no replica")

	equal(t, "what has hung for 15 minutes", c.hanging("--topic", first), []openTransaction{})
	equal(t, "what hangs in the topic", c.hanging("--topic", first, "--max-transaction-timeout", "0"), []openTransaction{{first, 2}})
	equal(t, "what hangs on the follower", c.hanging("--broker-id", "1", "--max-transaction-timeout", "0"), []openTransaction{{first, 2}})

	contains(t, c.try("kafka-transactions", abortAt(first, 0)...).exits(1).stderr, "start at [2 3]")
	contains(t, c.try("kafka-transactions", abortAt(first, 3, "--dry-run")...).exits(0).stderr, "Would abort", second+"-0")
	c.awaitTransactionState("stuck", "Ongoing")
	contains(t, c.try("kafka-transactions", abortAt(first, 3)...).exits(0).stderr, "stuck is fenced", "at offset 2 holds back readers")
	failsWith(t, stuck.EndTransaction(patiently(t), kgo.TryCommit), kerr.ProducerFenced)
	lacks(t, c.try("kafka-transactions", abortAt(first, 2)...).exits(0).stderr, "fenced")
	contains(t, c.try("kafka-transactions", abortAt(first, 2)...).exits(1).stderr, "no open transaction")
	for _, topic := range []string{first, second, third} {
		c.readersGoOn(topic)
	}
}

func TestTransactionsAreFoundAndAborted(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		transactionsAreFoundAndAborted(newCluster(t, 2, smallInternalTopics, unverified).via(route))
	})
}

// abortByProducer expects a refusal that has the words, and follows its advice.
func (c cluster) abortByProducer(topic string, offset int, words string) {
	c.t.Helper()
	refusal := c.try("kafka-transactions", abortAt(topic, offset)...).exits(1).stderr
	contains(c.t, refusal, "nothing was aborted", words)
	flags := strings.Fields(regexp.MustCompile(`--producer-id .*`).FindString(refusal))
	contains(c.t, c.try("kafka-transactions", append([]string{"abort", "--topic", topic, "--partition", "0"}, flags...)...).exits(0).stderr, "could not be ruled out")
	c.readersGoOn(topic)
}

func TestATransactionIsNotTakenToHangWhileItsCoordinatorIsOffline(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, smallInternalTopics)
	topics := []string{c.createTopic(ids{0}), c.createTopic(ids{1})}
	c.beginWriting(c.producer(kgo.TransactionalID("teller")), "never", topics)
	coordinator := c.partitions(transactionsTopic)[0].Leader
	c.stop(coordinator)
	c.awaitLeader(transactionsTopic, -1)

	topic := topics[1-coordinator]
	contains(t, c.try("kafka-transactions", "list").exits(1).stderr, "offline")
	contains(t, c.try("kafka-transactions", "find-hanging", "--topic", topic, "--max-transaction-timeout", "0").exits(1).stderr, "offline")
	c.abortByProducer(topic, 0, "offline")
}

func TestACommittedTransactionIsNotAborted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, smallInternalTopics)
	topic, producer := c.createTopic(ids{0}), c.producer(kgo.TransactionalID("teller"))
	c.beginWriting(producer, "paid", []string{topic})
	c.run("configs", "--alter", "--topic", topic, "--add-config", "min.insync.replicas=2") // so that it takes no marker
	must(t, producer.EndTransaction(patiently(t), kgo.TryCommit))
	contains(t, c.try("kafka-transactions", abortAt(topic, 0)...).exits(1).stderr, "PrepareCommit")
	c.run("configs", "--alter", "--topic", topic, "--delete-config", "min.insync.replicas")
	equal(t, "what is committed", valuesOf(c.poll(c.consumer(topic, kgo.FetchIsolationLevel(kgo.ReadCommitted())), 1)), []string{"paid"})
}

func TestATransactionThatIsHiddenFromTheCallerIsNotTakenToHang(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, smallInternalTopics, settings{"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true"})
	topic := c.createTopic(ids{0})
	c.beginWriting(c.producer(kgo.TransactionalID("teller")), "never", []string{topic})
	c.run("kafka-acls", "--add", "--allow-principal", "User:bank", "--operation", "All", "--transactional-id", "*")
	lacks(t, c.run("kafka-transactions", "list"), "teller")
	contains(t, c.try("kafka-transactions", "find-hanging", "--topic", topic, "--max-transaction-timeout", "0").exits(1).stderr, "allow it Describe")
	contains(t, c.try("kafka-transactions", abortAt(topic, 0)...).exits(1).stderr, "allow it Describe")

	c.run("kafka-acls", "--add", "--allow-principal", "User:ANONYMOUS", "--operation", "Describe", "--transactional-id", "*")
	contains(t, c.try("kafka-transactions", abortAt(topic, 0)...).exits(1).stderr, "allow this client Write")
	c.run("kafka-acls", "--add", "--allow-principal", "User:ANONYMOUS", "--operation", "Write", "--transactional-id", "teller")
	c.run("kafka-transactions", abortAt(topic, 0)...)
	c.readersGoOn(topic)
}
