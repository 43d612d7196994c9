//go:build !linux

package cli

import "log/slog"

func relaxTimers(*slog.Logger) {}
