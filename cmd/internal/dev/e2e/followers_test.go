package e2e

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var rackAware = settings{"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}

// sources hears which brokers the batches come from.
type sources chan int32

func (s sources) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, _ kgo.FetchBatchMetrics) {
	s <- broker.NodeID
}

// startInRacks starts two brokers, each in the rack named after its id.
func (c cluster) startInRacks() {
	for id := range 2 {
		c.add(rackAware, settings{"broker.rack": fmt.Sprint("rack-", id)})
	}
	c.start(0, 1)
}

func consumersReadInTheirRack(c cluster, leader, follower int32) {
	t, topic := c.t, c.createTopic(ids{leader, follower})
	sent := c.produce(topic, numbered("m", 10, 0))
	from := make(sources, 100)
	consumer := c.consumer(topic, kgo.Rack(fmt.Sprint("rack-", follower)), kgo.WithHooks(from))
	sameValues(t, valuesOf(c.poll(consumer, len(sent))), sent)
	sent = c.produce(topic, numbered("later", 10, 0))
	sameValues(t, valuesOf(c.poll(consumer, len(sent))), sent)
	consumer.Close()
	for len(from) > 0 {
		equal(t, "source of a batch", <-from, follower)
	}

	producers, err := (&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{0}}}}).RequestWith(patiently(t), c.Brokers[follower])
	must(t, err)
	must(t, kerr.ErrorForCode(producers.Topics[0].Partitions[0].ErrorCode))
	equal(t, "producers that the follower knows", len(producers.Topics[0].Partitions[0].ActiveProducers), 2)
}

func TestConsumersReadInTheirRack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	c.startInRacks()
	consumersReadInTheirRack(c, 0, 1)

	// A consumer that takes the follower for the leader must not be told to reset its position.
	topic := c.createTopic(ids{0, 1})
	c.produce(topic, numbered("m", 1, 0))
	c.awaitIdenticalReplicas(topic, 0, 1)
	for rack, want := range map[string]error{"": kerr.NotLeaderForPartition, "rack-1": kerr.OffsetOutOfRange} {
		request, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset = 5
		metadata, err := c.Brokers[0].Metadata(patiently(t), topic)
		must(t, err)
		request.Rack, request.Topics = rack, []kmsg.FetchRequestTopic{{Topic: topic, TopicID: metadata.Topics[0].TopicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		response, err := request.RequestWith(patiently(t), c.Brokers[1])
		must(t, err)
		failsWith(t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode), want)
	}
}

func TestReplicationGoesOnAsTheFetchersChange(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, settings{"min.insync.replicas": "2"})
	topics := []string{c.createTopic(ids{0, 1}), c.createTopic(ids{0, 1}), c.createTopic(ids{1, 0})}
	for _, count := range []string{"2", "4", "2"} {
		c.run("kafka-configs", "--alter", "--broker-defaults", "--add-config", "num.replica.fetchers="+count)
		for _, topic := range topics {
			c.produce(topic, numbered(count, 5, 0))
		}
	}
	contains(t, c.try("kafka-configs", "--alter", "--broker-defaults", "--add-config", "num.replica.fetchers=5").exits(1).stderr, "in steps")
}
