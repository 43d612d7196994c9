package config

import (
	"context"
	"log/slog"
	"sync/atomic"
)

// LogLevel lets a running broker's logger be turned up or down (KIP-412). As in Kafka, a change is not stored.
type LogLevel struct {
	original slog.Handler
	chosen   atomic.Pointer[slog.Level] // nil while the original handler decides
}

// AdjustableLog returns a logger that writes where log does, at the level that the LogLevel has.
func AdjustableLog(log *slog.Logger) (*slog.Logger, *LogLevel) {
	level := &LogLevel{original: log.Handler()}
	return slog.New(adjustable{log.Handler(), level}), level
}

// Set takes effect with the next line.
func (l *LogLevel) Set(level slog.Level) { l.chosen.Store(&level) }

// Get returns the lowest level that is logged.
func (l *LogLevel) Get(ctx context.Context) slog.Level {
	for _, level := range []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn} {
		if l.enables(ctx, level) {
			return level
		}
	}
	return slog.LevelError
}

func (l *LogLevel) enables(ctx context.Context, level slog.Level) bool {
	if chosen := l.chosen.Load(); chosen != nil {
		return level >= *chosen
	}
	return l.original.Enabled(ctx, level)
}

type adjustable struct {
	slog.Handler
	level *LogLevel
}

func (a adjustable) Enabled(ctx context.Context, level slog.Level) bool {
	return a.level.enables(ctx, level)
}

func (a adjustable) WithAttrs(attributes []slog.Attr) slog.Handler {
	return adjustable{a.Handler.WithAttrs(attributes), a.level}
}

func (a adjustable) WithGroup(name string) slog.Handler {
	return adjustable{a.Handler.WithGroup(name), a.level}
}
