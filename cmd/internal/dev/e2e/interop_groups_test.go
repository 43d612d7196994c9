//go:build interop

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/admin"
	"klamm/cmd/internal/dev/testbed"
)

// joinGroup starts a consumer of a topic, in the group of the same name. The function that it
// returns stops the consumer in good order, and gives the values that it read.
type joinGroup func(c cluster, topic string) (leave func() []string)

func TestGroupConsumersOnDefaultSettings(t *testing.T) {
	for name, join := range map[string]joinGroup{
		"java": func(c cluster, topic string) func() []string {
			return c.joinByProgram(kafka(c.t, "4").Command("kafka-console-consumer", "--bootstrap-server", c.Bootstrap(), "--group", topic, "--topic", topic))
		},
		"kafka-python": func(c cluster, topic string) func() []string {
			return c.joinByProgram(exec.Command(python, "testdata/group_member.py", c.Bootstrap(), topic, topic))
		},
		"kcat": func(c cluster, topic string) func() []string {
			return c.joinByProgram(exec.Command("kcat", "-b", c.Bootstrap(), "-G", topic, topic))
		},
		"klamm": func(c cluster, topic string) func() []string {
			return c.joinByProgram(c.command("kafka-console-consumer", "--group", topic, "--topic", topic))
		},
		"franz-go": joinByFranz,
		"sarama":   joinBySarama,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared(t)
			topic := c.createTopic(ids{0, 1, 2}, ids{1, 2, 0}, ids{2, 0, 1}, ids{0, 2, 1})
			// Most clients start at the end by default, and so would race with the first records.
			c.run("kafka-consumer-groups", "--reset-offsets", "--group", topic, "--topic", topic, "--to-earliest", "--execute")
			first, second := join(c, topic), join(c, topic)
			c.awaitGroup(topic, 2, 2)
			contains(t, c.try("kafka-consumer-groups", "--reset-offsets", "--group", topic, "--all-topics", "--to-latest", "--execute").exits(1).stderr, "is inactive")

			before, after := numbered("before", 400, 0), numbered("after", 400, 0)
			c.deal(topic, 4, before)
			c.awaitGroup(topic, 2, 2)
			read := first()
			equal(t, "records that the first member read", len(read), len(before)/2)
			c.deal(topic, 4, after)
			c.awaitGroup(topic, 4)
			read = append(read, second()...)
			sameValues(t, slices.Sorted(slices.Values(read)), slices.Sorted(slices.Values(append(before, after...))))
		})
	}
}

// deal writes values to a topic's partitions in turn.
func (c cluster) deal(topic string, partitionCount int, values []string) {
	c.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitionCount), Value: []byte(value)}
	}
	producer := c.producer()
	defer producer.Close()
	must(c.t, producer.ProduceSync(patiently(c.t), records...).FirstErr())
}

// awaitGroup waits until the members hold that many partitions each, and have committed all there is.
func (c cluster) awaitGroup(name string, holdings ...int) {
	c.t.Helper()
	requests, ctx := c.admin(), patiently(c.t)
	eventually(c.t, func() error {
		lags, err := requests.Lag(ctx, name)
		if err != nil {
			return err
		}
		group := lags[name]
		var held []int
		for _, member := range group.Members {
			count := 0
			if assigned, isConsumer := member.Assigned.AsConsumer(); isConsumer {
				for _, topic := range assigned.Topics {
					count += len(topic.Partitions)
				}
			}
			held = append(held, count)
		}
		return differs("the group", fmt.Sprint(group.State, held, " lag ", group.Lag.Total()), fmt.Sprint("Stable", holdings, " lag 0"))
	})
	described := parse[admin.Groups](c.t, c.run("kafka-consumer-groups", "--describe", "--members", "--group", name, "--output", "json"))
	equal(c.t, "members that kafka-consumer-groups shows", len(described.Groups[0].Members), len(holdings))
}

func (c cluster) joinByProgram(command *exec.Cmd) func() []string {
	c.t.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	process, err := testbed.Start(command)
	must(c.t, err)
	c.t.Cleanup(func() {
		if process.Kill(); c.t.Failed() {
			c.t.Logf("%s said:\n%s", command, &stderr)
		}
	})
	return func() []string {
		must(c.t, process.Stop(patiently(c.t)))
		return strings.Fields(stdout.String())
	}
}

// joinInProcess runs consume until the member is to leave.
func (c cluster) joinInProcess(consume func(ctx context.Context, read func([]byte)) error) func() []string {
	ctx, cancel := context.WithCancel(c.t.Context())
	var values []string
	var mutex sync.Mutex
	var running sync.WaitGroup
	running.Go(func() {
		if err := consume(ctx, func(value []byte) {
			mutex.Lock()
			defer mutex.Unlock()
			values = append(values, string(value))
		}); err != nil {
			c.t.Error(err)
		}
	})
	c.t.Cleanup(running.Wait)
	return func() []string {
		cancel()
		running.Wait()
		return values
	}
}

func joinByFranz(c cluster, topic string) func() []string {
	client := c.client(kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic))
	return c.joinInProcess(func(ctx context.Context, read func([]byte)) error {
		defer client.Close()
		for {
			fetches := client.PollFetches(ctx)
			if ctx.Err() != nil {
				return nil
			}
			if err := fetches.Err(); err != nil {
				return err
			}
			fetches.EachRecord(func(record *kgo.Record) { read(record.Value) })
		}
	})
}

func joinBySarama(c cluster, topic string) func() []string {
	group, err := sarama.NewConsumerGroup(c.Addresses(), topic, sarama.NewConfig())
	must(c.t, err)
	return c.joinInProcess(func(ctx context.Context, read func([]byte)) (err error) {
		for err == nil && ctx.Err() == nil { // each call lasts for one generation
			err = group.Consume(ctx, []string{topic}, saramaHandler(read))
		}
		return errors.Join(err, group.Close())
	})
}

type saramaHandler func([]byte)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (read saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		read(message.Value)
		session.MarkMessage(message, "")
	}
	return nil
}
