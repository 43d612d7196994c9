package api

import (
	"context"
	"slices"

	"klamm/daemon/internal/replica"
)

// loadThrottles puts a move's throttle in force before its first byte is copied. The throttle is
// saved before the move, but its notice may arrive after. Failing to read it delays no directive.
func (h *Handler) loadThrottles(ctx context.Context, directives []replica.Directive) {
	var topics []string
	for _, directive := range directives {
		if len(directive.Assignment.Adding) > 0 {
			topics = append(topics, directive.ID.Topic)
		}
	}
	if len(topics) == 0 {
		return
	}
	const patienceMillis = 2000
	ctx, cancel := h.withPatience(ctx, patienceMillis)
	defer cancel()
	if err := h.Session().LoadThrottles(ctx, h.Settings, h.Self, slices.Compact(topics)); err != nil {
		h.Log.Warn("a move may start before its throttle is in force", "error", err)
	}
}
