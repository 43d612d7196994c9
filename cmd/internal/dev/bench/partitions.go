package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"klamm/cmd/internal/dev/testbed"
)

const (
	manyPartitions     = 3000
	partitionsPerTopic = 300
	// putOffTime outlasts the time for which Klamm puts off the syncs of new logs.
	putOffTime = 2 * time.Second
)

// crowd is very many partitions, in topics small enough for a znode.
type crowd struct {
	*trial
	title     string // begins the names of its metrics
	topics    []string
	failovers int
}

// measurePartitions creates many partitions, and then operates a cluster that has them.
func measurePartitions(ctx context.Context, t *trial) error {
	for round := range t.slowRounds {
		c := &crowd{trial: t, title: fmt.Sprint(manyPartitions, " partitions: ")}
		if err := c.create(ctx, fmt.Sprint("crowd", round), manyPartitions); err != nil {
			return err
		}
		if err := c.operate(ctx); err != nil {
			return err
		}
		if err := c.delete(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) create(ctx context.Context, name string, partitions int) error {
	assignment := make([][]int32, partitionsPerTopic)
	for i := range assignment {
		assignment[i] = spread[i%len(spread)]
	}
	createAndWrite := func() error {
		for i := range partitions / partitionsPerTopic {
			c.topics = append(c.topics, fmt.Sprint(name, "-", i))
			if err := c.createTopic(ctx, c.topics[i], assignment); err != nil {
				return err
			}
		}
		return c.writeToAll(ctx)
	}
	whole, err := c.measure(func() error {
		if err := c.timed(c.title+"create, until they take writes", createAndWrite); err != nil {
			return err
		}
		time.Sleep(putOffTime)
		return c.settle()
	})
	c.record(metric{c.title + "create, broker CPU until idle again", "s"}, whole.brokerCPU.Seconds())
	return err
}

func (c *crowd) writeToAll(ctx context.Context) error {
	for _, topic := range c.topics {
		producer, err := c.producer(topic)
		if err != nil {
			return err
		}
		err = produce(ctx, producer, randomValues, partitionsPerTopic, partitionsPerTopic)
		producer.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) operate(ctx context.Context) error {
	bystander, err := c.bystander(ctx)
	if err != nil {
		return err
	}
	if err := c.step("controlled shutdown", func() error { return bystander.Stop(ctx) }); err != nil {
		return err
	}
	return c.restartAndFailOver(ctx, bystander, "restart until in sync")
}

// loseBrokerAndController is operate with kill -9, and records the memory that the brokers are left with.
func (c *crowd) loseBrokerAndController(ctx context.Context) error {
	bystander, err := c.bystander(ctx)
	if err != nil {
		return err
	}
	elapsed, err := c.killAndWrite(ctx, bystander)
	if err != nil {
		return fmt.Errorf("after kill -9 of a broker: %w", err)
	}
	c.recordTime("from kill -9 of a broker until every partition is led without it", elapsed)
	if err := c.settle(); err != nil {
		return err
	}
	if err := c.restartAndFailOver(ctx, bystander, "its restart until in sync"); err != nil {
		return err
	}
	return errors.Join(c.recordMemory("resident memory afterwards"), c.recordLargest("peak resident memory", "VmHWM"))
}

// bystander returns a broker that is not the controller.
func (c *crowd) bystander(ctx context.Context) (*testbed.Broker, error) {
	view, err := c.Brokers[0].Metadata(ctx)
	if err != nil {
		return nil, err
	}
	return c.Brokers[(view.ControllerID+1)%3], nil
}

func (c *crowd) step(name string, work func() error) error {
	if err := c.timed(c.title+name, work); err != nil {
		return err
	}
	return c.settle()
}

// killAndWrite returns how long it takes until no broker names the victim as a leader or in an ISR, and a topic takes writes.
// Describing every topic would slow the brokers down, so that only confirms what two topics show, and is not timed if it does.
func (c *crowd) killAndWrite(ctx context.Context, victim *testbed.Broker) (elapsed time.Duration, _ error) {
	// The controller goes through the topics in one of these two orders.
	lastTopics := []string{slices.Max(c.topics), c.topics[len(c.topics)-1]}
	producer, err := c.producer(lastTopics[0])
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	ledWithout := func(partitions []testbed.Partition) error {
		for _, partition := range partitions {
			if partition.Leader < 0 || slices.Contains(partition.ISR, victim.ID) {
				return fmt.Errorf("partition %d has leader %d and ISR %v", partition.Partition, partition.Leader, partition.ISR)
			}
		}
		return nil
	}
	began := time.Now()
	victim.Kill()
	for _, topic := range lastTopics {
		if err := c.AwaitTopic(ctx, topic, ledWithout); err != nil {
			return 0, err
		}
	}
	if err := produce(ctx, producer, randomValues, len(spread), len(spread)); err != nil {
		return 0, err
	}
	err = testbed.Until(ctx, func() error {
		elapsed = time.Since(began)
		return c.checkAtOnce(ctx, ledWithout)
	})
	return elapsed, err
}

// checkAtOnce asks every broker about every topic at the same moment.
func (c *crowd) checkAtOnce(ctx context.Context, check func([]testbed.Partition) error) error {
	var brokers errgroup.Group
	for _, broker := range c.Responsive() {
		brokers.Go(func() error {
			metadata, err := broker.Metadata(ctx, c.topics...)
			if err != nil {
				return err
			}
			for _, topic := range metadata.Topics {
				if err := errors.Join(kerr.ErrorForCode(topic.ErrorCode), check(topic.Partitions)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return brokers.Wait()
}

func (c *crowd) restartAndFailOver(ctx context.Context, stopped *testbed.Broker, restart string) error {
	if err := readThrough(stopped.LogDir); err != nil {
		return err
	}
	if err := c.step(restart, func() error { return errors.Join(c.Start(ctx, stopped), c.await(ctx, allInSync)) }); err != nil {
		return err
	}
	if err := c.step("preferred election of a third", func() error { return c.electPreferred(ctx) }); err != nil {
		return err
	}
	return c.step("controller failover", func() error { return c.replaceController(ctx) })
}

// settle waits until the brokers have done what they put off, so that it is not charged to the next step.
// The wait is limited, because Kafka does not always come to rest.
func (c *crowd) settle() error {
	const sample, busyShare = 2 * time.Second, 0.1
	for range len(c.topics) {
		if share, err := c.idleFor(sample); err != nil || share <= busyShare {
			return err
		}
	}
	c.progress("the brokers are still busy; going on")
	return nil
}

// readThrough puts a folder in the page cache. Some machines drop pages that have been idle
// for a minute, which would give a cold start to whichever run took longer to get here.
func readThrough(dir string) error {
	files := os.DirFS(dir)
	return fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			_, err = fs.ReadFile(files, path)
		}
		return err
	})
}

func (c *crowd) await(ctx context.Context, check func([]testbed.Partition) error) error {
	for _, topic := range c.topics {
		if err := c.AwaitTopic(ctx, topic, check); err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) electPreferred(ctx context.Context) error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).ElectLeaders(ctx, kadm.ElectPreferredReplica, nil); err != nil && !errors.Is(err, kerr.RequestTimedOut) {
		return err
	}
	return c.await(ctx, func(partitions []testbed.Partition) error {
		for _, partition := range partitions {
			if partition.Leader != partition.Replicas[0] {
				return fmt.Errorf("partition %d is led by broker %d", partition.Partition, partition.Leader)
			}
		}
		return nil
	})
}

// replaceController forces an election, and waits until every broker has heard of a topic that only the winner can have started.
func (c *crowd) replaceController(ctx context.Context) error {
	address, chroot, _ := strings.Cut(c.ZooKeeper, "/")
	session, _, err := zk.Connect([]string{address}, 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return err
	}
	defer session.Close()
	c.failovers++
	witness := fmt.Sprint("witness-", c.failovers, "-of-", c.topics[0])
	if _, err := session.Multi(
		&zk.DeleteRequest{Path: "/" + chroot + "/controller", Version: -1},
		&zk.CreateRequest{Path: "/" + chroot + "/brokers/topics/" + witness, Data: []byte(`{"version":1,"partitions":{"0":[0]}}`), Acl: zk.WorldACL(zk.PermAll)},
	); err != nil {
		return err
	}
	return c.AwaitTopic(ctx, witness, allInSync)
}

func (c *crowd) delete(ctx context.Context) error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return c.deleteTopics(ctx, client, c.topics...)
}
