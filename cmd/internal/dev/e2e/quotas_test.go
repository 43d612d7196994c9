package e2e

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// throttles hears of every response that has a throttle time.
type throttles chan time.Duration

func (t throttles) OnBrokerThrottle(_ kgo.BrokerMetadata, length time.Duration, _ bool) {
	select {
	case t <- length:
	default:
	}
}

func (c cluster) setQuota(quota string, entity ...string) {
	c.t.Helper()
	c.run("kafka-configs", append([]string{"--alter", "--add-config", quota}, entity...)...)
}

// storeQuotas sets those that quotasHold expects. Only the quota of the user's own client id lets that one off.
func storeQuotas(c cluster) {
	c.setQuota("producer_byte_rate=10000,consumer_byte_rate=10000", "--entity-type", "clients", "--entity-name", "a flood")
	c.setQuota("producer_byte_rate=10000", "--entity-type", "clients", "--entity-name", "spared")
	c.setQuota("producer_byte_rate=1000000000", "--entity-type", "users", "--entity-name", "ANONYMOUS", "--entity-type", "clients", "--entity-name", "spared")
	c.setQuota("controller_mutation_rate=0.1", "--entity-type", "clients", "--entity-name", "creator")
	c.setQuota("request_percentage=0.0001", "--entity-type", "clients", "--entity-name", "busy")
}

func quotasHold(c cluster) {
	t, topic := c.t, c.createTopic(ids{0})
	as := func(clientID string) (throttles, []kgo.Opt) {
		heard := make(throttles, 1)
		return heard, []kgo.Opt{kgo.ClientID(clientID), kgo.WithHooks(heard), kgo.ProducerBatchCompression(kgo.NoCompression())}
	}
	await := func(heard throttles, what string, act func()) {
		eventually(t, func() error {
			act()
			return differs("throttles of "+what, len(heard), 1)
		})
	}
	for _, clientID := range []string{"polite", "spared"} {
		heard, options := as(clientID)
		c.produce(topic, numbered(clientID, 3, 60_000), options...)
		equal(t, "throttles of "+clientID, len(heard), 0)
	}
	heard, options := as("a flood")
	await(heard, "a producer", func() { c.produce(topic, numbered("m", 1, 60_000), options...) })

	heard, options = as("a flood")
	consumer := c.consumer(topic, append(options, kgo.FetchMaxPartitionBytes(1))...)
	c.poll(consumer, 1)
	await(heard, "a consumer", func() { consumer.PollRecords(nil, 10) }) //nolint:staticcheck // With no context it does not wait.
	consumer.Close()

	heard, options = as("busy")
	busy := c.client(options...)
	await(heard, "a busy client", func() {
		_, err := kmsg.NewPtrMetadataRequest().RequestWith(patiently(t), busy)
		must(t, err)
	})

	// Each has its own connection, which is not muted.
	for _, want := range []error{nil, kerr.ThrottlingQuotaExceeded} {
		response, err := (&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: uniqueName(t), NumPartitions: 5, ReplicationFactor: 1}}, TimeoutMillis: 30_000}).
			RequestWith(patiently(t), c.client(kgo.ClientID("creator"), kgo.RequestRetries(0)))
		must(t, err)
		failsWith(t, kerr.ErrorForCode(response.Topics[0].ErrorCode), want)
	}
}

func TestQuotasHoldByBothRoutes(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 1).via(route)
		storeQuotas(c)
		quotasHold(c)
	})
}

func TestAnAddressOverItsConnectionRateIsTurnedAway(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1).via(viaZooKeeper)
	c.znodes().create("/config/ips/127.0.0.1", `{"version":1,"config":{"connection_creation_rate":"0"}}`)
	c.znodes().notify("ips/127.0.0.1")
	eventually(t, func() error {
		connection, err := net.Dial("tcp", c.Brokers[0].Address)
		must(t, err)
		defer connection.Close()
		_, err = connection.Write(kmsg.NewRequestFormatter().AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 1))
		must(t, err)
		if _, err := io.ReadFull(connection, make([]byte, 1)); err == nil {
			return fmt.Errorf("still served")
		}
		return nil
	})
	eventually(t, func() error {
		return differs("whether it says why", strings.Contains(readFile(t, c.Brokers[0].OutputPath), "connection_creation_rate"), true)
	})
	c.run("kafka-configs", "--alter", "--ip", "127.0.0.1", "--delete-config", "connection_creation_rate")
	c.awaitLeader(c.createTopic(ids{0}), 0)
}
