package zkclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"klamm/daemon/internal/sandboxzk"
	"klamm/daemon/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testContext bounds a test, so that a hang fails it.
func testContext(t testing.TB) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := testContext(t); !holds(); time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func startServer(t testing.TB) *sandboxzk.Server {
	t.Helper()
	server, err := sandboxzk.Start(sandboxzk.Options{FS: vfs.NewMemory(), Dir: "/zk", Address: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return server
}

func connectWith(t testing.TB, options Options) *Session {
	t.Helper()
	session, err := Connect(testContext(t), options)
	must(t, err)
	t.Cleanup(session.Close)
	return session
}

func connect(t testing.TB, address string) *Session {
	t.Helper()
	return connectWith(t, Options{Connect: address, CreateChroot: true})
}

// newCluster is a session, under a chroot, on a fresh server with a few znodes.
func newCluster(t testing.TB) (context.Context, *Session) {
	t.Helper()
	ctx, session := testContext(t), connect(t, startServer(t).Address()+"/kafka")
	must(t, session.Ensure(ctx, "/admin", "/admin/child"))
	return ctx, session
}

func read(t *testing.T, s *Session, path string) Node {
	t.Helper()
	node, err := s.LookUp(testContext(t), path)
	must(t, err)
	return node
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// closedAddress refuses connections.
func closedAddress(t *testing.T) string {
	t.Helper()
	listener := listen(t)
	must(t, listener.Close())
	return listener.Addr().String()
}

// serve handles each connection until the test ends.
func serve(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	var handlers sync.WaitGroup
	t.Cleanup(handlers.Wait)
	listener := listen(t)
	handlers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
			handlers.Go(func() {
				handle(conn)
				_ = conn.Close()
			})
		}
	})
	return listener.Addr().String()
}

func silentAddress(t *testing.T) string {
	t.Helper()
	return serve(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
}

// proxy stands between sessions and a server, and loses what it is told to.
type proxy struct {
	address  string
	upstream atomic.Pointer[string] // nil: hang up on everyone
	accepted atomic.Int32
	trap     atomic.Pointer[trap]
}

// trap breaks the connection at the next request that holds marker.
type trap struct {
	marker    string
	deliver   bool   // the request gets through, and only its answer is lost
	meanwhile func() // runs before the connection breaks
}

func startProxy(t *testing.T, server *sandboxzk.Server) *proxy {
	t.Helper()
	p := &proxy{}
	p.upstream.Store(new(server.Address()))
	p.address = serve(t, func(client net.Conn) {
		p.accepted.Add(1)
		upstream := p.upstream.Load()
		if upstream == nil {
			return
		}
		if server, err := new(net.Dialer).DialContext(t.Context(), "tcp", *upstream); err == nil {
			p.relay(client, server)
		}
	})
	return p
}

func (p *proxy) relay(client, server net.Conn) {
	var (
		sprung  atomic.Pointer[trap]
		answers sync.WaitGroup
	)
	answers.Go(func() {
		pump(server, client, func([]byte) bool { return sprung.Load() == nil })
		if trap := sprung.Load(); trap != nil && trap.meanwhile != nil {
			trap.meanwhile()
		}
		_ = client.Close()
	})
	pump(client, server, func(request []byte) bool {
		if trap := p.trap.Load(); trap != nil && bytes.Contains(request, []byte(trap.marker)) {
			sprung.Store(p.trap.Swap(nil))
			return trap.deliver
		}
		return true
	})
	_ = server.Close()
	answers.Wait()
}

func pump(from, to net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		count, err := from.Read(buffer)
		if err != nil || !pass(buffer[:count]) {
			return
		}
		if _, err := to.Write(buffer[:count]); err != nil {
			return
		}
	}
}

// cutOff leaves the session without a connection until restore is called.
func (p *proxy) cutOff(t *testing.T, server *sandboxzk.Server, session *Session) (restore func()) {
	t.Helper()
	upstream := p.upstream.Swap(nil)
	server.DropConnections()
	until(t, "the session notices", func() bool { return session.Outage() != nil })
	return func() { p.upstream.Store(upstream) }
}

// LoseAnswer starts a server whose connection breaks once, at the first request that has the marker.
func LoseAnswer(t *testing.T, marker string, deliver bool) (address string) {
	proxy := startProxy(t, startServer(t))
	proxy.trap.Store(&trap{marker: marker, deliver: deliver})
	t.Cleanup(func() { equal(t, proxy.trap.Load(), nil) })
	return proxy.address
}
