package e2e

import (
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// writeThrough keeps an idempotent producer busy before, during and after a disturbance. It returns the values
// written, having seen each acknowledged at the offset of its place in that list.
func (c cluster) writeThrough(topic string, disturb func()) (sent []string) {
	c.t.Helper()
	producer := c.producer(kgo.MaxBufferedRecords(200), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1))
	var acknowledged atomic.Int64
	stop, stopped := make(chan struct{}), make(chan struct{})
	ctx := c.t.Context()
	go func() {
		defer close(stopped)
		for i, value := range numbered("m", 200_000, 0) {
			select {
			case <-stop:
				return
			case <-ctx.Done():
				return
			case <-time.After(2 * time.Millisecond): // Leaves the cores to the other tests.
			}
			sent = append(sent, value)
			producer.Produce(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}, func(record *kgo.Record, err error) {
				if ctx.Err() == nil && (err != nil || record.Offset != int64(i)) {
					c.t.Errorf("record %d: acknowledged at offset %d, with error %v", i, record.Offset, err)
				}
				acknowledged.Add(1)
			})
		}
	}()
	c.t.Cleanup(func() { <-stopped })
	awaitProgress := func() {
		goal := acknowledged.Load() + 250 // more than can have been in flight
		eventually(c.t, func() error { return differs("records acknowledged", min(acknowledged.Load(), goal), goal) })
	}
	awaitProgress()
	disturb()
	awaitProgress()
	close(stop)
	<-stopped
	must(c.t, producer.Flush(patiently(c.t)))
	return sent
}

func TestEachRecordIsStoredOnceAcrossALeadersCrash(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	topic := c.createTopicWith(settings{"min.insync.replicas": "2", "segment.bytes": "70000"}, ids{0, 1, 2})
	sent := c.writeThrough(topic, func() {
		c.kill(0)
		c.awaitLeader(topic, 1)
		c.start(0)
		c.awaitISR(topic, 0, 1, 2)
	})
	c.holds(topic, sent)
	c.awaitIdenticalReplicas(topic, 0, 1, 2)
}

func TestRollingRestartUnderLoad(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0, 1, 2})
	sent := c.writeThrough(topic, func() {
		for id := range int32(3) {
			c.stop(id)
			c.start(id)
			c.awaitISR(topic, 0, 1, 2)
		}
	})
	c.holds(topic, sent)
	c.awaitIdenticalReplicas(topic, 0, 1, 2)
}

func TestFrozenLeaderReturnsAsAFollower(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	frozen := c.znodes().controller() // It loses both its roles.
	others := c.others(frozen)
	topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, append(ids{frozen}, others...))
	sent := c.writeThrough(topic, func() {
		must(t, c.Brokers[frozen].Pause())
		c.awaitLeader(topic, others[0])
		must(t, c.Brokers[frozen].Resume())
		c.awaitLeader(topic, others[0])
		c.awaitISR(topic, 0, 1, 2)
	})
	c.holds(topic, sent)
	c.awaitIdenticalReplicas(topic, 0, 1, 2)
}

// controllerAndOther returns a two-broker cluster's controller and its other broker.
func (c cluster) controllerAndOther() (controller, other int32) {
	c.t.Helper()
	controller = c.znodes().controller()
	return controller, c.others(controller)[0]
}

func TestConsumersSeeOnlyWhatIsReplicated(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, settings{"zookeeper.session.timeout.ms": "40000", "replica.lag.time.max.ms": "120000", "klamm.fast.failover.enable": "false"})
	leader, follower := c.controllerAndOther()
	topic := c.createTopic(ids{leader, follower})
	sent := c.produce(topic, []string{"replicated"})
	c.kill(follower) // For the length of its session it stays in the ISR.
	c.produce(topic, []string{"on the leader alone"}, acks(kgo.LeaderAck())...)
	c.holds(topic, sent)
	err := c.tryProduce(topic, []string{"never acknowledged"},
		kgo.DisableIdempotentWrite(), kgo.ProduceRequestTimeout(200*time.Millisecond), kgo.RecordRetries(0))
	failsWith(t, err, kgo.ErrRecordRetries) // Its one attempt timed out.
	c.start(follower)
	c.awaitHighWatermark(topic, 3)
}

func TestLaggingFollowerLeavesTheISRAndReturns(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, settings{"zookeeper.session.timeout.ms": "40000", "replica.lag.time.max.ms": "2000"})
	leader, follower := c.controllerAndOther()
	topic := c.createTopic(ids{leader, follower})
	must(t, c.Brokers[follower].Pause())
	sent := c.produce(topic, numbered("m", 10, 0), kgo.DisableIdempotentWrite())
	z := c.znodes()
	equal(t, "the saved ISR once acks=all is answered", z.state(topic).ISR, ids{leader})
	equal(t, "the follower is registered", z.exists("/brokers/ids/"+c.Brokers[follower].Settings["broker.id"]), true)
	c.holds(topic, sent)
	must(t, c.Brokers[follower].Resume())
	c.awaitIdenticalReplicas(topic, 0, 1)
	c.awaitISR(topic, 0, 1)
}

func TestMinISRRefusesWrites(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0, 1})
	c.stop(1)
	c.awaitISR(topic, 0)
	failsWith(t, c.tryProduce(topic, []string{"refused"}, kgo.DisableIdempotentWrite(), kgo.RecordRetries(0)), kerr.NotEnoughReplicas)
	c.start(1)
	c.awaitISR(topic, 0, 1)
	c.holds(topic, c.produce(topic, []string{"accepted"}))
}

func TestWipedFollowerCopiesEverythingAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	topic := c.createTopicWith(settings{"segment.bytes": "100000"}, ids{0, 1})
	sent := c.produce(topic, numbered("before", 500, 1000))
	c.stop(1)
	must(t, os.RemoveAll(c.Brokers[1].LogDir))
	sent = slices.Concat(sent, c.produce(topic, numbered("after", 10, 0)))
	c.start(1)
	c.awaitISR(topic, 0, 1)
	c.awaitIdenticalReplicas(topic, 0, 1)
	c.stop(0)
	c.awaitLeader(topic, 1)
	c.holds(topic, sent)
}

func TestRecordsFlowWhileZooKeeperIsDown(t *testing.T) {
	t.Parallel()
	zooKeeper, err := startZooKeeper(t, t.TempDir())
	must(t, err)
	t.Cleanup(func() {
		zooKeeper.Kill()
		reviewOutput(t, zooKeeper.OutputPath)
	})
	c := newClusterOn(t, zooKeeper.Address, 2, settings{"zookeeper.session.timeout.ms": "18000"})
	topic := c.createTopic(ids{0, 1})
	c.holds(topic, c.writeThrough(topic, zooKeeper.Kill))
	must(t, zooKeeper.Start(patiently(t)))
	c.znodes().controller()
	c.createTopic(ids{1, 0})
}
