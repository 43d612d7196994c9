package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"klamm/cmd/internal/console"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

type produce struct {
	consoleFlags
	topic, brokerList string
	sync, dryRun      bool
}

// producerFlagProperties are the flags that stand for a property of the producer.
var producerFlagProperties = map[string]string{
	"compression-codec": "compression.type", "request-required-acks": "acks", "timeout": "linger.ms",
	"message-send-max-retries": "retries", "request-timeout-ms": "request.timeout.ms", "max-block-ms": "max.block.ms",
	"batch-size": "batch.size", "max-partition-memory-bytes": "batch.size",
}

func produceCommand(a *app) *cobra.Command {
	p := &produce{consoleFlags: consoleFlags{target: target{app: a}}}
	command := &cobra.Command{
		Use:     "kafka-console-producer",
		Aliases: []string{"produce"},
		Short:   "Write each line of standard input to a topic",
		Example: `  echo hello | klamm produce --topic orders
  klamm produce --topic orders --property parse.key=true --property key.separator=: < orders.txt`,
		RunE: p.execute,
	}
	flags := command.Flags()
	flags.StringVar(&p.topic, "topic", "", "the topic's `name`")
	p.addPropertyFlags(flags, "producer", "reader")
	flags.String("compression-codec", "", "compress with this `codec`: gzip, snappy, lz4, zstd or none")
	flags.Lookup("compression-codec").NoOptDefVal = "gzip"
	flags.String("request-required-acks", "", "wait for this `many` replicas: 0, 1 or all (default: all)")
	flags.BoolVar(&p.sync, "sync", false, "wait for each record before sending the next")
	flags.BoolVar(&p.dryRun, "dry-run", false, "check the input, but write nothing")
	p.addFlags(command)
	linger := flags.Lookup("timeout") // which means something else to this tool of Kafka's
	linger.Value, linger.Usage = new(verbatim), "how many `milliseconds` a record may wait for others to share its batch (default: 5)"

	flags.StringVar(&p.brokerList, "broker-list", "", "")
	flags.String("line-reader", "", "")
	hide(flags, "broker-list", "line-reader")
	// Those of these that stand for no property tune buffers that are not here.
	for _, name := range []string{
		"message-send-max-retries", "request-timeout-ms", "max-block-ms", "batch-size", "retry-backoff-ms",
		"metadata-expiry-ms", "max-memory-bytes", "max-partition-memory-bytes", "socket-buffer-size",
	} {
		flags.Int64(name, 0, "")
		hide(flags, name)
	}
	return command
}

func (p *produce) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	p.check(u)
	p.useBrokerList(u, p.brokerList)
	u.require("topic")
	if reader := u.flags.Lookup("line-reader").Value.String(); reader != "" && !strings.HasSuffix(reader, "LineMessageReader") {
		u.fault("--line-reader %s needs Java; only LineMessageReader is built in", reader)
	}
	u.flags.Visit(func(flag *pflag.Flag) {
		if property, stands := producerFlagProperties[flag.Name]; stands && (flag.Name != "batch-size" || !u.has("max-partition-memory-bytes")) {
			p.clientPairs = append(p.clientPairs, property+"="+flag.Value.String())
		}
	})
	options, format, err := p.load(u, "producer")
	if err != nil {
		return err
	}
	producer, err := console.NewProducer(p.topic, options.Properties, format, p.say)
	if err != nil {
		return exitError{err, exitUsage}
	}
	if producer.Sync = p.sync; p.isInteractive() {
		producer.Prompt = func() { fmt.Fprint(p.Stderr, ">") }
	}
	if err := p.checkFile(producer); err != nil {
		return err
	}
	var patience time.Duration
	if _, given := options.Properties["max.block.ms"]; given {
		patience = producer.TopicWaitMax
	}
	return p.stream(command.Context(), options, patience, func(cluster *client.Cluster) error {
		var production console.Production
		if p.dryRun {
			if production, err = producer.Check(p.Stdin); err != nil {
				return err
			}
		} else if production, err = producer.Run(command.Context(), cluster, p.Stdin); production.Topic == "" {
			return err
		}
		return both(err, p.print(render.Production(production)))
	})
}

func (p *produce) isInteractive() bool {
	file, isFile := p.Stdin.(*os.File)
	return isFile && isTerminal(file)
}

// checkFile reads the input through once if it is a file, so that one with a bad line is not half written.
func (p *produce) checkFile(producer *console.Producer) error {
	file, isFile := p.Stdin.(*os.File)
	if !isFile || p.dryRun {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	position, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	if _, err = producer.Check(io.NewSectionReader(file, position, info.Size()-position)); err != nil {
		return both(err, errors.New("nothing was written"))
	}
	return nil
}

// verbatim is a pflag.Value that leaves the checking to whoever reads it.
type verbatim string

func (v *verbatim) Type() string   { return "string" }
func (v *verbatim) String() string { return string(*v) }

func (v *verbatim) Set(text string) error {
	*v = verbatim(text)
	return nil
}
