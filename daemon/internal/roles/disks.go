package roles

import (
	"context"
	"time"

	"klamm/daemon/internal/zkstore"
)

const diskReportBackoff = time.Second

// ReportDisks runs until ctx ends. When a log or a log directory fails, it stops serving what is affected. Then, and when a
// directory fills or has room again, it leaves a notice in ZooKeeper (KIP-112). The controller repeats its LeaderAndIsr, and
// learns from the answer how each replica stands.
func (a *Applier) ReportDisks(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-a.Store.Failures():
			a.mu.Lock()
			a.rolesChanged(a.Replicas.SuspendOffline())
			a.mu.Unlock()
		case <-retry:
		case <-ctx.Done():
			return
		}
		attempt, cancel := a.withTimeout(ctx)
		err := a.Session().Commit(attempt, zkstore.LogDirEvent(a.Self))
		cancel()
		if retry = nil; err != nil && ctx.Err() == nil {
			a.Log.Warn("cannot tell the controller of a change in a log directory; still trying", "error", err)
			retry = time.After(diskReportBackoff)
		}
	}
}
