package cli

import (
	"context"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

var resetModes = []string{"to-earliest", "to-latest", "to-current", "to-offset", "to-datetime", "by-duration", "shift-by", "from-file"}

// resetFlags are those that only --reset-offsets takes.
type resetFlags struct {
	allTopics, execute, export bool
	offset, shift              int64
	datetime, duration, file   string
}

func (r *resetFlags) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&r.allTopics, "all-topics", false, "reset every partition that the group has an offset for")
	flags.Bool("to-earliest", false, "reset to the start of the log")
	flags.Bool("to-latest", false, "reset to the end of the log")
	flags.Bool("to-current", false, "keep the current offsets, or take the end where there is none")
	flags.Int64Var(&r.offset, "to-offset", 0, "reset to this `offset`")
	flags.StringVar(&r.datetime, "to-datetime", "", "reset to this `time`, as 2026-01-31T12:00:00.000; UTC unless a zone follows")
	flags.StringVar(&r.duration, "by-duration", "", "reset to this `long` ago, as P1DT2H30M or 90m")
	flags.Int64Var(&r.shift, "shift-by", 0, "move by this `number` of offsets, back if negative")
	flags.StringVar(&r.file, "from-file", "", "reset to the offsets in a `file` that --export wrote")
	flags.BoolVar(&r.execute, "execute", false, "make the reset; without this it is only shown")
	flags.BoolVar(&r.export, "export", false, "print the reset as CSV")
}

func (r *resetFlags) options(u *usage, topics []admin.TopicPartitions) admin.ResetOptions {
	options := admin.ResetOptions{Topics: topics, AllTopics: r.allTopics, DryRun: !r.execute}
	u.exclusive("execute", "dry-run")
	mode := u.oneOf(resetModes...)
	if mode != "from-file" {
		u.oneOf("topic", "all-topics")
	}
	at := func(moment time.Time, err error) *admin.Moment {
		if err != nil {
			u.fault("--%s %q: %v", mode, u.flags.Lookup(mode).Value, err)
		}
		return new(admin.Moment(max(moment.UnixMilli(), 0)))
	}
	switch mode {
	case "to-earliest":
		options.At = new(admin.Earliest)
	case "to-latest":
		options.At = new(admin.Latest)
	case "to-offset":
		options.Offset = &r.offset
	case "shift-by":
		options.Shift = &r.shift
	case "to-datetime":
		options.At = at(parseDatetime(r.datetime))
	case "by-duration":
		ago, err := parsePeriod(r.duration)
		options.At = at(time.Now().Add(-ago), err)
	case "from-file":
		options.Topics, options.AllTopics = nil, false // as in Kafka, the file alone says which
	}
	return options
}

func (g *groups) resetOffsets(ctx context.Context, u *usage, topics []admin.TopicPartitions) error {
	options := g.reset.options(u, topics)
	err := u.err()
	if err == nil && g.reset.file != "" {
		options.Plan, err = readFile(g.app, g.reset.file, admin.ReadResetPlan)
	}
	if err != nil {
		return err
	}
	if g.selection.All && slices.ContainsFunc(options.Plan, func(entry admin.NewOffset) bool { return entry.Group == "" }) {
		return errors.New(g.reset.file + " names no groups, so it would give every group the same offsets; choose with --group")
	}
	return g.run(ctx, func(ctx context.Context, cluster *client.Cluster) error {
		reset, err := admin.ResetOffsets(ctx, cluster, g.selection, options)
		if reset.Offsets == nil {
			return err
		}
		if options.DryRun && !g.dryRun {
			g.say("WARN: Nothing is reset without --execute.")
		}
		for _, entry := range reset.Offsets {
			if entry.Requested != nil {
				g.say("Warning: offset %d is outside the log of %s; group %s gets %d.", *entry.Requested, entry.Partition, entry.Group, entry.Offset)
			}
		}
		if g.reset.export {
			return both(err, g.print(render.ResetPlan(reset, len(g.selection.Names) != 1)))
		}
		return both(err, g.printChange(render.OffsetReset(reset), nil))
	})
}

func parseDatetime(text string) (time.Time, error) {
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
		if moment, err := time.Parse("2006-01-02T15:04:05"+zone, text); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, errors.New("write a time like 2026-01-31T12:00:00.000, or with a zone, 2026-01-31T12:00:00.000+01:00")
}

var isoPeriod = regexp.MustCompile(`(?i)^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$`)

// parsePeriod reads ISO 8601, as Kafka does, or the form that --timeout takes.
func parsePeriod(text string) (time.Duration, error) {
	if period, err := time.ParseDuration(text); err == nil && period >= 0 {
		return period, nil
	}
	var nanos float64
	var given bool
	if parts := isoPeriod.FindStringSubmatch(text); parts != nil {
		for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
			if count, err := strconv.ParseFloat(parts[i+1], 64); err == nil {
				nanos, given = nanos+count*float64(unit), true
			}
		}
	}
	if !given {
		return 0, errors.New("write days, hours, minutes and seconds, like P1DT2H30M or PT90S")
	}
	return time.Duration(min(nanos, math.MaxInt64/2)), nil
}
