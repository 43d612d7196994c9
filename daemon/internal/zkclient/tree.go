package zkclient

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/go-zookeeper/zk"
)

// Ensure creates the empty znodes that are missing. Parents must come first.
func (s *Session) Ensure(ctx context.Context, paths ...string) error {
	for {
		nodes, err := s.GetMany(ctx, paths)
		if err != nil {
			return err
		}
		var creates []Op
		for i, node := range nodes {
			if !node.Exists {
				creates = append(creates, Create(paths[i], nil))
			}
		}
		if err := s.Commit(ctx, creates...); !LostRace(err) {
			return err
		}
	}
}

// createAbsolute creates an empty znode and its ancestors, unless they exist. It pays no heed to the chroot.
func (s *Session) createAbsolute(ctx context.Context, absolutePath string) error {
	create := func() error {
		_, err := persist(ctx, s, absolutePath, func() (string, error) {
			return s.conn.Create(absolutePath, nil, zk.FlagPersistent, s.aclFor("/"))
		})
		return Ignore(err, ErrExists)
	}
	if err := create(); !IsAny(err, ErrNoNode) {
		return err
	}
	if err := s.createAbsolute(ctx, path.Dir(absolutePath)); err != nil {
		return err
	}
	return create()
}

// ListTree lists root and all below it, parents before their children.
func (s *Session) ListTree(ctx context.Context, root string) ([]string, error) {
	if node, err := s.LookUp(ctx, root); err != nil || !node.Exists {
		return nil, err
	}
	paths := []string{root}
	for listed := 0; listed < len(paths); {
		level := paths[listed:]
		listed = len(paths)
		children, err := s.ChildrenOfMany(ctx, level)
		if err != nil {
			return nil, err
		}
		for i, names := range children {
			for _, name := range names {
				paths = append(paths, strings.TrimSuffix(level[i], "/")+"/"+name)
			}
		}
	}
	return paths, nil
}

// Update is a read, a change and a write. It commits the operations that change makes of the znode, which may be absent.
// If another writer comes between, change is called again.
func (s *Session) Update(ctx context.Context, path string, change func(Node) ([]Op, error)) error {
	for {
		node, err := s.LookUp(ctx, path)
		if err != nil {
			return err
		}
		ops, err := change(node)
		if err != nil {
			return err
		}
		err = s.Commit(ctx, ops...)
		if raced := IsAny(err, ErrBadVersion, ErrExists) || node.Exists && errors.Is(err, ErrNoNode); !raced || FailedPath(err) != path {
			return err
		}
	}
}

// Bump raises a znode's version and returns it. After a lost connection it may be raised twice.
func (s *Session) Bump(ctx context.Context, path string) (version int32, err error) {
	stat, err := persist(ctx, s, path, func() (*zk.Stat, error) { return s.conn.Set(s.absolute(path), []byte{}, AnyVersion) })
	if err != nil {
		return 0, err
	}
	return stat.Version, nil
}
