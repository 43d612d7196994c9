package roles

import (
	"context"
	"slices"
	"time"

	"klamm/daemon/internal/replica"
)

// loadThrottles puts a move's throttle in force before its first byte is copied. The throttle is
// saved before the move, but its notice may arrive after. Failing to read it delays no role.
func (a *Applier) loadThrottles(ctx context.Context, roles []replica.Role) {
	var topics []string
	for _, role := range roles {
		if len(role.Assignment.Adding) > 0 {
			topics = append(topics, role.ID.Topic)
		}
	}
	if len(topics) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := a.Session().LoadThrottles(ctx, a.Settings, a.Self, slices.Compact(topics)); err != nil {
		a.Log.Warn("a move may start before its throttle is in force", "error", err)
	}
}
