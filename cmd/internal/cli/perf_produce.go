package cli

import (
	"errors"
	"io"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/console"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
	"klamm/daemon/textfile"
)

type producerPerf struct {
	consoleFlags
	load                                    console.Load
	payloadFile, delimiter, transactionalID string
	transactionMillis                       int64
}

func producerPerfCommand(a *app) *cobra.Command {
	p := &producerPerf{consoleFlags: consoleFlags{target: target{app: a}}}
	command := &cobra.Command{
		Use:   "kafka-producer-perf-test",
		Short: "Measure how fast records can be written",
		Example: `  klamm kafka-producer-perf-test --topic load --num-records 100000 --record-size 1000 \
    --throughput -1 --producer-props bootstrap.servers=localhost:9092 acks=all`,
		Args: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("producer-props") { // which takes several values
				return nil
			}
			return noArguments(command, args)
		},
		RunE: p.execute,
	}
	flags := command.Flags()
	flags.StringVar(&p.load.Topic, "topic", "", "the topic's `name`")
	flags.Int64Var(&p.load.Records, "num-records", 0, "how `many` records to write")
	flags.Float64Var(&p.load.RecordsPerSecond, "throughput", -1, "at most so `many` records a second, or -1 for no limit")
	flags.IntVar(&p.load.RecordBytes, "record-size", -1, "write so many random `bytes` in each")
	flags.StringVar(&p.payloadFile, "payload-file", "", "or pick each from this text `file`")
	flags.StringVar(&p.delimiter, "payload-delimiter", `\r?\n`, "the `pattern` between that file's payloads")
	flags.Bool("payload-monotonic", false, "or write each record's number")
	flags.StringArrayVar(&p.clientPairs, "producer-props", nil, "properties of the producer, as `key=value ...`")
	flags.StringVar(&p.clientFile, "producer.config", "", "`file` of the producer's properties")
	flags.Int64Var(&p.transactionMillis, "transaction-duration-ms", 0, "write in transactions of so many `milliseconds`")
	flags.StringVar(&p.transactionalID, "transactional-id", "performance-producer-default-transactional-id", "their transactional `id`")
	flags.Bool("print-metrics", false, "")
	p.addFlags(command)
	hide(flags, "print-metrics", "output", "timeout")
	return command
}

func (p *producerPerf) execute(command *cobra.Command, args []string) error {
	u := newUsage(command)
	p.checkPerf(u, "num-records", p.load.Records)
	u.oneOf("record-size", "payload-file", "payload-monotonic")
	u.atLeast("record-size", int64(p.load.RecordBytes), 0)
	u.atLeast("transaction-duration-ms", p.transactionMillis, 0)
	if !(p.load.RecordsPerSecond > 0 || p.load.RecordsPerSecond < 0) {
		u.fault("--throughput must be above 0, or -1 for no limit")
	}
	delimiter, err := regexp.Compile(p.delimiter)
	if err != nil {
		u.fault("--payload-delimiter: %w", err)
	}
	p.clientPairs = append(p.clientPairs, args...)
	options, _, err := p.consoleFlags.load(u, "producer")
	if err == nil && p.payloadFile != "" {
		p.load.Payloads, err = readFile(p.app, p.payloadFile, func(r io.Reader) ([][]byte, error) { return readPayloads(r, delimiter) })
	}
	if err != nil {
		return err
	}
	p.load.Properties = asPerfClient(options.Properties, "producer", map[string]string{"linger.ms": "0"})
	if p.load.TransactionTime = time.Duration(min(p.transactionMillis, 1<<31)) * time.Millisecond; p.transactionMillis > 0 {
		p.load.Properties["transactional.id"] = p.transactionalID
	}
	run, err := console.NewLoadRun(p.load)
	if err != nil {
		return exitError{err, exitUsage}
	}
	return p.stream(command.Context(), options, 0, func(cluster *client.Cluster) error {
		total, err := run.Run(command.Context(), cluster, func(recent console.Throughput) { sayTo(p.Stdout, "%s", recent.ProgressLine()) })
		if total.Records == 0 && err != nil {
			return err
		}
		return both(err, p.print(render.Lines([]string{total.TotalLine()})))
	})
}

func readPayloads(r io.Reader, delimiter *regexp.Regexp) (payloads [][]byte, _ error) {
	text, err := textfile.Read(r)
	for _, payload := range delimiter.Split(string(text), -1) {
		if payload != "" {
			payloads = append(payloads, []byte(payload))
		}
	}
	if err == nil && len(payloads) == 0 {
		err = errors.New("it holds no payload")
	}
	return payloads, err
}
