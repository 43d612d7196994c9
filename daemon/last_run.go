package daemon

import (
	"context"

	"klamm/daemon/internal/zkstore"
)

// chooseIncarnation comes before the broker first registers. Disks that come from a snapshot, or that return after a
// start on their empty mount points, look cleanly stopped and complete. Only ZooKeeper can tell that they missed a run.
func (m *membership) chooseIncarnation(ctx context.Context, session *zkstore.Session) (err error) {
	if m.hasJoined {
		return nil
	}
	if err := session.ReplaceLastRun(ctx, m.identity.Broker, m.store.RunID(), m.store.CheckLastRun); err != nil {
		return err
	}
	m.mark.Incarnation, err = m.store.Incarnation()
	return err
}
