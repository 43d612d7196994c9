package controller

import (
	"context"

	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// observeDiskFailures takes in the notices that brokers leave when a log or a directory fails, fills or has room again.
func (t *term) observeDiskFailures(ctx context.Context) error {
	if !t.takeDirty(zkstore.LogDirEventsPath) {
		return nil
	}
	names, err := t.children(ctx, zkstore.LogDirEventsPath)
	if err != nil {
		return err
	}
	paths := zkclient.Paths(names, func(name string) string { return zkstore.LogDirEventsPath + "/" + name })
	notices, err := t.session.GetMany(ctx, paths)
	if err != nil {
		return err
	}
	for i, notice := range notices {
		if !notice.Exists {
			continue
		}
		if broker, err := zkstore.DecodeLogDirEvent(notice.Data); err != nil {
			t.Log.Warn("removing an unreadable notice", "path", paths[i], "error", err)
		} else {
			t.Log.Info("asking a broker about its replicas, since its disks have changed", "broker", broker)
			t.state.DisksChanged(broker)
		}
		if err := t.consume(ctx, paths[i], notice); err != nil {
			return err
		}
	}
	return nil
}
