package sandboxzk

import (
	"errors"
	"io"
	"log"
	"reflect"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/goleak"

	"klamm/daemon/internal/vfs"
)

const (
	testDir    = "/sandbox/zookeeper"
	anyAddress = "127.0.0.1:0"
	// patience only ends a test that has already failed.
	patience = 30 * time.Second
)

var world = zk.WorldACL(zk.PermAll)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func wantEqual[Value any](t *testing.T, got, want Value) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func receive[Value any](t *testing.T, channel <-chan Value) Value {
	t.Helper()
	select {
	case value := <-channel:
		return value
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func start(t *testing.T, fsys vfs.FS) *Server {
	t.Helper()
	server, err := Start(Options{FS: fsys, Dir: testDir, Address: anyAddress})
	wantError(t, err, nil)
	t.Cleanup(func() {
		if err := server.Close(); err != nil && !errors.Is(err, vfs.ErrInjected) {
			t.Error(err)
		}
	})
	return server
}

func connect(t *testing.T, server *Server) *zk.Conn {
	t.Helper()
	conn, events, err := zk.Connect([]string{server.Address()}, patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	wantError(t, err, nil)
	t.Cleanup(conn.Close)
	for conn.State() != zk.StateHasSession {
		receive(t, events)
	}
	return conn
}

func statOf(t *testing.T, conn *zk.Conn, path string) *zk.Stat {
	t.Helper()
	exists, stat, err := conn.Exists(path)
	wantError(t, err, nil)
	if !exists {
		return nil
	}
	return stat
}

func TestStatFollowsEveryChange(t *testing.T) {
	conn := connect(t, start(t, vfs.NewMemory()))
	before := time.Now().UnixMilli()
	must(conn.Create("/a", []byte("one"), 0, world))
	created := statOf(t, conn, "/a")
	zxid := created.Czxid
	if created.Ctime < before || created.Ctime > time.Now().UnixMilli() {
		t.Errorf("ctime %d is not the time of the create", created.Ctime)
	}
	wantEqual(t, *created, zk.Stat{Czxid: zxid, Mzxid: zxid, Pzxid: zxid, Ctime: created.Ctime, Mtime: created.Ctime, DataLength: 3})

	set := must(conn.Set("/a", []byte("three"), 0))
	must(conn.Create("/a/b", nil, 0, world))
	must(conn.Create("/a/c", nil, zk.FlagEphemeral, world))
	wantError(t, conn.Delete("/a/b", 0), nil)
	must(conn.SetACL("/a", world, 0))
	wantEqual(t, *statOf(t, conn, "/a"), zk.Stat{
		Czxid: zxid, Mzxid: zxid + 1, Pzxid: zxid + 4, Ctime: created.Ctime, Mtime: set.Mtime,
		Version: 1, Cversion: 3, Aversion: 1, DataLength: 5, NumChildren: 1,
	})
	wantEqual(t, statOf(t, conn, "/a/c").EphemeralOwner, conn.SessionID())
	wantEqual(t, must(conn.Sync("/a")), "/a")
}
