package zkclient

import (
	"context"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
)

// readsInFlightMax is enough to hide the round trip to ZooKeeper.
const readsInFlightMax = 64

// Node is a znode as it was read.
type Node struct {
	Exists    bool
	Data      []byte
	Version   int32
	Created   int64 // the zxid; it tells a znode from an earlier one at the same path
	Modified  int64 // the zxid
	CreatedAt time.Time
	Owner     int64 // the session of an ephemeral znode, else zero
}

func (s *Session) nodeOf(data []byte, stat *zk.Stat, err error) (Node, error) {
	if err != nil {
		return Node{}, err
	}
	for newest := s.newestRead.Load(); stat.Czxid > newest; newest = s.newestRead.Load() {
		s.newestRead.CompareAndSwap(newest, stat.Czxid)
	}
	return Node{
		Exists: true, Data: data, Version: stat.Version, Created: stat.Czxid, Modified: stat.Mzxid,
		CreatedAt: time.UnixMilli(stat.Ctime), Owner: stat.EphemeralOwner,
	}, nil
}

// Get reads a znode.
func (s *Session) Get(ctx context.Context, path string) (Node, error) {
	return persist(ctx, s, path, func() (Node, error) { return s.nodeOf(s.conn.Get(s.absolute(path))) })
}

// Children lists the names under a znode, sorted.
func (s *Session) Children(ctx context.Context, path string) ([]string, error) {
	return persist(ctx, s, path, func() ([]string, error) {
		names, _, err := s.conn.Children(s.absolute(path))
		slices.Sort(names)
		return names, err
	})
}

// GetMany reads znodes concurrently. One that is absent comes back as the zero Node.
func (s *Session) GetMany(ctx context.Context, paths []string) ([]Node, error) {
	if len(paths) >= bulkReadsMin {
		return s.getInBulk(ctx, paths)
	}
	return readMany(ctx, paths, s.Get)
}

// ChildrenOfMany is Children for many znodes, concurrently. One that is absent has none.
func (s *Session) ChildrenOfMany(ctx context.Context, paths []string) ([][]string, error) {
	return readMany(ctx, paths, s.Children)
}

// ReadFolder lists a znode's children and reads each. One that is absent has none.
func (s *Session) ReadFolder(ctx context.Context, path string) (names []string, nodes []Node, err error) {
	if names, err = s.Children(ctx, path); err != nil {
		return nil, nil, Ignore(err, ErrNoNode)
	}
	nodes, err = s.GetMany(ctx, meta.Map(names, func(name string) string { return path + "/" + name }))
	return names, nodes, err
}

// Sync makes later reads see every write that ZooKeeper has confirmed to anyone.
// Without it, one server of an ensemble may answer from a little behind.
func (s *Session) Sync(ctx context.Context) error {
	_, err := persist(ctx, s, "/", func() (string, error) { return s.conn.Sync("/") })
	return err
}

func readMany[T any](ctx context.Context, paths []string, read func(context.Context, string) (T, error)) ([]T, error) {
	return readEach(ctx, len(paths), func(ctx context.Context, i int) (T, error) { return read(ctx, paths[i]) })
}

func readEach[T any](ctx context.Context, count int, read func(context.Context, int) (T, error)) ([]T, error) {
	results := make([]T, count)
	if err := routine.ForEachUntilError(count, readsInFlightMax, func(i int) (err error) {
		results[i], err = read(ctx, i)
		return Ignore(err, ErrNoNode)
	}); err != nil {
		return nil, err
	}
	return results, nil
}

// LookUp is Get for a znode that may be absent.
func (s *Session) LookUp(ctx context.Context, path string) (Node, error) {
	node, err := s.Get(ctx, path)
	return node, Ignore(err, ErrNoNode)
}
