package api

import (
	"context"
	"time"

	"klamm/daemon/internal/zkstore"
)

const diskReportBackoff = time.Second

// ReportDiskFailures runs until ctx ends. When a log directory fails it stops serving the partitions in it, and
// leaves a notice in ZooKeeper. The controller then repeats its orders, and learns from the answers which they are.
func (h *Handler) ReportDiskFailures(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-h.Store.Failures():
			h.obeying.Lock()
			h.rolesChanged(h.Replicas.SuspendOffline())
			h.obeying.Unlock()
		case <-retry:
		case <-ctx.Done():
			return
		}
		attempt, cancel := h.withPatience(ctx, 0)
		err := h.Session().Commit(attempt, zkstore.LogDirEvent(h.Self))
		cancel()
		if retry = nil; err != nil && ctx.Err() == nil {
			h.Log.Warn("cannot tell the controller that a log directory has failed; still trying", "error", err)
			retry = time.After(diskReportBackoff)
		}
	}
}
