package cli

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// spellOut rewrites the short cuts that Kafka's tools allow: one dash for two, any unambiguous
// start of a flag's name, and a space before an optional value.
func spellOut(command *cobra.Command, args []string) []string {
	if command.DisableFlagParsing {
		return args
	}
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if !strings.HasPrefix(args[i], "-") || len(name) < 2 {
			continue
		}
		flag := findFlag(command.Flags(), name)
		if flag == nil {
			args[i] = "--" + strings.TrimLeft(args[i], "-")
			continue
		}
		if args[i] = "--" + flag.Name; hasValue {
			args[i] += "=" + value
		} else if flag.NoOptDefVal == "" {
			i++ // its value, whatever that looks like
		} else if flag.Value.Type() == "string" && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			args[i] += "=" + args[i+1] // an optional value, which pflag takes only in this form
			args = slices.Delete(args, i+1, i+2)
		}
	}
	return args
}

func findFlag(flags *pflag.FlagSet, name string) *pflag.Flag {
	if flag := flags.Lookup(name); flag != nil {
		return flag
	}
	var matches []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && strings.HasPrefix(flag.Name, name) {
			matches = append(matches, flag)
		}
	})
	if len(matches) != 1 {
		return nil
	}
	return matches[0]
}

// usage collects everything that is wrong with a command line.
type usage struct {
	flags  *pflag.FlagSet
	faults *multierror.Error
}

// newUsage starts with the faults that any command can have. An empty value is usually an
// unset shell variable, and must not quietly mean "all" or "the default".
func newUsage(command *cobra.Command, mayBeEmpty ...string) *usage {
	u := &usage{flags: command.Flags()}
	u.flags.Visit(func(flag *pflag.Flag) {
		if strings.TrimSpace(flag.Value.String()) == "" && !slices.Contains(mayBeEmpty, flag.Name) {
			u.fault("--%s is empty; give it a value, or leave it out", flag.Name)
		}
		if flag.Value.Type() == "string" && strings.HasPrefix(flag.Value.String(), "--") && u.flags.Lookup(flag.Value.String()[2:]) != nil {
			u.fault("--%s needs a value, but is followed by the flag %s", flag.Name, flag.Value)
		}
	})
	return u
}

func (u *usage) fault(format string, args ...any) {
	u.faults = multierror.Append(u.faults, fmt.Errorf(format, args...))
}

func (u *usage) err() error {
	if u.faults == nil {
		return nil
	}
	return exitError{u.faults, exitUsage}
}

// has reports whether a flag was given, and not as --flag=false.
func (u *usage) has(name string) bool {
	flag := u.flags.Lookup(name)
	return flag != nil && flag.Changed && (flag.Value.Type() != "bool" || flag.Value.String() == "true")
}

// oneOf returns the one of the flags that was given.
func (u *usage) oneOf(names ...string) string {
	given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !u.has(name) })
	if len(given) != 1 {
		u.fault("give exactly one of --%s", strings.Join(names, ", --"))
		return ""
	}
	return given[0]
}

func (u *usage) require(names ...string) {
	for _, name := range names {
		if !u.has(name) {
			u.fault("give --%s", name)
		}
	}
}

// ifGiven returns a flag's value, or nil if the flag was left out.
func ifGiven[T any](u *usage, name string, value T) *T {
	if !u.has(name) {
		return nil
	}
	return &value
}

func (u *usage) exclusive(name string, others ...string) {
	for _, other := range others {
		if u.has(name) && u.has(other) {
			u.fault("--%s cannot be used with --%s", name, other)
		}
	}
}

func (u *usage) needs(name string, required ...string) {
	for _, other := range required {
		if u.has(name) && !u.has(other) {
			u.fault("--%s needs --%s", name, other)
		}
	}
}

// action returns the chosen action. The table gives each action's own flags; a flag that no
// action lists goes with all of them.
func (u *usage) action(flagsOf map[string][]string) string {
	actions := slices.Sorted(maps.Keys(flagsOf))
	chosen := u.oneOf(actions...)
	if chosen == "" {
		return ""
	}
	u.flags.Visit(func(flag *pflag.Flag) {
		owners := slices.DeleteFunc(slices.Clone(actions), func(action string) bool { return !slices.Contains(flagsOf[action], flag.Name) })
		if u.has(flag.Name) && len(owners) > 0 && !slices.Contains(owners, chosen) {
			u.fault("--%s cannot be used with --%s; it goes with --%s", flag.Name, chosen, strings.Join(owners, " or --"))
		}
	})
	return chosen
}

func (u *usage) atLeast(name string, value, least int64) {
	if u.has(name) && value < least {
		u.fault("--%s must be at least %d, not %d", name, least, value)
	}
}

// brokers reads a list of broker ids.
func (u *usage) brokers(name, text, separator string) []int32 {
	var ids []int32
	for _, word := range split(text, separator) {
		id, err := strconv.ParseInt(word, 10, 32)
		if err != nil || id < 0 {
			u.fault("--%s: %q is not a broker id; write ids like 0%s1", name, word, separator)
		}
		ids = append(ids, int32(id))
	}
	if len(ids) == 0 && strings.TrimSpace(text) != "" {
		u.fault("--%s: %q names no broker", name, text)
	}
	return ids
}

// settings reads repeated key=value flags.
func (u *usage) settings(name string, pairs []string) map[string]string {
	settings := map[string]string{}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			u.fault("--%s %q: write it as key=value", name, pair)
		}
		settings[key] = strings.TrimSpace(value)
	}
	return settings
}

// indexes reads a list of partition numbers.
func (u *usage) indexes(name, text string) []int32 {
	var indexes []int32
	for word := range strings.SplitSeq(text, ",") {
		index, err := strconv.ParseUint(strings.TrimSpace(word), 10, 31)
		if err != nil {
			u.fault("--%s: %q is not a partition; write numbers like 0,1", name, word)
		}
		indexes = append(indexes, int32(index))
	}
	return indexes
}

// hide keeps flags out of the help that are only there for Kafka's scripts.
func hide(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Hidden = true
	}
}

// split cuts a list into its trimmed, non-empty items.
func split(text, separator string) []string {
	var items []string
	for item := range strings.SplitSeq(text, separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// timeout is a pflag.Value that takes a duration, or milliseconds as Kafka's tools do.
type timeout time.Duration

func (t *timeout) Type() string { return "duration" }

func (t *timeout) String() string {
	if *t == 0 {
		return ""
	}
	return time.Duration(*t).String()
}

func (t *timeout) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if millis, notNumber := strconv.ParseInt(text, 10, 64); notNumber == nil && millis > 0 {
		duration, err = durationOf(millis, time.Millisecond), nil
	}
	if err != nil || duration <= 0 {
		return errors.New("write a positive time like 30s or 5m, or milliseconds")
	}
	*t = timeout(duration)
	return nil
}

// durationOf takes a count that would overflow for the longest duration.
func durationOf(count int64, unit time.Duration) time.Duration {
	return time.Duration(min(count, math.MaxInt64/int64(unit))) * unit
}
