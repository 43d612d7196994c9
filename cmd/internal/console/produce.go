package console

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

const (
	lineBytesMax  = 256 << 20
	faultsListMax = 20
	// topicCreationWaitMax is how long "unknown topic" may still mean "being created".
	topicCreationWaitMax = 2 * time.Second
)

// Producer writes lines to a topic.
type Producer struct {
	Sync         bool          // wait for each record before the next
	Prompt       func()        // if set, is called before each line is read
	TopicWaitMax time.Duration // max.block.ms

	topic           string
	format          lineFormat
	options         []kgo.Opt
	unacknowledged  bool // acks=0
	batchBytes      int32
	requestBytesMax int32
}

// Production is what a Producer did.
type Production struct {
	Topic   string `json:"topic"`
	Records int    `json:"records"` // acknowledged as acks asks
	DryRun  bool   `json:"dry_run"`
}

// NewProducer takes the Java producer's properties and those of its line reader.
func NewProducer(topic string, clientProperties, readerProperties map[string]string, warn Warn) (*Producer, error) {
	settings, reader := newProperties(clientProperties), newProperties(readerProperties)
	settings.refuse("transactional.id")
	p := newProducer(topic, settings)
	p.format = lineFormatOf(reader)
	reader.warnOfUnread(warn)
	return p, multierror.Append(settings.faults, reader.faults).ErrorOrNil()
}

func newProducer(topic string, settings *properties) *Producer {
	acks := map[string]kgo.Acks{"all": kgo.AllISRAcks(), "-1": kgo.AllISRAcks(), "0": kgo.NoAck(), "1": kgo.LeaderAck()}[settings.choice("acks", "all", "-1", "0", "1")]
	return &Producer{
		topic: topic, unacknowledged: acks == kgo.NoAck(), options: producerOptions(settings, acks),
		batchBytes:      settings.number("batch.size", 16<<10),
		requestBytesMax: min(settings.number("max.request.size", 1<<20), batchBytesMax),
		TopicWaitMax:    settings.millis("max.block.ms", time.Minute),
	}
}

func producerOptions(p *properties, acks kgo.Acks) []kgo.Opt {
	p.refuse("interceptor.classes")
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	linger := min(p.millis("linger.ms", 5*time.Millisecond), time.Minute)
	options := []kgo.Opt{
		kgo.AllowAutoTopicCreation(),
		kgo.RequiredAcks(acks),
		kgo.ProducerBatchCompression(codecs[p.choice("compression.type", "none", "gzip", "snappy", "lz4", "zstd")]),
		kgo.ProducerLinger(linger),
		kgo.RecordDeliveryTimeout(max(p.millis("delivery.timeout.ms", linger+30*time.Second), time.Second)),
		kgo.RecordRetries(int(p.number("retries", math.MaxInt32))),
		kgo.RecordPartitioner(partitionerOf(p)),
		kgo.StopProducerOnDataLossDetected(),
	}
	if limit := p.millis("request.timeout.ms", 0); limit > 0 { // the leader is told how long it may wait for its replicas
		options = append(options, kgo.ProduceRequestTimeout(max(limit, 100*time.Millisecond)))
	}
	switch idempotent := p.flag("enable.idempotence", acks == kgo.AllISRAcks()); {
	case !idempotent:
		return append(options, kgo.DisableIdempotentWrite())
	case acks != kgo.AllISRAcks():
		p.fault("enable.idempotence=true needs acks=all")
	}
	if id := p.text("transactional.id", ""); id != "" {
		return append(options, kgo.TransactionalID(id))
	}
	// Or else a record whose fate is unknown would be tried for ever.
	return append(options, kgo.AllowIdempotentProduceCancellation())
}

// Check reads all the input, and lists the lines that cannot be records.
func (p *Producer) Check(input io.Reader) (Production, error) {
	production := Production{Topic: p.topic, DryRun: true}
	faults := &multierror.Error{}
	lines := scanLines(input)
	for faults.Len() < faultsListMax && lines.Scan() {
		production.Records++
		if _, err := p.parse(lines.Bytes()); err != nil {
			faults = multierror.Append(faults, fmt.Errorf("line %d: %w", production.Records, err))
		}
	}
	if faults.Len() == faultsListMax {
		faults = multierror.Append(faults, errors.New("the lines after that were not checked"))
	}
	return production, multierror.Append(faults, lines.Err()).ErrorOrNil()
}

func (p *Producer) parse(line []byte) (*kgo.Record, error) {
	record, err := p.format.parse(line)
	if err != nil {
		return nil, err
	}
	if size := len(record.Key) + len(record.Value); size > int(p.requestBytesMax) {
		return nil, fmt.Errorf("its %d bytes are more than max.request.size=%d allows", size, p.requestBytesMax)
	}
	record.Topic = p.topic
	return record, nil
}

func scanLines(input io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, 64<<10), lineBytesMax)
	return lines
}

