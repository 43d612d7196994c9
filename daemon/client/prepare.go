package client

import (
	"context"
	"errors"

	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// PrepareZooKeeper creates the chroot and the empty znodes that a first broker would, so that
// Connect succeeds before any has started. It reports whether they were missing.
func PrepareZooKeeper(ctx context.Context, options Options) (wasEmpty bool, err error) {
	settings, err := settingsOf(options)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, settings.callTimeout)
	defer cancel()
	session, err := zkstore.Connect(ctx, zkclient.Options{
		Connect: options.ZooKeeper, ConnectTimeout: settings.connectTimeout, FailFast: true, Access: settings.zooKeeper, CreateChroot: true,
	})
	if errors.Is(err, zkclient.ErrUnreachable) {
		return false, &unreachableError{message: err.Error()}
	}
	if err != nil {
		return false, err
	}
	defer session.Close()
	if _, err := session.Get(ctx, zkstore.TopicsPath); !errors.Is(err, zkclient.ErrNoNode) {
		return false, err
	}
	return true, session.EnsureLayout(ctx)
}
