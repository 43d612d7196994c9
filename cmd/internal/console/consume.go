package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/daemon/client"
)

const (
	// topicDiscoveryInterval is how soon a new topic or partition is read.
	topicDiscoveryInterval = 2 * time.Second
	// leaveWaitMax bounds the last commit, the look at whether a silent cluster is still there, and leaving the group.
	leaveWaitMax = 8 * time.Second
	// memberIDWaitMax lets the answer to a first JoinGroup arrive, lest the group wait for a member that has gone.
	memberIDWaitMax = 250 * time.Millisecond
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// ConsumerOptions say what to read, and when to stop.
type ConsumerOptions struct {
	Topic     string // a legal name means that topic; anything else is a pattern
	Partition *int32 // read this one alone
	Offset    *int64 // in Partition; else auto.offset.reset decides

	Formatter                             string // a class of Kafka's
	ClientProperties, FormatterProperties map[string]string

	MessagesMax   int64         // negative for no limit
	IdleMax       time.Duration // negative for no limit
	SkipMalformed bool
	Warn          Warn
}

// Consumer prints records. In a group, it commits only what has reached the output.
type Consumer struct {
	ConsumerOptions
	format  recordFormat
	line    func(record *kgo.Record, safe func(string) string) (string, error)
	options []kgo.Opt
	start   kgo.Offset
	group   groupSettings
}

// NewConsumer lists every fault in the options.
func NewConsumer(options ConsumerOptions) (*Consumer, error) {
	settings, formatter := newProperties(options.ClientProperties), newProperties(options.FormatterProperties)
	c := &Consumer{ConsumerOptions: options, format: recordFormatOf(formatter)}
	formatter.warnOfUnread(options.Warn)
	switch className(options.Formatter) {
	case "", "DefaultMessageFormatter":
		c.line = c.format.line
	case "NoOpMessageFormatter":
		c.line = func(*kgo.Record, func(string) string) (string, error) { return "", nil }
	case "OffsetsMessageFormatter":
		c.line = commitLine
	default:
		formatter.fault("the formatter %s needs Java; DefaultMessageFormatter, NoOpMessageFormatter and OffsetsMessageFormatter are built in", options.Formatter)
	}
	if c.MessagesMax < 0 {
		c.MessagesMax = math.MaxInt64
	}
	c.readSettings(settings)
	if !topicName.MatchString(c.Topic) {
		if _, err := regexp.Compile(c.pattern()); err != nil {
			settings.fault("%q is neither a topic name nor a pattern (such as 'orders.*'): %w", c.Topic, err)
		} else if c.Partition != nil {
			settings.fault("--partition needs a topic's name, not the pattern %q", c.Topic)
		}
	}
	if c.Partition != nil && c.group.id != "" {
		settings.fault("a group shares out partitions itself; give either the group or --partition")
	}
	return c, multierror.Append(settings.faults, formatter.faults).ErrorOrNil()
}

func (c *Consumer) pattern() string {
	return "^(?:" + strings.NewReplacer(",", "|", " ", "").Replace(strings.Trim(c.Topic, `"'`)) + ")$"
}

func (c *Consumer) readSettings(p *properties) {
	p.refuse("interceptor.classes")
	reset := p.choice("auto.offset.reset", "latest", "earliest", "none")
	c.start = map[string]kgo.Offset{"latest": kgo.NewOffset().AtEnd(), "earliest": kgo.NewOffset().AtStart(), "none": kgo.NewOffset().AtCommitted()}[reset]
	committedOnly := p.choice("isolation.level", "read_uncommitted", "read_committed") == "read_committed"
	c.options = []kgo.Opt{
		kgo.MetadataMaxAge(topicDiscoveryInterval),
		kgo.KeepControlRecords(), // so that commits pass the marker that ends a transaction
		kgo.FetchMaxWait(max(p.millis("fetch.max.wait.ms", 500*time.Millisecond), 10*time.Millisecond)),
		kgo.FetchMinBytes(p.number("fetch.min.bytes", 1)),
		kgo.FetchMaxPartitionBytes(p.number("max.partition.fetch.bytes", 1<<20)),
		kgo.BrokerMaxReadBytes(batchBytesMax),
		kgo.Rack(p.text("client.rack", "")),
	}
	if committedOnly {
		c.options = append(c.options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if c.group = groupSettingsOf(p, committedOnly); reset == "none" && c.group.id == "" {
		if c.start = kgo.NoResetOffset(); c.Offset == nil {
			p.fault("auto.offset.reset=none needs an --offset, or a group whose offsets to start from")
		}
	}
}

// Run prints records until a limit is reached or the context ends, and returns how many.
func (c *Consumer) Run(ctx context.Context, cluster *client.Cluster, output Output) (int64, error) {
	lifetime, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	library, err := c.open(ctx, cluster, kgo.WithContext(lifetime))
	if err != nil {
		return 0, err
	}
	printer := c.newPrinter(output)
	err = c.copy(ctx, library, printer)
	if finishErr := printer.finish(); err == nil {
		err = finishErr
	}
	if errors.Is(err, syscall.EPIPE) { // as under head: the reader has all it wants
		err = nil
	}
	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveWaitMax)
	defer cancel()
	defer leave(farewell, library, abort)
	if errors.Is(err, errIdle) {
		err = c.explainSilence(farewell, cluster, library)
	}
	if c.group.commits {
		if commitErr := library.CommitMarkedOffsets(farewell); commitErr != nil {
			err = multierror.Append(err, fmt.Errorf("group %s may be given some printed records again, because the last commit failed: %w", c.group.id, commitErr))
		}
	}
	return printer.count, err
}

// leave closes the client. The library would wait out a JoinGroup, which retries for a minute if there is no
// coordinator, so its requests are aborted when the context ends, or soon if there is no membership to give up.
func leave(ctx context.Context, library *kgo.Client, abort func()) {
	defer context.AfterFunc(ctx, abort)()
	defer time.AfterFunc(memberIDWaitMax, func() {
		if member, _ := library.GroupMetadata(); member == "" {
			abort()
		}
	}).Stop()
	library.CloseAllowingRebalance()
}

func (c *Consumer) open(ctx context.Context, cluster *client.Cluster, more ...kgo.Opt) (*kgo.Client, error) {
	source, start := []kgo.Opt{kgo.ConsumeTopics(c.pattern()), kgo.ConsumeRegex()}, c.start
	if topicName.MatchString(c.Topic) {
		layout, err := cluster.Layout(ctx, []string{c.Topic})
		if err != nil {
			return nil, err
		}
		source = []kgo.Opt{kgo.ConsumeTopics(c.Topic)}
		if c.Partition != nil {
			if _, err := layout.Placement(client.Partition{Topic: c.Topic, Index: *c.Partition}); err != nil {
				return nil, err
			}
			from := start
			if c.Offset != nil {
				from = kgo.NewOffset().At(*c.Offset)
			}
			source = []kgo.Opt{kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.Topic: {*c.Partition: from}})}
		} else if len(layout.Topics) == 0 {
			c.Warn("Warning: topic %s does not exist; waiting for it.", c.Topic)
			start = kgo.NewOffset().AtStart() // all that it will hold is new
		}
	}
	var library *kgo.Client
	ready := make(chan struct{}) // the library calls back from goroutines that it starts at once
	defer close(ready)
	source = append(source, c.group.options(c.Warn, func() *kgo.Client { <-ready; return library })...)
	library, err := cluster.NewClient(ctx, append(slices.Concat(source, c.options, more), kgo.ConsumeStartOffset(start), kgo.ConsumeResetOffset(start))...)
	return library, err
}

