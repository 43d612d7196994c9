package roles

import (
	"cmp"
	"context"
	"maps"
	"time"

	"klamm/daemon/internal/zkstore"
)

const diskReportBackoff = time.Second

// ReportDisks runs until ctx ends. When a log or a log directory fails, it stops serving what is affected. Then, and when a
// directory fills or has room again, it leaves a notice in ZooKeeper (KIP-112). The controller repeats its LeaderAndIsr, and
// learns from the answer how each replica stands.
func (a *Applier) ReportDisks(ctx context.Context) {
	var retry <-chan time.Time
	told := map[string]string{}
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
		dirs := a.dirChanges(told)
		err := a.Session().Commit(attempt, zkstore.LogDirEvent(a.Self, dirs))
		cancel()
		if err == nil {
			maps.Copy(told, dirs.After)
		}
		if retry = nil; err != nil && ctx.Err() == nil {
			a.Log.Warn("cannot tell the controller of a change in a log directory; still trying", "error", err)
			retry = time.After(diskReportBackoff)
		}
	}
}

// dirChanges compares the log directories with what the controller was last told. It takes them to be online at first.
func (a *Applier) dirChanges(told map[string]string) zkstore.DirChanges {
	const online = "online"
	changes := zkstore.DirChanges{Before: map[string]string{}, After: map[string]string{}}
	for _, dir := range a.Store.DirStates() {
		state := online
		if dir.Err != nil {
			state = "offline: " + dir.Err.Error()
		} else if dir.Full {
			state = "full"
		}
		if before := cmp.Or(told[dir.Path], online); before != state {
			changes.Before[dir.Path], changes.After[dir.Path] = before, state
		}
	}
	return changes
}
