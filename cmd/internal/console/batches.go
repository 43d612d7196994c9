package console

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/admin"
	"klamm/daemon/client"
)

const (
	// Bounds that the library puts on a batch.
	batchBytesMin = 512
	batchBytesMax = 1 << 30

	// Bounds on what the format adds to a batch of one record, and to each header.
	batchOverheadMax  = 128
	headerOverheadMax = 10
)

// batcher batches as Kafka's producer does: up to batch.size, and a larger record alone. The library
// has one limit for both a batch and a record, so the larger records go through a client of their own.
type batcher struct {
	shared         *kgo.Client
	single         *kgo.Client // nil with acks=0
	sharedBytesMax int
}

// open waits for the topic, and returns a batcher whose batches the topic accepts.
func (p *Producer) open(ctx context.Context, cluster *client.Cluster) (*batcher, error) {
	if err := p.awaitTopic(ctx, cluster); err != nil {
		return nil, err
	}
	connect := func(limit int32) (*kgo.Client, error) { return p.connect(ctx, cluster, limit) }
	limit := min(p.requestBytesMax, p.topicLimit(ctx, cluster))
	if p.unacknowledged { // nothing would keep the records of two clients in order
		library, err := connect(limit)
		return &batcher{shared: library}, err
	}
	limit = min(limit, p.batchBytes)
	shared, err := connect(limit)
	if err != nil {
		return nil, err
	}
	single, err := connect(p.requestBytesMax)
	if err != nil {
		shared.Close()
		return nil, err
	}
	return &batcher{shared: shared, single: single, sharedBytesMax: int(limit)}, nil
}

func (p *Producer) connect(ctx context.Context, cluster *client.Cluster, batchBytes int32) (*kgo.Client, error) {
	limit := max(batchBytes, batchBytesMin)
	return cluster.NewClient(ctx, slices.Concat(p.options, []kgo.Opt{
		kgo.ProducerBatchMaxBytes(limit), kgo.BrokerMaxWriteBytes(max(limit, 64<<20)), kgo.MaxBufferedBytes(int(max(limit, 32<<20))),
	})...)
}

// clientFor says whether the record goes alone. If so, it keeps its place only with a flush before it and after it.
func (b *batcher) clientFor(record *kgo.Record) (library *kgo.Client, alone bool) {
	size := batchOverheadMax + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerOverheadMax + len(header.Key) + len(header.Value)
	}
	if b.single != nil && size > b.sharedBytesMax {
		return b.single, true
	}
	return b.shared, false
}

// flush waits for the outcome of every record, even once the context has ended.
func (b *batcher) flush(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	if b.single == nil {
		return b.shared.Flush(ctx)
	}
	return cmp.Or(b.shared.Flush(ctx), b.single.Flush(ctx))
}

func (b *batcher) close() {
	b.shared.Close()
	if b.single != nil {
		b.single.Close()
	}
}

// topicLimit is the largest batch that the topic takes, as far as we may know: writing needs no right to
// read settings, and a batch that is too large is refused anyway.
func (p *Producer) topicLimit(ctx context.Context, cluster *client.Cluster) int32 {
	limit := int32(batchBytesMax)
	described, _ := admin.DescribeConfigs(ctx, cluster, admin.ConfigSelection{Type: client.Topics, Name: p.topic, Inherited: true})
	for _, topic := range described.Entities {
		for _, config := range topic.Configs {
			if (config.Name == "max.message.bytes" || config.Name == "segment.bytes") && config.Value != nil {
				if size, err := strconv.ParseInt(*config.Value, 10, 32); err == nil {
					limit = min(limit, int32(size))
				}
			}
		}
	}
	return limit
}
