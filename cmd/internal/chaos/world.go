package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/cmd/internal/testbed"
)

const (
	brokerCount       = 4 // one more than a partition has replicas, so that there is somewhere to move to
	replicationFactor = 3
	sessionTimeout    = 2 * time.Second

	plainTopic, plainPartitions   = "plain", 4
	ledgerTopic, ledgerPartitions = "ledger", 2
)

var partitionCounts = map[string]int32{plainTopic: plainPartitions, ledgerTopic: ledgerPartitions}

// The timeouts are short so that faults outlast them, and segments small so that they roll.
var brokerSettings = testbed.Settings{
	"zookeeper.session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()), "zookeeper.connection.timeout.ms": "30000",
	"replica.lag.time.max.ms": "1500", "replica.fetch.wait.max.ms": "200", "replica.fetch.backoff.ms": "200", "replica.socket.timeout.ms": "3000",
	"controller.socket.timeout.ms": "3000", "controlled.shutdown.retry.backoff.ms": "500",
	"min.insync.replicas": "2", "auto.create.topics.enable": "false", "log.segment.bytes": "100000", "log.segment.delete.delay.ms": "1000",
	"log.flush.offset.checkpoint.interval.ms": "1000", "replica.high.watermark.checkpoint.interval.ms": "1000",
	"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "2", "offsets.commit.timeout.ms": "2000",
	"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "1000",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
}

// world is the processes and the network between them.
type world struct {
	testbed.Cluster
	network  *network
	ensemble []*zooKeeper
	doors    []*proxy // all of them
	fronts   []*proxy // those of the brokers, by id
}

func nameOf(broker *testbed.Broker) host { return host(fmt.Sprint("broker-", broker.ID)) }

func (w *world) door(link direction, target string) (*proxy, error) {
	door, err := w.network.proxy(link, target)
	if err != nil {
		return nil, err
	}
	w.doors = append(w.doors, door)
	return door, door.open()
}

func (w *world) start(ctx context.Context) error {
	if err := w.newEnsemble(); err != nil {
		return err
	}
	for _, server := range w.ensemble {
		if err := server.start(); err != nil {
			return err
		}
	}
	if _, err := w.awaitEnsemble(ctx); err != nil {
		return err
	}
	for range brokerCount {
		if err := w.addBroker(); err != nil {
			return err
		}
	}
	if err := w.awaitHealed(ctx); err != nil {
		return err
	}
	for topic, partitions := range partitionCounts {
		var assignment [][]int32
		for p := range partitions {
			assignment = append(assignment, []int32{p % brokerCount, (p + 1) % brokerCount, (p + 2) % brokerCount})
		}
		if err := w.CreateTopic(ctx, topic, assignment, nil); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) addBroker() error {
	broker, err := w.Add()
	if err != nil {
		return err
	}
	front, err := w.door(direction{to: nameOf(broker)}, broker.Address)
	if err != nil {
		return err
	}
	w.fronts = append(w.fronts, front)
	var servers []string
	for _, server := range w.ensemble {
		door, err := w.door(direction{nameOf(broker), server.name}, server.clientAddress)
		if err != nil {
			return err
		}
		servers = append(servers, door.address)
	}
	broker.Settings["advertised.listeners"], broker.Settings["zookeeper.connect"] = "PLAINTEXT://"+front.address, strings.Join(servers, ",")
	return broker.Launch()
}

func (w *world) close() {
	w.Close()
	for _, server := range w.ensemble {
		server.Kill()
	}
	for _, door := range w.doors {
		door.close()
	}
}

// client is impatient, so that it soon gives up on a link that is cut.
func (w *world) client(options ...kgo.Opt) (*kgo.Client, error) {
	var seeds []string
	for _, front := range w.fronts {
		seeds = append(seeds, front.address)
	}
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(50 * time.Millisecond), kgo.MetadataMaxAge(time.Second),
		kgo.RequestTimeoutOverhead(time.Second), kgo.ProduceRequestTimeout(2 * time.Second), kgo.FetchMaxWait(200 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.UnknownTopicRetries(-1),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.AlwaysRetryEOF(), // a proxy accepts for a broker that is not listening yet
	}, options...)...)
}

// view is the cluster as one broker sees it, asked without a proxy.
func view(ctx context.Context, broker *testbed.Broker) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
}

// awaitHealed waits until every broker sees all the others, and a leader and a whole ISR for every partition.
func (w *world) awaitHealed(ctx context.Context) error {
	return testbed.Until(ctx, func() error {
		for _, broker := range w.Brokers {
			seen, err := broker.Metadata(ctx) // which ends the wait if the broker has exited
			if err == nil {
				seen, err = view(ctx, broker)
			}
			if err != nil {
				return err
			}
			if len(seen.Brokers) < brokerCount {
				return fmt.Errorf("broker %d knows only %d brokers", broker.ID, len(seen.Brokers))
			}
			for _, topic := range seen.Topics {
				for _, p := range topic.Partitions {
					if p.Leader < 0 || len(p.ISR) != len(p.Replicas) || len(p.Replicas) != replicationFactor {
						return fmt.Errorf("broker %d sees %s-%d with leader %d, replicas %v and ISR %v", broker.ID, *topic.Topic, p.Partition, p.Leader, p.Replicas, p.ISR)
					}
				}
			}
		}
		return nil
	})
}

var alarm = regexp.MustCompile(`.*(panic:|fatal error:|DATA RACE|internal error).*`)

// checkOutput finds what no fault excuses.
func (w *world) checkOutput() (err error) {
	for _, broker := range w.Brokers {
		output, readErr := os.ReadFile(broker.OutputPath)
		if line := alarm.Find(output); line != nil {
			readErr = fmt.Errorf("broker %d wrote: %s", broker.ID, line)
		}
		err = errors.Join(err, readErr)
	}
	return err
}
