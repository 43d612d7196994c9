package zkstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// Fence is the right to write as controller. It lasts until /controller_epoch next changes.
type Fence struct {
	Epoch   meta.ControllerEpoch
	version int32 // of /controller_epoch
}

// Check fails a commit once the controller is deposed.
func (f Fence) Check() zkclient.Op { return zkclient.Check(ControllerEpochPath, f.version) }

// ClaimController stands for election: it creates /controller and raises
// /controller_epoch in one step. It returns ErrExists if /controller is taken,
// even by this session, since a new term needs a new epoch.
func (s *Session) ClaimController(ctx context.Context, self meta.BrokerID) (Fence, error) {
	for {
		node, err := s.LookUp(ctx, ControllerEpochPath)
		if err != nil {
			return Fence{}, err
		}
		if !node.Exists {
			if err := s.Commit(ctx, zkclient.Create(ControllerEpochPath, []byte("0"))); zkclient.Ignore(err, zkclient.ErrExists, zkclient.ErrOutcomeUnknown) != nil {
				return Fence{}, err
			}
			continue
		}
		last, err := decodeControllerEpoch(node.Data)
		if err != nil {
			return Fence{}, heldAt(ControllerEpochPath, err)
		}
		fence := Fence{Epoch: last + 1, version: node.Version + 1}
		err = s.Commit(ctx,
			zkclient.CreateEphemeral(ControllerPath, encodeController(self)),
			zkclient.Set(ControllerEpochPath, []byte(strconv.Itoa(int(fence.Epoch))), node.Version))
		if err == nil {
			return fence, nil
		}
		if !zkclient.IsAny(err, zkclient.ErrBadVersion, zkclient.ErrOutcomeUnknown) {
			return Fence{}, err
		}
	}
}

// ReleaseController deletes /controller, so that an election follows, unless there has been one already.
func (s *Session) ReleaseController(ctx context.Context, fence Fence) error {
	return zkclient.Ignore(s.CommitFenced(ctx, fence, []zkclient.Op{zkclient.Delete(ControllerPath, zkclient.AnyVersion)}), ErrFenced, zkclient.ErrNoNode)
}

// Controller reads who holds /controller: meta.NoBroker if no one does.
func (s *Session) Controller(ctx context.Context) (meta.BrokerID, error) {
	node, err := s.LookUp(ctx, ControllerPath)
	if err != nil || !node.Exists {
		return meta.NoBroker, err
	}
	return DecodeController(node.Data)
}

// CommitFenced is CommitGuarded by a check of /controller_epoch. So a deposed controller cannot write, even if it has yet to hear of that.
func (s *Session) CommitFenced(ctx context.Context, fence Fence, groups ...[]zkclient.Op) error {
	return fence.explain(s.CommitGuarded(ctx, fence.Check(), groups...))
}

// CommitFencedInAnyOrder is CommitGuardedInAnyOrder behind the same check.
func (s *Session) CommitFencedInAnyOrder(ctx context.Context, fence Fence, groups ...[]zkclient.Op) error {
	return fence.explain(s.CommitGuardedInAnyOrder(ctx, fence.Check(), groups...))
}

func (f Fence) explain(err error) error {
	if zkclient.FailedPath(err) == ControllerEpochPath && zkclient.IsAny(err, zkclient.ErrBadVersion, zkclient.ErrNoNode) {
		return fmt.Errorf("controller epoch %d is over: %w", f.Epoch, ErrFenced)
	}
	return err
}

// DeleteTree removes a znode and all below it, deepest first. It is no error if there is none.
// The root goes last, in one step with the operations in finally.
func (s *Session) DeleteTree(ctx context.Context, fence Fence, root string, finally ...zkclient.Op) error {
	for {
		paths, err := s.ListTree(ctx, root)
		if err != nil {
			return err
		}
		groups := make([][]zkclient.Op, 0, len(paths)+1)
		for _, path := range slices.Backward(paths) {
			groups = append(groups, []zkclient.Op{zkclient.Delete(path, zkclient.AnyVersion)})
		}
		if len(groups) == 0 {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], finally...)

		err = s.CommitFenced(ctx, fence, groups...)
		if treeChanged := zkclient.IsAny(err, zkclient.ErrNoNode, zkclient.ErrNotEmpty) && slices.Contains(paths, zkclient.FailedPath(err)); !treeChanged {
			return err
		}
	}
}
