package zkclient

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"

	"klamm/daemon/internal/auth"
)

// manyZnodes returns paths of which every other exists and holds its own name.
func manyZnodes(t *testing.T, s *Session) (paths []string, want []Node) {
	for i := range bulkReadsMin {
		paths = append(paths, fmt.Sprint("/n", i))
		if i%2 == 0 {
			must(t, s.Commit(testContext(t), Create(paths[i], []byte(paths[i]))))
		}
		want = append(want, read(t, s, paths[i]))
	}
	return paths, want
}

func TestASideSessionReadsWhatTheSessionWould(t *testing.T) {
	ctx, session := newCluster(t)
	paths, want := manyZnodes(t, session)
	b := &bulkRead{session: session, paths: paths, nodes: make([]atomic.Pointer[Node], len(paths))}
	must(t, b.help(ctx))
	for i := range paths {
		equal(t, b.nodes[i].Load(), &want[i])
	}
}

func TestManyZnodesAreReadWhateverBecomesOfTheSideSessions(t *testing.T) {
	for name, hinder := range map[string]func(*testing.T, *proxy){
		"they work":        func(*testing.T, *proxy) {},
		"they are refused": func(_ *testing.T, p *proxy) { p.upstream.Store(nil) },
		"nobody answers":   func(t *testing.T, p *proxy) { p.upstream.Store(new(silentAddress(t))) },
		"one is cut off":   func(_ *testing.T, p *proxy) { p.trap.Store(&trap{marker: fmt.Sprint("/n", bulkReadsMin-2)}) },
	} {
		t.Run(name, func(t *testing.T) {
			proxy := startProxy(t, startServer(t))
			session := connect(t, proxy.address+"/kafka")
			paths, want := manyZnodes(t, session)
			for _, readAll := range []func(context.Context, []string) ([]Node, error){session.readWithSideSessions, session.GetMany} {
				hinder(t, proxy)
				got, err := readAll(testContext(t), paths)
				must(t, err)
				equal(t, got, want)
			}
		})
	}
}

func TestMultiReadReadsWhatTheSessionWould(t *testing.T) {
	ctx, address := testContext(t), startServer(t).Address()+"/kafka"
	owner := connectWith(t, Options{Connect: address, CreateChroot: true, Access: auth.ZooKeeper{Digest: []byte("kafka:secret")}})
	paths, want := manyZnodes(t, owner)
	_, err := owner.conn.SetACL(owner.absolute(paths[0]), zk.AuthACL(zk.PermAll), AnyVersion)
	must(t, err)
	got, err := owner.multiRead(ctx, paths)
	must(t, err)
	equal(t, got, want)

	// A znode that may not be read must not pass for an absent one.
	_, err = connect(t, address).GetMany(ctx, paths)
	wantError(t, err, ErrDenied)
	equal(t, FailedPath(err), paths[0])
}
