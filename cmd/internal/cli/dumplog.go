package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/logdir"
	"klamm/inspect"
)

// dumpRun is one run of kafka-dump-log.
type dumpRun struct {
	*app
	options                inspect.DumpOptions
	verifyOnly, sanityOnly bool
	output                 *render.Dump
}

func dumpLogCommand(a *app) *cobra.Command {
	run := &dumpRun{app: a}
	var files, keyClass, valueClass string
	var skipRecordMetadata bool
	command := &cobra.Command{
		Use:     "kafka-dump-log",
		Aliases: []string{"dump-log"},
		Short:   "Print the contents of segments, indexes and producer snapshots",
		Example: `  klamm dump-log --files orders-0/00000000000000000000.log --print-data-log
  klamm dump-log --files __consumer_offsets-7/00000000000000000000.log --offsets-decoder --output json`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			paths := split(files, ",")
			if len(paths) == 0 {
				u.fault("--files is required: the segments, indexes or snapshots, as a,b")
			}
			u.atLeast("max-bytes", run.options.MaxBytes, 1)
			run.chooseDecoders(u, keyClass, valueClass)
			if err := u.err(); err != nil {
				return err
			}
			run.output = render.NewDump(a.Stdout, a.format, isTerminal(a.Stdout))
			run.output.SkipRecordMetadata = skipRecordMetadata
			return both(run.dumpAll(command.Context(), paths), run.output.Close())
		},
	}
	flags := command.Flags()
	flags.StringVar(&files, "files", "", "the `files`, as a,b")
	flags.BoolVar(&run.options.Records, "deep-iteration", false, "show each record, not only each batch")
	flags.Bool("print-data-log", false, "show keys and values too, as any decoder does")
	flags.BoolVar(&skipRecordMetadata, "skip-record-metadata", false, "show only the keys and values of records")
	flags.Bool("offsets-decoder", false, "decode the records of __consumer_offsets")
	flags.Bool("transaction-log-decoder", false, "decode the records of __transaction_state")
	flags.StringVar(&keyClass, "key-decoder-class", "StringDecoder", "the `class` for keys: StringDecoder, IntegerDecoder or LongDecoder")
	flags.StringVar(&valueClass, "value-decoder-class", "StringDecoder", "the same `class` for values")
	flags.Int64Var(&run.options.MaxBytes, "max-bytes", 0, "show only the batches within the first `N` bytes of a segment")
	flags.BoolVar(&run.verifyOnly, "verify-index-only", false, "check indexes against their segments, without showing them")
	flags.BoolVar(&run.sanityOnly, "index-sanity-check", false, "the same, and say which pass")
	flags.Int("max-message-size", 0, "accepted for Kafka's scripts; no `size` is too large")
	for _, name := range foreignDecoders {
		flags.Bool(name, false, "")
		hide(flags, name)
	}
	a.addOutputFlag(command)
	return command
}

var foreignDecoders = []string{"cluster-metadata-decoder", "remote-log-metadata-decoder"}

func (r *dumpRun) chooseDecoders(u *usage, keyClass, valueClass string) {
	for _, name := range foreignDecoders {
		if u.has(name) {
			u.fault("--%s is for logs that Klamm does not keep; use Kafka's kafka-dump-log", name)
		}
	}
	u.exclusive("offsets-decoder", "transaction-log-decoder")
	byClass := func(flag, class string) inspect.Decoder {
		decoder, known := map[string]inspect.Decoder{
			"StringDecoder": inspect.StringDecoder, "IntegerDecoder": inspect.IntegerDecoder, "LongDecoder": inspect.LongDecoder,
		}[class[strings.LastIndexByte(class, '.')+1:]]
		if !known {
			u.fault("--%s %s: Klamm loads no Java classes; use StringDecoder, IntegerDecoder or LongDecoder, or --output json for the raw bytes", flag, class)
		}
		return decoder
	}
	options := &r.options
	switch {
	case u.has("offsets-decoder"):
		options.KeyDecoder, options.ValueDecoder = inspect.OffsetsDecoder, inspect.OffsetsDecoder
	case u.has("transaction-log-decoder"):
		options.KeyDecoder, options.ValueDecoder = inspect.TransactionDecoder, inspect.TransactionDecoder
	case u.has("print-data-log") || u.has("key-decoder-class") || u.has("value-decoder-class"):
		options.KeyDecoder, options.ValueDecoder = byClass("key-decoder-class", keyClass), byClass("value-decoder-class", valueClass)
	}
	options.Records = options.Records || options.KeyDecoder != ""
}

// dumpAll goes on after a file that cannot be read.
func (r *dumpRun) dumpAll(ctx context.Context, paths []string) (faults error) {
	for _, path := range paths {
		r.output.BeginFile(path)
		err := r.dump(ctx, path)
		if errors.Is(err, errors.ErrUnsupported) {
			r.say("Ignoring unknown file %s", path)
			err = nil
		}
		if failure := r.output.EndFile(); failure != nil || ctx.Err() != nil {
			return both(failure, interruption(err))
		}
		faults = both(faults, err)
	}
	return faults
}

func (r *dumpRun) dump(ctx context.Context, path string) error {
	suffix := filepath.Ext(path)
	isIndex := suffix == ".index" || suffix == ".timeindex"
	entries, previous, gaps := 0, int64(-1), false
	err := inspect.Dump(ctx, path, r.options, func(entry logdir.Entry) error {
		if record := entry.Record; record != nil {
			if previous >= 0 && record.Offset != previous+1 {
				if !gaps {
					r.say("Non-consecutive offsets in %s", path)
				}
				gaps = true
				r.say("  %d is followed by %d", previous, record.Offset)
			}
			previous = record.Offset
		}
		if entries++; !isIndex || !r.verifyOnly && !r.sanityOnly {
			r.output.Entry(entry)
		}
		return nil
	})
	switch {
	case err != nil || !isIndex:
		return err
	case entries == 0 && suffix == ".index":
		r.output.Say("is empty.")
		return nil
	}
	return r.checkIndex(ctx, path)
}

// checkIndex warns of a mismatch with the segment. That is an error only if checking is what was asked for.
func (r *dumpRun) checkIndex(ctx context.Context, path string) (faults error) {
	report, err := inspect.Verify(ctx, strings.TrimSuffix(path, filepath.Ext(path))+".log", nil)
	if err != nil {
		faults = fmt.Errorf("cannot check %s against its segment: %w", path, err)
	}
	for _, finding := range report.Findings {
		if filepath.Base(finding.File) == filepath.Base(path) || filepath.Ext(finding.File) == ".log" {
			faults = both(faults, exitError{errors.New(render.FindingLine(finding)), exitNotYet})
		}
	}
	switch {
	case faults == nil && r.sanityOnly:
		r.output.Say("passed sanity check.")
	case faults != nil && !r.sanityOnly && !r.verifyOnly && ctx.Err() == nil:
		for _, fault := range faultsOf(faults) {
			r.say("Warning: %v", fault)
		}
		return nil
	}
	return faults
}
