package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// numbered returns distinct values, padded to a size.
func numbered(prefix string, count, sizeBytes int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("%s%d", prefix, i)
		values[i] += strings.Repeat(".", max(0, sizeBytes-len(values[i])))
	}
	return values
}

// client returns a franz-go client, on default settings but for the options, that closes with the test.
func (c cluster) client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := c.Client(append([]kgo.Opt{kgo.Dialer(dialPatiently), kgo.AlwaysRetryEOF()}, options...)...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// dialPatiently reports a refusal as a timeout. Otherwise franz-go gives up on a
// request for any broker when it happens to pick a stopped one twice running.
func dialPatiently(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = &net.OpError{Op: "dial", Net: network + " " + address, Err: os.NewSyscallError("connect", syscall.ETIMEDOUT)}
	}
	return socket, err
}

// eager makes a client look for a new leader at once.
var eager = kgo.MetadataMinAge(20 * time.Millisecond)

// producer returns a client that writes small uncompressed batches to the partition named in each record.
func (c cluster) producer(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	return c.client(append([]kgo.Opt{
		eager,
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(64 << 10),
	}, options...)...)
}

// produce writes values to partition 0, with acks=all unless the options say otherwise, and returns them.
func (c cluster) produce(topic string, values []string, options ...kgo.Opt) []string {
	c.t.Helper()
	must(c.t, c.tryProduce(topic, values, options...))
	return values
}

func (c cluster) tryProduce(topic string, values []string, options ...kgo.Opt) error {
	c.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Value: []byte(value)}
	}
	return c.producer(options...).ProduceSync(patiently(c.t), records...).FirstErr()
}

// acks gives the producer options for a level of acknowledgement below "all".
func acks(level kgo.Acks) []kgo.Opt {
	return []kgo.Opt{kgo.RequiredAcks(level), kgo.DisableIdempotentWrite()}
}

// Timestamps with a meaning of their own in ListOffsets.
const (
	latest       = -1
	earliest     = -2
	maxTimestamp = -3
)

// offsetAt asks the leader of partition 0 for the first offset at or after a timestamp.
func (c cluster) offsetAt(topic string, timestamp int64) (offset int64) {
	c.t.Helper()
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = timestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	client, ctx := c.client(eager), patiently(c.t)
	eventually(c.t, func() error {
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		answer := response.Topics[0].Partitions[0]
		offset = answer.Offset
		return kerr.ErrorForCode(answer.ErrorCode)
	})
	return offset
}

func (c cluster) awaitHighWatermark(topic string, offset int) {
	c.t.Helper()
	eventually(c.t, func() error { return differs("high watermark", c.offsetAt(topic, latest), int64(offset)) })
}

// consumer returns a client that reads partition 0 from its start.
func (c cluster) consumer(topic string, options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	start := map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}}
	return c.client(append([]kgo.Opt{eager, kgo.ConsumePartitions(start)}, options...)...)
}

// poll reads until it has at least count records.
func (c cluster) poll(consumer *kgo.Client, count int) (records []*kgo.Record) {
	c.t.Helper()
	for ctx := patiently(c.t); len(records) < count; {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			c.t.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

// records reads partition 0 up to its high watermark, and expects offsets without gaps.
func (c cluster) records(topic string) []*kgo.Record {
	c.t.Helper()
	consumer := c.consumer(topic)
	defer consumer.Close()
	records := c.poll(consumer, int(c.offsetAt(topic, latest)))
	for i, record := range records {
		equal(c.t, "offset", record.Offset, int64(i))
	}
	return records
}

// holds expects partition 0 to hold exactly these values.
func (c cluster) holds(topic string, values []string) {
	c.t.Helper()
	sameValues(c.t, valuesOf(c.records(topic)), values)
}

func valuesOf(records []*kgo.Record) []string {
	values := make([]string, len(records))
	for i, record := range records {
		values[i] = string(record.Value)
	}
	return values
}

func (c cluster) admin(options ...kgo.Opt) *kadm.Client {
	c.t.Helper()
	return kadm.NewClient(c.client(append([]kgo.Opt{eager}, options...)...))
}
