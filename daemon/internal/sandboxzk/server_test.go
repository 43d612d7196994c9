package sandboxzk

import (
	"errors"
	"io"
	"log"
	"reflect"
	"slices"
	"strings"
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

func wantError(t testing.TB, got, want error) {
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

func receive[Value any](t testing.TB, channel <-chan Value) Value {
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

func connect(t testing.TB, server *Server) *zk.Conn {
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

func errorOf[Value any](_ Value, err error) error { return err }

func dataOf(t *testing.T, conn *zk.Conn, path string) []byte {
	t.Helper()
	data, _, err := conn.Get(path)
	wantError(t, err, nil)
	return data
}

func childrenOf(t *testing.T, conn *zk.Conn, path string) []string {
	t.Helper()
	children, _, err := conn.Children(path)
	wantError(t, err, nil)
	slices.Sort(children)
	return children
}

func TestRefusalsCarryZooKeepersCodes(t *testing.T) {
	conn := connect(t, start(t, vfs.NewMemory()))
	must(conn.Create("/a", nil, 0, world))
	must(conn.Create("/a/ephemeral", nil, zk.FlagEphemeral, world))
	before := statOf(t, conn, "/a")

	wantError(t, errorOf(conn.Create("/a", nil, 0, world)), zk.ErrNodeExists)
	wantError(t, errorOf(conn.Create("/", nil, 0, world)), zk.ErrNodeExists)
	wantError(t, errorOf(conn.Create("/missing/a", nil, 0, world)), zk.ErrNoNode)
	wantError(t, errorOf(conn.Create("/a/ephemeral/child", nil, 0, world)), zk.ErrNoChildrenForEphemerals)
	wantError(t, errorOf(conn.Create("/a/b", nil, 0, nil)), zk.ErrInvalidACL)
	wantError(t, errorOf(conn.Set("/a", nil, 1)), zk.ErrBadVersion)
	wantError(t, errorOf(conn.Set("/missing", nil, -1)), zk.ErrNoNode)
	wantError(t, errorOf(conn.SetACL("/a", world, 1)), zk.ErrBadVersion)
	wantError(t, conn.Delete("/a", 1), zk.ErrBadVersion)
	wantError(t, conn.Delete("/a", 0), zk.ErrNotEmpty)
	wantError(t, conn.Delete("/missing", -1), zk.ErrNoNode)
	wantError(t, conn.Delete("/zookeeper/quota", -1), zk.ErrBadArguments)
	wantEqual(t, statOf(t, conn, "/a"), before)
}

func TestNullDataDiffersFromEmpty(t *testing.T) {
	conn := connect(t, start(t, vfs.NewMemory()))
	wantEqual(t, dataOf(t, conn, must(conn.Create("/null", nil, 0, world))), nil)
	wantEqual(t, dataOf(t, conn, must(conn.Create("/empty", []byte{}, 0, world))), []byte{})
}

func TestSequenceNumbersCountCreates(t *testing.T) {
	conn := connect(t, start(t, vfs.NewMemory()))
	must(conn.Create("/queue", nil, 0, world))
	wantEqual(t, must(conn.Create("/queue/n_", nil, zk.FlagSequence, world)), "/queue/n_0000000000")
	wantError(t, conn.Delete("/queue/n_0000000000", -1), nil)
	must(conn.Create("/queue/plain", nil, 0, world))
	wantEqual(t, must(conn.Create("/queue/", nil, zk.FlagEphemeralSequential, world)), "/queue/0000000002")
	wantEqual(t, childrenOf(t, conn, "/queue"), []string{"0000000002", "plain"})
}

func TestMultiIsOneTransaction(t *testing.T) {
	conn := connect(t, start(t, vfs.NewMemory()))
	results := must(conn.Multi(
		&zk.CreateRequest{Path: "/a", Acl: world},
		&zk.CreateRequest{Path: "/a/n", Acl: world, Flags: zk.FlagSequence},
		&zk.SetDataRequest{Path: "/a", Data: []byte("x")},
		&zk.CheckVersionRequest{Path: "/a", Version: 1},
	))
	wantEqual(t, results[1].String, "/a/n0000000000")
	wantEqual(t, results[2].Stat, statOf(t, conn, "/a"))
	wantEqual(t, results[2].Stat.Mzxid, results[2].Stat.Czxid)
}

func TestFailedMultiLeavesNoTrace(t *testing.T) {
	server := start(t, vfs.NewMemory())
	conn := connect(t, server)
	must(conn.Create("/a", []byte("old"), 0, world))
	must(conn.Create("/a/kept", nil, zk.FlagEphemeral, world))
	watcher := openSession(t, server, patience)
	watcher.watch(opGetChildren, "/a")
	before := contents(server)

	results, err := conn.Multi(
		&zk.CreateRequest{Path: "/a/new", Acl: world, Flags: zk.FlagEphemeral},
		&zk.DeleteRequest{Path: "/a/kept"},
		&zk.SetDataRequest{Path: "/a", Data: []byte("new")},
		&zk.CheckVersionRequest{Path: "/a", Version: 0},
		&zk.CreateRequest{Path: "/later", Acl: world},
	)
	wantError(t, err, zk.ErrBadVersion)
	wantError(t, results[2].Error, nil)
	wantError(t, results[3].Error, zk.ErrBadVersion)
	wantEqual(t, results[4].Error.Error(), "unknown error: -2")
	wantEqual(t, contents(server), before)
	wantEqual(t, watcher.events(), nil)

	server.ExpireSession(conn.SessionID())
	wantEqual(t, childrenOf(t, connect(t, server), "/a"), []string{})
}

func TestAccessControl(t *testing.T) {
	server := start(t, vfs.NewMemory())
	owner, stranger := connect(t, server), connect(t, server)
	wantError(t, errorOf(owner.Create("/private", nil, 0, zk.AuthACL(zk.PermAll))), zk.ErrInvalidACL)
	wantError(t, owner.AddAuth("digest", []byte("user:secret")), nil)
	must(owner.Create("/private", nil, 0, append(zk.AuthACL(zk.PermAll), zk.WorldACL(zk.PermRead)...)))
	must(owner.Create("/private/here", nil, 0, []zk.ACL{{Perms: zk.PermRead, Scheme: "ip", ID: "127.0.0.0/8"}}))
	must(owner.Create("/private/there", nil, 0, []zk.ACL{{Perms: zk.PermAll, Scheme: "ip", ID: "192.0.2.1"}}))

	wantError(t, errorOf(stranger.Set("/private", nil, -1)), zk.ErrNoAuth)
	wantError(t, errorOf(stranger.SetACL("/private", world, -1)), zk.ErrNoAuth)
	wantError(t, errorOf(stranger.Create("/private/new", nil, 0, world)), zk.ErrNoAuth)
	wantError(t, stranger.Delete("/private/here", -1), zk.ErrNoAuth)
	dataOf(t, stranger, "/private/here")
	_, _, err := stranger.Get("/private/there")
	wantError(t, err, zk.ErrNoAuth)

	for conn, want := range map[*zk.Conn]string{owner: zk.DigestACL(zk.PermAll, "user", "secret")[0].ID, stranger: "user:x"} {
		acl, _, err := conn.GetACL("/private")
		wantError(t, err, nil)
		wantEqual(t, acl[0].ID, want)
	}
	wantError(t, stranger.AddAuth("unheard-of", nil), zk.ErrAuthFailed)
}

func TestTakenPortIsNamedAndFreesTheDirectory(t *testing.T) {
	address, disk := start(t, vfs.NewMemory()).Address(), vfs.NewMemory()
	_, err := Start(Options{FS: disk, Dir: testDir, Address: address})
	wantMention(t, err, address)
	wantEqual(t, disk.OpenFiles(), 0)
}

func wantMention(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that mentions %q", err, text)
	}
}

func BenchmarkConcurrentCreates(b *testing.B) {
	server := must(Start(Options{Dir: b.TempDir(), Address: anyAddress}))
	defer server.Close()
	conn := connect(b, server)
	b.SetParallelism(32)
	b.RunParallel(func(turns *testing.PB) {
		for turns.Next() {
			must(conn.Create("/n", nil, zk.FlagSequence, world))
		}
	})
}
