package cli

import (
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/console"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

type consume struct {
	consoleFlags
	console.ConsumerOptions
	partition  int32
	offset     string
	idleMillis int32
}

func consumeCommand(a *app) *cobra.Command {
	c := &consume{consoleFlags: consoleFlags{target: target{app: a}}}
	command := &cobra.Command{
		Use:     "kafka-console-consumer",
		Aliases: []string{"consume"},
		Short:   "Print a topic's records",
		Example: `  klamm consume --topic orders --from-beginning --property print.key=true
  klamm consume --topic orders --partition 0 --offset 100 --max-messages 10 --output json
  klamm consume --include 'orders.*' --group audit --timeout-ms 10000`,
		RunE: c.execute,
	}
	flags := command.Flags()
	flags.StringVar(&c.Topic, "topic", "", "the topic's `name`")
	flags.StringVar(&c.Topic, "include", "", "read the topics that match this regular `expression`")
	flags.Int32Var(&c.partition, "partition", 0, "read only the partition with this `number`")
	flags.StringVar(&c.offset, "offset", "", "start the partition at this `offset`, or at earliest or latest (default: latest)")
	flags.Bool("from-beginning", false, "start at the earliest record, unless the group has an offset")
	flags.String("group", "", "join the group with this `name`, and commit what is printed")
	flags.String("isolation-level", "", "the `level` read_committed leaves out aborted and open transactions (default: read_uncommitted)")
	flags.Int64Var(&c.MessagesMax, "max-messages", -1, "stop after this `number` of records")
	flags.Int32Var(&c.idleMillis, "timeout-ms", -1, "stop once no record has come for this many `milliseconds`")
	flags.Lookup("max-messages").DefValue, flags.Lookup("timeout-ms").DefValue = "0", "0" // keeps -1 out of the help
	c.addPropertyFlags(flags, "consumer", "formatter")
	flags.StringVar(&c.Formatter, "formatter", "", "the `class` of one of Kafka's formatters: Default-, NoOp- or OffsetsMessageFormatter")
	flags.String("key-deserializer", "", "the `class` of one of Kafka's deserializers, such as LongDeserializer")
	flags.String("value-deserializer", "", "the same `class` of thing, for values")
	flags.BoolVar(&c.SkipMalformed, "skip-message-on-error", false, "go on past a record that cannot be shown")
	c.addFlags(command)
	flags.Lookup("timeout").Usage = "how long to wait for the cluster at first, as 5s or in milliseconds"
	flags.StringVar(&c.Topic, "whitelist", "", "")
	hide(flags, "whitelist")
	return command
}

func (c *consume) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	c.check(u)
	u.oneOf("topic", "include", "whitelist")
	u.needs("offset", "partition")
	u.exclusive("offset", "from-beginning")
	u.atLeast("partition", int64(c.partition), 0)
	implied := c.parseStart(u)
	for _, part := range []string{"key", "value"} {
		if class := u.flags.Lookup(part + "-deserializer"); class.Changed {
			c.formatPairs = append(c.formatPairs, part+".deserializer="+class.Value.String())
		}
	}
	options, format, err := c.load(u, "consumer")
	if err != nil {
		return err
	}
	for _, property := range []string{"group.id", "auto.offset.reset"} {
		if given, wanted := options.Properties[property], implied[property]; given != "" && wanted != "" && given != wanted && !u.has("offset") {
			u.fault("the flags mean %s=%s, but the properties say %s; leave one out", property, wanted, given)
		}
	}
	c.ClientProperties, c.FormatterProperties = overlay(options.Properties, implied), format
	c.IdleMax, c.Warn = time.Duration(c.idleMillis)*time.Millisecond, c.say
	consumer, err := console.NewConsumer(c.ConsumerOptions)
	if err = both(u.err(), err); err != nil {
		return exitError{err, exitUsage}
	}
	output := console.Output{Writer: c.Stdout, JSON: c.format == render.JSON}
	if isTerminal(c.Stdout) {
		output.Escape = render.Escape
	}
	// A closed pipe must not kill the process before it has left its group.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)
	return c.stream(command.Context(), options, c.patience(), func(cluster *client.Cluster) error {
		count, err := consumer.Run(command.Context(), cluster, output)
		c.say("Processed a total of %d messages", count)
		return err
	})
}

// patience is how long the cluster may take to answer at first. No record can come before that, so --timeout-ms
// bounds it too, but leaves a sound cluster the time for a handshake and a login.
func (c *consume) patience() time.Duration {
	if c.timeout == 0 && c.IdleMax >= 0 {
		return max(c.IdleMax, 2*time.Second)
	}
	return time.Duration(c.timeout)
}

// parseStart returns the properties that the flags stand for.
func (c *consume) parseStart(u *usage) map[string]string {
	implied := map[string]string{}
	for flag, property := range map[string]string{"group": "group.id", "isolation-level": "isolation.level"} {
		if u.has(flag) {
			implied[property] = u.flags.Lookup(flag).Value.String()
		}
	}
	if u.has("partition") {
		c.Partition = &c.partition
	}
	switch offset, err := strconv.ParseInt(c.offset, 10, 64); {
	case u.has("from-beginning"):
		implied["auto.offset.reset"] = "earliest"
	case strings.EqualFold(c.offset, "earliest"), strings.EqualFold(c.offset, "latest"):
		implied["auto.offset.reset"] = c.offset
	case err == nil && offset >= 0:
		c.Offset = &offset
	case u.has("offset"):
		u.fault("--offset must be earliest, latest or a number from 0 up, not %q", c.offset)
	}
	return implied
}
