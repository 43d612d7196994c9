package zkstore

import (
	"context"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// UpdateRegistration rewrites what this session has registered. The broker keeps its epoch, so the controller passes
// the change on without moving any leader. It returns ErrNoNode if the registration is no longer this session's.
func (s *Session) UpdateRegistration(ctx context.Context, broker meta.Broker) error {
	path := BrokerPath(broker.ID)
	return s.Update(ctx, path, func(node zkclient.Node) ([]zkclient.Op, error) {
		if !node.Exists || node.Owner != s.ID() {
			return nil, &zkclient.PathError{Path: path, Err: zkclient.ErrNoNode}
		}
		return []zkclient.Op{zkclient.Set(path, encodeBroker(broker), node.Version)}, nil
	})
}
