package zkstore

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"testing"
	"time"

	"go.uber.org/goleak"

	"klamm/daemon/internal/sandboxzk"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/zkclient"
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

func connectWith(t testing.TB, options zkclient.Options) *Session {
	t.Helper()
	session, err := Connect(testContext(t), options)
	must(t, err)
	t.Cleanup(session.Close)
	return session
}

func connect(t testing.TB, address string) *Session {
	t.Helper()
	return connectWith(t, zkclient.Options{Connect: address, CreateChroot: true})
}

// newCluster is a session, under a chroot, on a fresh server with Kafka's layout.
func newCluster(t testing.TB) (context.Context, *Session) {
	t.Helper()
	ctx, session := testContext(t), connect(t, startServer(t).Address()+"/kafka")
	must(t, session.EnsureLayout(ctx))
	return ctx, session
}

func read(t *testing.T, s *Session, path string) zkclient.Node {
	t.Helper()
	node, err := s.LookUp(testContext(t), path)
	must(t, err)
	return node
}
