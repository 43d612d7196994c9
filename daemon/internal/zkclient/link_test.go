package zkclient

import "testing"

// Under the race detector, this fails if a reply is read while the library is still listing its watches.
func TestWatchesAndRequestsOutliveManyReconnections(t *testing.T) {
	server := startServer(t)
	ctx, session := testContext(t), connect(t, server.Address())
	must(t, session.Commit(ctx, Create("/watched", []byte("same"))))
	watcher := session.NewWatcher()
	defer watcher.Close()
	for range 200 {
		node, err := watcher.Get(ctx, "/watched")
		must(t, err)
		equal(t, string(node.Data), "same")
		server.DropConnections()
	}
}
