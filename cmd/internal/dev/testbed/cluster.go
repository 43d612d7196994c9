// Package testbed runs clusters of real processes on loopback, Klamm's or Apache Kafka's, for the end-to-end tests,
// the benchmark and the demo. It sees them only from outside, as a user does.
package testbed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Cluster is a set of brokers. Fill in the first four fields, then Add brokers and Start them.
type Cluster struct {
	Dir          string // receives the brokers' settings, disks and output
	ZooKeeper    string // zookeeper.connect
	Distribution Distribution
	Settings     Settings // for every broker

	Authority *Authority // unless nil, brokers and clients speak only TLS, with its certificates

	Brokers []*Broker
}

// Add prepares the next broker, numbered from 0, and does not start it.
func (c *Cluster) Add(settings ...Settings) (*Broker, error) {
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return nil, err
	}
	address, err := ReserveAddress()
	if err != nil {
		return nil, err
	}
	client, err := c.Client(kgo.SeedBrokers(address))
	if err != nil {
		return nil, err
	}
	id := strconv.Itoa(len(c.Brokers))
	broker := &Broker{
		ID:           int32(len(c.Brokers)),
		Address:      address,
		LogDir:       filepath.Join(c.Dir, "data-"+id),
		ConfigPath:   filepath.Join(c.Dir, "server-"+id+".properties"),
		OutputPath:   filepath.Join(c.Dir, "broker-"+id+".out"),
		Distribution: c.Distribution,
		client:       client,
	}
	broker.Settings = Settings{
		"broker.id":         id,
		"listeners":         "PLAINTEXT://" + address,
		"log.dirs":          broker.LogDir,
		"zookeeper.connect": c.ZooKeeper,
	}
	if c.Authority != nil {
		stores, err := c.Authority.Certify(c.Dir, "broker-"+id)
		if err != nil {
			client.Close()
			return nil, err
		}
		broker.Settings = broker.Settings.With(stores, Settings{"listeners": "SSL://" + address, "security.inter.broker.protocol": "SSL"})
	}
	broker.Settings = broker.Settings.With(c.Settings).With(settings...)
	c.Brokers = append(c.Brokers, broker)
	return broker, nil
}

// Grow adds count brokers and starts them.
func (c *Cluster) Grow(ctx context.Context, count int) error {
	for range count {
		if _, err := c.Add(); err != nil {
			return err
		}
	}
	return c.Start(ctx, c.Brokers[len(c.Brokers)-count:]...)
}

// Start launches brokers together, and waits until every responsive broker knows them and a controller.
func (c *Cluster) Start(ctx context.Context, brokers ...*Broker) error {
	for _, broker := range brokers {
		if err := broker.Launch(); err != nil {
			return err
		}
	}
	return Until(ctx, func() error {
		for _, witness := range slices.Concat(brokers, c.Responsive()) {
			metadata, err := witness.Metadata(ctx)
			if err != nil {
				return err
			}
			if metadata.ControllerID < 0 {
				return fmt.Errorf("broker %d knows no controller", witness.ID)
			}
			for _, broker := range brokers {
				if !broker.listedIn(metadata) {
					return fmt.Errorf("broker %d does not list broker %d", witness.ID, broker.ID)
				}
			}
		}
		return nil
	})
}

// Close kills every broker and leaves their files.
func (c *Cluster) Close() {
	for _, broker := range c.Brokers {
		broker.Kill()
		broker.client.Close()
	}
}

// Responsive returns the brokers that are running and not paused.
func (c *Cluster) Responsive() []*Broker {
	return slices.DeleteFunc(slices.Clone(c.Brokers), func(b *Broker) bool { return !b.Running() || b.paused })
}

// Addresses returns the addresses of the responsive brokers.
func (c *Cluster) Addresses() []string {
	var addresses []string
	for _, broker := range c.Responsive() {
		addresses = append(addresses, broker.Address)
	}
	return addresses
}

// Bootstrap is Addresses as a value for --bootstrap-server.
func (c *Cluster) Bootstrap() string { return strings.Join(c.Addresses(), ",") }

// Client returns a franz-go client of the cluster.
func (c *Cluster) Client(options ...kgo.Opt) (*kgo.Client, error) {
	defaults := []kgo.Opt{kgo.SeedBrokers(c.Addresses()...)}
	if c.Authority != nil {
		defaults = append(defaults, kgo.DialTLSConfig(c.Authority.Trust()))
	}
	return kgo.NewClient(append(defaults, options...)...)
}

// Partition is a broker's view of one partition.
type Partition = kmsg.MetadataResponseTopicPartition

// AwaitTopic waits until check accepts every responsive broker's view of the topic's partitions, which are in order.
func (c *Cluster) AwaitTopic(ctx context.Context, topic string, check func([]Partition) error) error {
	return Until(ctx, func() error {
		brokers := c.Responsive()
		if len(brokers) == 0 {
			return fmt.Errorf("every broker %w", ErrExited)
		}
		for _, broker := range brokers {
			partitions, err := broker.Partitions(ctx, topic)
			if err == nil {
				err = check(partitions)
			}
			if err != nil {
				return fmt.Errorf("topic %s on broker %d: %w", topic, broker.ID, err)
			}
		}
		return nil
	})
}

// Partitions returns this broker's view of a topic's partitions, in order.
func (b *Broker) Partitions(ctx context.Context, topic string) ([]Partition, error) {
	metadata, err := b.Metadata(ctx, topic)
	if err != nil {
		return nil, err
	}
	if len(metadata.Topics) != 1 {
		return nil, fmt.Errorf("asked for one topic, got %d", len(metadata.Topics))
	}
	partitions := metadata.Topics[0].Partitions
	slices.SortFunc(partitions, func(a, b Partition) int { return int(a.Partition - b.Partition) })
	return partitions, kerr.ErrorForCode(metadata.Topics[0].ErrorCode)
}

// CreateTopic creates a topic with a list of replicas for each partition, and waits until every broker shows the
// first of each list as leader.
func (c *Cluster) CreateTopic(ctx context.Context, name string, assignment [][]int32, settings Settings) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for index, replicas := range assignment {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: replicas})
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(settings[key])})
	}
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, created := range response.Topics {
		if err := kerr.ErrorForCode(created.ErrorCode); err != nil {
			if created.ErrorMessage != nil {
				err = errors.Join(err, errors.New(*created.ErrorMessage))
			}
			return fmt.Errorf("create topic %s: %w", name, err)
		}
	}
	return c.AwaitTopic(ctx, name, func(partitions []Partition) error {
		if !slices.EqualFunc(partitions, assignment, func(p Partition, replicas []int32) bool { return p.Leader == replicas[0] }) {
			return fmt.Errorf("not every preferred replica leads: %+v", partitions)
		}
		return nil
	})
}
