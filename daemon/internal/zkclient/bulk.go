package zkclient

import (
	"context"
	"sync/atomic"

	"klamm/daemon/internal/routine"
)

// A ZooKeeper server takes a connection's requests one at a time, with a change of threads for each.
// So without MultiRead, a long list of znodes is read over several sessions, which is about three times as fast.
const (
	bulkReadsMin = 1000
	sideSessions = 5
)

// bulkRead is a list of znodes that the session reads from the front while side sessions read it from the back.
// Nothing waits for a side session: what it fails to read, the session reads.
type bulkRead struct {
	session *Session
	paths   []string
	nodes   []atomic.Pointer[Node] // those that a side session has read
	taken   atomic.Int64           // by the side sessions
}

func (s *Session) getInBulk(ctx context.Context, paths []string) ([]Node, error) {
	nodes, err := s.multiRead(ctx, paths)
	if err != nil {
		s.options.Log.Debug("reading znodes one at a time", "error", err)
		if nodes, err = s.readWithSideSessions(ctx, paths); err != nil {
			return nil, err
		}
	}
	// The other sessions' servers may be ahead, and what is read next must not be older than this.
	return nodes, s.Sync(ctx)
}

func (s *Session) readWithSideSessions(ctx context.Context, paths []string) ([]Node, error) {
	b := &bulkRead{session: s, paths: paths, nodes: make([]atomic.Pointer[Node], len(paths))}
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	for range sideSessions {
		s.spawn(func() {
			if err := b.help(wanted); err != nil && wanted.Err() == nil {
				s.options.Log.Debug("reading with one session fewer", "error", err)
			}
		})
	}
	return readEach(ctx, len(paths), func(ctx context.Context, i int) (Node, error) {
		if node := b.nodes[i].Load(); node != nil {
			return *node, nil
		}
		return s.Get(ctx, paths[i])
	})
}

func (b *bulkRead) help(ctx context.Context) error {
	side, err := b.session.beginAnother(ctx)
	if err != nil {
		return err
	}
	defer side.Close()
	if err := side.identify(ctx); err != nil {
		return err
	}
	if err := side.Sync(ctx); err != nil {
		return err
	}
	readers := routine.NewGroup(routine.Unlimited)
	for range readsInFlightMax {
		readers.Go(func() error { return b.readFromBack(ctx, side) })
	}
	return readers.Wait()
}

func (b *bulkRead) readFromBack(ctx context.Context, side *Session) error {
	for i := len(b.paths) - int(b.taken.Add(1)); i >= 0; i = len(b.paths) - int(b.taken.Add(1)) {
		node, err := attempt(ctx, side, func() (Node, error) { return b.session.nodeOf(side.conn.Get(b.session.absolute(b.paths[i]))) })
		if err := Ignore(errorAt(b.paths[i], err), ErrNoNode); err != nil {
			return err
		}
		b.nodes[i].Store(&node)
	}
	return nil
}
