package controller

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
)

// linesMax is how many lines of one kind a decision may log before the rest are summarised.
const linesMax = 200

// logDecision logs every change of leader with its reason. Beyond linesMax the
// single lines drop to the debug level, except those that may have lost data.
func logDecision(ctx context.Context, log *slog.Logger, decision decide.Decision) {
	logWarnings(log, decision.Warnings)
	lines := 0
	summarised := map[decide.Reason]int{}
	for _, write := range decision.Writes {
		save, ok := write.(decide.SaveLeadership)
		if !ok {
			continue
		}
		level, message := slog.LevelInfo, "leader changed"
		switch {
		case save.Reason == decide.ReasonUnclean:
			level, message = slog.LevelWarn, "leader changed to a replica that was not in sync; records may be lost"
		case save.InDoubt() && lines < linesMax:
			level, message = slog.LevelWarn, "partition has no leader until enough of its replicas can compare logs"
			lines++
		case save.Leader == save.Former.Leader:
			level, message = slog.LevelDebug, "partition state changed"
		case lines >= linesMax:
			level = slog.LevelDebug
			summarised[save.Reason]++
		case save.Leader == meta.NoBroker:
			level, message = slog.LevelWarn, "partition has no leader"
			lines++
		default:
			lines++
		}
		if log.Enabled(ctx, level) {
			log.Log(ctx, level, message, "partition", save.ID.String(), "from", save.Former.Leader, "to", save.Leader,
				"reason", string(save.Reason), "leaderEpoch", save.LeaderEpoch, "isr", save.ISR)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(summarised)) {
		log.Info("more leaders changed; the debug level lists them", "partitions", summarised[reason], "reason", string(reason))
	}
}

func logWarnings(log *slog.Logger, warnings []string) {
	for _, warning := range warnings[:min(len(warnings), linesMax)] {
		log.Warn(warning)
	}
	if len(warnings) > linesMax {
		log.Warn("more warnings were left out", "count", len(warnings)-linesMax)
	}
}

// ElectionCounts counts the leaders that a broker has elected over all its terms, by reason. A nil one counts nothing.
type ElectionCounts struct {
	mu        sync.Mutex
	elections map[decide.Reason]int64
}

// Elections returns the counts so far. That of unclean elections is there from the start, so that its first rise shows.
func (t *ElectionCounts) Elections() map[decide.Reason]int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := map[decide.Reason]int64{decide.ReasonUnclean: 0}
	maps.Copy(counts, t.elections)
	return counts
}

func (t *ElectionCounts) count(decision decide.Decision) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.elections == nil {
		t.elections = map[decide.Reason]int64{}
	}
	for _, write := range decision.Writes {
		if save, ok := write.(decide.SaveLeadership); ok && save.Leader != save.Former.Leader && save.Leader != meta.NoBroker {
			t.elections[save.Reason]++
		}
	}
}