var errIdle = errors.New("no record came in time")

func (c *Consumer) copy(ctx context.Context, library *kgo.Client, printer *printer) error {
	for lastRecord := time.Now(); printer.count < c.MessagesMax && ctx.Err() == nil; {
		fetches := c.poll(ctx, library, lastRecord)
		var printed []*kgo.Record
		var fault error
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				if printer.count == c.MessagesMax {
					break
				}
				if fault = c.print(printer, record); fault != nil {
					break
				}
			}
			printed = append(printed, record)
		}
		if err := printer.flush(); err != nil {
			return fmt.Errorf("cannot write the records: %w", err)
		}
		if len(printed) > 0 {
			lastRecord = time.Now()
		}
		if c.group.commits {
			library.MarkCommitRecords(printed...)
		}
		library.AllowRebalance()
		if err := cmp.Or(fault, c.fetchFault(fetches)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Consumer) poll(ctx context.Context, library *kgo.Client, lastRecord time.Time) kgo.Fetches {
	if c.IdleMax >= 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, lastRecord.Add(c.IdleMax))
		defer cancel()
	}
	return library.PollFetches(ctx)
}

func (c *Consumer) print(printer *printer, record *kgo.Record) error {
	err := printer.print(record)
	switch {
	case err == nil:
		return nil
	case c.SkipMalformed:
		c.Warn("Warning: skipping offset %d of %s-%d: %v", record.Offset, record.Topic, record.Partition, err)
		return nil
	}
	return fmt.Errorf("offset %d of %s-%d: %w; --skip-message-on-error goes on past such records", record.Offset, record.Topic, record.Partition, err)
}

// fetchFault returns what ends the reading, and warns of what the library gets over.
func (c *Consumer) fetchFault(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		_, truncated := errors.AsType[*kgo.ErrDataLoss](failure.Err)
		_, lostGroup := errors.AsType[*kgo.ErrGroupSession](failure.Err)
		err := failure.Err
		if failure.Topic != "" {
			err = fmt.Errorf("%s-%d: %w", failure.Topic, failure.Partition, err)
		}
		switch {
		case lostGroup && canRejoin(err), truncated, kerr.IsRetriable(err):
			c.Warn("Warning: %v", err)
		case errors.Is(err, context.DeadlineExceeded):
			return errIdle
		case !errors.Is(err, context.Canceled):
			return err
		}
	}
	return nil
}

// explainSilence tells a topic with nothing new from one that could not be read.
func (c *Consumer) explainSilence(ctx context.Context, cluster *client.Cluster, library *kgo.Client) error {
	var topics []string
	if topicName.MatchString(c.Topic) {
		topics = []string{c.Topic}
	}
	layout, err := cluster.Layout(ctx, topics)
	if err != nil {
		return err
	}
	if len(layout.Brokers) == 0 {
		return fmt.Errorf("%w: no broker is running", client.ErrUnreachable)
	}
	var faults *multierror.Error
	picked := regexp.MustCompile(c.pattern())
	for _, topic := range layout.Topics {
		for _, placement := range topic.Partitions {
			if placement.Leader < 0 && picked.MatchString(topic.Name) && (c.Partition == nil || *c.Partition == placement.Index) {
				faults = multierror.Append(faults, fmt.Errorf("%s-%d has no leader, so it may hold records that were not read", topic.Name, placement.Index))
			}
		}
	}
	if _, generation := library.GroupMetadata(); c.group.id != "" && generation < 0 && len(layout.Topics) > 0 {
		if err := c.group.checkCoordinator(ctx, cluster, layout.BrokerIDs()); err != nil {
			faults = multierror.Append(faults, err)
		} else {
			c.Warn("Warning: the time ran out before group %s took this consumer in.", c.group.id)
		}
	}
	return faults.ErrorOrNil()
}
