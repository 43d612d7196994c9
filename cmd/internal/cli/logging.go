package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

// logging is the flags of the commands that run brokers.
type logging struct {
	level  logLevel
	format logFormat
}

func (l *logging) addFlags(command *cobra.Command) {
	command.Flags().Var(&l.level, "log-level", "debug, info, warn or error")
	complete(command, "log-level", "debug", "info", "warn", "error")
	command.Flags().Var(&l.format, "log-format", "text or json")
	complete(command, "log-format", "text", "json")
}

func (l *logging) to(output io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: l.level.Level}
	if !l.format.json {
		return slog.New(slog.NewTextHandler(output, options))
	}
	// A partition is "orders-0" in either format, so that one search finds it in both.
	options.ReplaceAttr = func(_ []string, attribute slog.Attr) slog.Attr {
		if named, ok := attribute.Value.Any().(fmt.Stringer); ok && attribute.Value.Kind() != slog.KindTime {
			attribute.Value = slog.StringValue(named.String())
		}
		return attribute
	}
	return slog.New(slog.NewJSONHandler(output, options))
}

// logLevel is a pflag.Value.
type logLevel struct{ slog.Level }

func (l *logLevel) Type() string { return "level" }

func (l *logLevel) Set(name string) error {
	if l.UnmarshalText([]byte(name)) != nil {
		return errors.New("use debug, info, warn or error")
	}
	return nil
}

// logFormat is a pflag.Value.
type logFormat struct{ json bool }

func (f *logFormat) Type() string { return "format" }

func (f *logFormat) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (f *logFormat) Set(name string) error {
	if name != "text" && name != "json" {
		return errors.New("use text or json")
	}
	f.json = name == "json"
	return nil
}