// Run writes each line, until the input or the context ends or a line fails. Whichever it is, it
// waits for the outcome of every line that it has taken.
func (p *Producer) Run(ctx context.Context, cluster *client.Cluster, input io.Reader) (Production, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	lines := scanLines(ReadUntil(reading, input))
	tally := tally{stop: stop}
	var batches *batcher
	var taken int
	var fault error
	for p.prompt(); lines.Scan() && reading.Err() == nil; p.prompt() {
		record, err := p.parse(append([]byte{}, lines.Bytes()...))
		if err != nil {
			fault = fmt.Errorf("line %d: %w", taken+1, err)
			break
		}
		if batches == nil { // not before, so that input without a sound line creates no topic
			if batches, err = p.open(ctx, cluster); err != nil {
				return Production{}, err
			}
			defer batches.close()
		}
		library, alone := batches.clientFor(record)
		if alone {
			if fault = batches.flush(ctx); fault != nil || reading.Err() != nil {
				break
			}
		}
		taken++
		tally.send(context.WithoutCancel(ctx), library, record, taken)
		if p.Sync || alone {
			fault = batches.flush(ctx)
		}
	}
	if batches != nil {
		fault = cmp.Or(fault, batches.flush(ctx))
	}
	tally.pending.Wait()
	production := Production{Topic: p.topic, Records: tally.acknowledged}
	switch {
	case tally.failure != nil:
		return production, fmt.Errorf("line %d: %w\n%d of the first %d lines were acknowledged, among them all before line %[1]d; the rest of the input was not sent",
			tally.failedLine, explainRefusal(tally.failure), tally.acknowledged, taken)
	case ctx.Err() != nil && p.Prompt == nil:
		fault = errors.New("interrupted")
	case ctx.Err() == nil:
		fault = cmp.Or(fault, lines.Err())
	}
	if fault != nil {
		return production, fmt.Errorf("%w\n%d lines were written; the rest of the input was not sent", fault, taken)
	}
	return production, nil
}

func (p *Producer) prompt() {
	if p.Prompt != nil {
		p.Prompt()
	}
}

// ReadUntil ends with the context, even while input is silent. Nothing can interrupt a read of
// standard input, so the goroutine that makes it lasts until more comes or the process ends.
func ReadUntil(ctx context.Context, input io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, input)
		writer.CloseWithError(err)
	}()
	return reader
}

// tally counts outcomes, and stops the reading at the first failure.
type tally struct {
	stop    func()
	pending sync.WaitGroup

	mu           sync.Mutex
	acknowledged int
	failedLine   int // the lowest
	failure      error
}

func (t *tally) send(ctx context.Context, library *kgo.Client, record *kgo.Record, line int) {
	t.pending.Add(1)
	library.Produce(ctx, record, func(_ *kgo.Record, err error) {
		defer t.pending.Done()
		t.mu.Lock()
		defer t.mu.Unlock()
		if err == nil {
			t.acknowledged++
		} else if t.stop(); t.failure == nil || line < t.failedLine {
			t.failedLine, t.failure = line, err
		}
	})
}

func explainRefusal(err error) error {
	switch {
	case errors.Is(err, kerr.MessageTooLarge):
		return fmt.Errorf("%w; see max.request.size and the topic's max.message.bytes", err)
	case errors.Is(err, kgo.ErrRecordTimeout):
		return fmt.Errorf("not acknowledged within delivery.timeout.ms, so it may or may not be written: %w", err)
	}
	return err
}

// awaitTopic has the brokers create the topic if their settings say so, as any producer does.
func (p *Producer) awaitTopic(ctx context.Context, cluster *client.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, p.TopicWaitMax)
	defer cancel()
	library, err := cluster.NewClient(ctx, kgo.AllowAutoTopicCreation())
	if err != nil {
		return err
	}
	defer library.Close()
	began := time.Now()
	err = client.Poll(ctx, func() (bool, error) {
		request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &p.topic}}, AllowAutoTopicCreation: true}
		response, err := request.RequestWith(ctx, library)
		if err != nil || len(response.Topics) == 0 {
			return false, err
		}
		err = client.Refusal(response.Topics[0].ErrorCode, nil)
		if errors.Is(err, kerr.UnknownTopicOrPartition) && time.Since(began) > topicCreationWaitMax {
			return false, errors.New("it does not exist, and the brokers do not create topics on first use; create it with kafka-topics")
		}
		if kerr.IsRetriable(err) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return fmt.Errorf("nothing was written to topic %s: %w", p.topic, err)
	}
	return nil
}

// partitionerOf knows the classes that come with Kafka.
func partitionerOf(p *properties) kgo.Partitioner {
	class, ignoresKeys := p.text("partitioner.class", ""), p.flag("partitioner.ignore.keys", false)
	switch strings.TrimPrefix(strings.TrimSpace(class), "org.apache.kafka.clients.producer.") {
	case "":
		if ignoresKeys {
			return kgo.RoundRobinPartitioner()
		}
	case "internals.DefaultPartitioner":
	case "RoundRobinPartitioner":
		return kgo.RoundRobinPartitioner()
	case "UniformStickyPartitioner":
		return kgo.StickyPartitioner()
	default:
		p.fault("partitioner.class=%s needs Java; leave it out, or name Kafka's RoundRobinPartitioner, UniformStickyPartitioner or DefaultPartitioner", class)
	}
	return partitioner{}
}

// partitioner places a record with a key where the Java client does, and deals the others out in turn.
type partitioner struct {
	byKey kgo.TopicPartitioner // murmur2
	turn  uint64
}

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	// A random start keeps runs of one line each from all going to the first partition.
	return &partitioner{byKey: kgo.StickyKeyPartitioner(nil).ForTopic(topic), turn: uint64(rand.Uint32())}
}

// RequiresConsistency has the library offer all partitions for a key, and else only those with a leader.
func (*partitioner) RequiresConsistency(record *kgo.Record) bool { return record.Key != nil }

func (p *partitioner) Partition(record *kgo.Record, count int) int {
	if record.Key != nil {
		return p.byKey.Partition(record, count)
	}
	p.turn++
	return int(p.turn % uint64(count))
}
