package zkclient

import (
	"fmt"
	"slices"
	"testing"
)

// awaitDirty waits until every one of the paths has been marked.
func awaitDirty(t *testing.T, watcher *Watcher, paths ...string) {
	t.Helper()
	for ctx := testContext(t); len(paths) > 0; {
		dirty, err := watcher.Wait(ctx)
		must(t, err)
		paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(dirty, path) })
	}
}

func TestWatcherFollowsAZnodeThroughItsLife(t *testing.T) {
	ctx, session := newCluster(t)
	data, list := session.NewWatcher(), session.NewWatcher()
	for _, step := range []struct {
		op         Op
		data, list bool
	}{
		{Create("/n", nil), true, true},
		{Set("/n", nil, AnyVersion), true, false},
		{Create("/n/child", nil), false, true},
		{Delete("/n/child", AnyVersion), false, true},
		{Delete("/n", AnyVersion), true, true},
		{Create("/n", nil), true, true},
	} {
		_, err := data.Get(ctx, "/n")
		must(t, Ignore(err, ErrNoNode))
		_, err = list.Children(ctx, "/n")
		must(t, Ignore(err, ErrNoNode))
		must(t, session.Commit(ctx, step.op))
		must(t, session.Sync(ctx))
		equal(t, slices.Equal(data.Take(), []string{"/n"}), step.data)
		equal(t, slices.Equal(list.Take(), []string{"/n"}), step.list)
	}
}

func TestBurstOfChangesLosesNone(t *testing.T) {
	ctx, session := newCluster(t)
	var (
		paths   []string
		creates []Op
	)
	for i := range 1000 {
		paths = append(paths, fmt.Sprint("/n", i))
		creates = append(creates, Create(paths[i], nil))
	}
	watcher := session.NewWatcher()
	_, err := watcher.GetMany(ctx, paths)
	must(t, err)
	must(t, session.Commit(ctx, creates...))
	awaitDirty(t, watcher, paths...)
}

func TestWatchersShareAWatchButNotItsEnd(t *testing.T) {
	ctx, session := newCluster(t)
	closed, open := session.NewWatcher(), session.NewWatcher()
	for _, watcher := range []*Watcher{closed, open} {
		_, err := watcher.Get(ctx, "/admin")
		must(t, err)
	}
	closed.Close()
	must(t, session.Commit(ctx, Set("/admin", nil, AnyVersion)))
	awaitDirty(t, open, "/admin")
	equal(t, len(closed.Take()), 0)
}

func TestChangeDuringAnOutageIsNoticed(t *testing.T) {
	ctx, server := testContext(t), startServer(t)
	proxy := startProxy(t, server)
	session := connect(t, proxy.address)
	watcher := session.NewWatcher()
	_, err := watcher.Get(ctx, "/n")
	wantError(t, err, ErrNoNode)

	restore := proxy.cutOff(t, server, session)
	must(t, connect(t, server.Address()).Commit(ctx, Create("/n", nil)))
	restore()
	awaitDirty(t, watcher, "/n")
}
