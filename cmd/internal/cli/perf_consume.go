package cli

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/console"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

type consumerPerf struct {
	consoleFlags
	options                       console.ConsumerOptions
	group, brokerList, dateFormat string
	fetchBytes                    int32
	intervalMillis                int32
}

func consumerPerfCommand(a *app) *cobra.Command {
	c := &consumerPerf{consoleFlags: consoleFlags{target: target{app: a}}}
	command := &cobra.Command{
		Use:     "kafka-consumer-perf-test",
		Short:   "Measure how fast records can be read",
		Example: `  klamm kafka-consumer-perf-test --topic load --messages 100000`,
		RunE:    c.execute,
	}
	flags := command.Flags()
	flags.StringVar(&c.options.Topic, "topic", "", "the topic's `name`")
	flags.Int64Var(&c.options.MessagesMax, "messages", 0, "how `many` records to read")
	flags.StringVar(&c.group, "group", "", "the group's `id` (default: a new one)")
	flags.Bool("from-latest", false, "start at the end if the group has no offsets")
	flags.Int32Var(&c.fetchBytes, "fetch-size", 1<<20, "the most `bytes` of one partition in a fetch")
	flags.StringVar(&c.clientFile, "consumer.config", "", "`file` of the consumer's properties")
	flags.Bool("show-detailed-stats", false, "print a line for each interval, not one for the run")
	flags.Int32Var(&c.intervalMillis, "reporting-interval", 5000, "that interval, in `milliseconds`")
	flags.StringVar(&c.dateFormat, "date-format", "yyyy-MM-dd HH:mm:ss:SSS", "a `pattern` of Java's for the times")
	flags.Bool("hide-header", false, "leave out the line of headings")
	flags.Bool("print-metrics", false, "")
	flags.StringVar(&c.brokerList, "broker-list", "", "")
	for _, ignored := range []string{"threads", "num-fetch-threads", "socket-buffer-size"} {
		flags.Int64(ignored, 0, "")
		hide(flags, ignored)
	}
	c.addFlags(command)
	flags.Lookup("timeout").Usage = "give up when no record has come for so long, in milliseconds (default: 10000)"
	hide(flags, "print-metrics", "broker-list", "output")
	return command
}

func (c *consumerPerf) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	c.checkPerf(u, "messages", c.options.MessagesMax)
	c.useBrokerList(u, c.brokerList)
	u.atLeast("reporting-interval", int64(c.intervalMillis), 1)
	if _, err := console.JavaDate(c.dateFormat, time.Now()); err != nil {
		u.fault("--date-format: %w", err)
	}
	options, _, err := c.load(u, "consumer")
	if err != nil {
		return err
	}
	start := map[bool]string{false: "earliest", true: "latest"}[u.has("from-latest")]
	c.options.ClientProperties = overlay(asPerfClient(options.Properties, "consumer", nil), map[string]string{
		"group.id": cmp.Or(c.group, fmt.Sprint("perf-consumer-", rand.IntN(100_000))), "auto.offset.reset": start, "max.partition.fetch.bytes": fmt.Sprint(c.fetchBytes),
	})
	c.options.IdleMax, c.options.Warn = cmp.Or(time.Duration(c.timeout), 10*time.Second), c.say
	consumer, err := console.NewConsumer(c.options)
	if err != nil {
		return exitError{err, exitUsage}
	}
	return c.stream(command.Context(), options, 0, func(cluster *client.Cluster) error {
		return c.measure(command.Context(), cluster, consumer, u.has("show-detailed-stats"), !u.has("hide-header"))
	})
}

func (c *consumerPerf) measure(ctx context.Context, cluster *client.Cluster, consumer *console.Consumer, detailed, headed bool) error {
	const columns = "data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec, rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec"
	date := func(at time.Time) string {
		text, _ := console.JavaDate(c.dateFormat, at) // It has been checked.
		return text
	}
	if headed {
		sayTo(c.Stdout, "%s, %s", map[bool]string{false: "start.time, end.time", true: "time, threadId"}[detailed], columns)
	}
	read, err := consumer.Measure(ctx, cluster, time.Duration(c.intervalMillis)*time.Millisecond, func(now, before console.Consumption) {
		if detailed {
			sayTo(c.Stdout, "%s, 0, %s", date(now.At), now.Columns(before))
		}
	})
	var lines []string
	if err == console.ErrTooFewRecords { //nolint:errorlint // Joined with another error, it is a failure.
		err, lines = nil, append(lines, fmt.Sprintf("WARNING: Exiting before consuming the expected number of messages: timeout (%d ms) exceeded.", c.options.IdleMax.Milliseconds()))
	}
	if !detailed && (err == nil || read.Records > 0) {
		lines = append(lines, fmt.Sprintf("%s, %s, %s", date(read.Began()), date(read.At), read.Columns(console.Consumption{})))
	}
	return both(err, c.print(render.Lines(lines)))
}
