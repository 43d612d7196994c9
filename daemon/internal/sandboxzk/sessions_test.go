package sandboxzk

import (
	"testing"
	"time"

	"klamm/daemon/internal/vfs"
)

func TestWatchesFireOnceAndBeforeTheReply(t *testing.T) {
	c := openSession(t, start(t, vfs.NewMemory()), patience)
	c.watch(opExists, "/a")
	c.watch(opGetData, "/b") // Sets nothing, as the node is missing.
	c.watch(opGetChildren, "/")
	c.create("/a", 0)
	wantEqual(t, c.heard, []string{"created /a", "children /"})
	c.create("/b", 0)
	wantEqual(t, len(c.events()), 2)

	c.watch(opGetData, "/a")
	c.watch(opGetChildren2, "/a")
	c.do(opSetData, "/a", "1", anyVersion)
	c.do(opSetData, "/a", "2", anyVersion)
	wantEqual(t, c.events(), []string{"changed /a"})

	c.watch(opExists, "/a")
	c.do(opDelete, "/a", anyVersion)
	c.create("/a", 0)
	c.create("/a/child", 0)
	wantEqual(t, c.events(), []string{"deleted /a"})
}

func TestWatchRevealsNothingAboutAnUnreadableNode(t *testing.T) {
	c := openSession(t, start(t, vfs.NewMemory()), patience)
	c.watch(opExists, "/secret")
	c.watch(opGetChildren, "/")
	c.do(opCreate, "/secret", "", []grant{{mayWrite, schemeWorld, anyone}}, 0)
	wantEqual(t, c.events(), []string{"children /"})
}

func TestReconnectedClientHearsWhatItMissed(t *testing.T) {
	server := start(t, vfs.NewMemory())
	c := openSession(t, server, patience)
	for _, path := range []string{"/changed", "/deleted", "/parent", "/quiet"} {
		c.create(path, 0)
	}
	server.DropConnections()
	c.wantHangUp()
	other := openSession(t, server, patience)
	other.do(opSetData, "/changed", "", anyVersion)
	other.do(opDelete, "/deleted", anyVersion)
	other.create("/parent/child", 0)

	back := resume(t, server, c.session)
	back.do(opSetWatches, c.seenZxid, 3, "/changed", "/deleted", "/quiet", 2, "/parent/child", "/quiet/child", 2, "/parent", "/quiet")
	wantEqual(t, back.events(), []string{"changed /changed", "deleted /deleted", "created /parent/child", "children /parent"})
	other.do(opSetData, "/quiet", "", anyVersion)
	other.create("/quiet/child", 0)
	wantEqual(t, back.events(), []string{"changed /quiet", "created /quiet/child", "children /quiet"})
}

func TestEndOfASessionRemovesItsEphemeralNodes(t *testing.T) {
	for name, end := range map[string]func(*Server, *rawClient){
		"close":  func(_ *Server, c *rawClient) { c.do(opClose) },
		"expire": func(server *Server, c *rawClient) { server.ExpireSession(c.id) },
		"silence": func(server *Server, c *rawClient) {
			short := resume(c.t, server, session{id: c.id, password: c.password, timeout: time.Millisecond})
			wantEqual(c.t, short.timeout, shortestSessionTimeout)
			short.wantHangUp()
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := start(t, vfs.NewMemory())
			owner, watcher := openSession(t, server, patience), openSession(t, server, patience)
			owner.create("/ephemeral", flagEphemeral)
			owner.create("/persistent", 0)
			watcher.watch(opExists, "/ephemeral")
			watcher.watch(opExists, "/persistent")
			end(server, owner)
			owner.wantHangUp()
			wantEqual(t, watcher.events(), []string{"deleted /ephemeral"})
			wantEqual(t, resume(t, server, owner.session).id, 0)
		})
	}
}

func TestEveryRequestPostponesExpiry(t *testing.T) {
	server := start(t, vfs.NewMemory())
	c := openSession(t, server, patience)
	beforePing := time.Now()
	c.do(opPing)
	server.await(func(p *processor) { p.expireSessions(beforePing.Add(patience)) })
	c.do(opPing)
	server.await(func(p *processor) { p.expireSessions(time.Now().Add(patience)) })
	c.wantHangUp()
}

func TestResumingNeedsThePasswordAndOustsTheOldConnection(t *testing.T) {
	server := start(t, vfs.NewMemory())
	first := openSession(t, server, patience)
	wantEqual(t, resume(t, server, session{id: first.id, password: make([]byte, passwordSize)}).id, 0)
	first.do(opPing)
	wantEqual(t, resume(t, server, first.session).id, first.id)
	first.wantHangUp()
}

func TestClientFromAnotherStoresFutureIsTurnedAway(t *testing.T) {
	c := dial(t, start(t, vfs.NewMemory()))
	c.send(0, int64(1)<<40, 1000, int64(0), "")
	c.wantHangUp()
}

func TestSessionsSurviveACrashAndThenExpire(t *testing.T) {
	disk := vfs.NewMemory()
	server := start(t, disk)
	returning, lost := openSession(t, server, patience), openSession(t, server, patience/2)
	returning.create("/returning", flagEphemeral)
	lost.create("/lost", flagEphemeral)

	restarted := start(t, disk.Crash())
	back := resume(t, restarted, returning.session)
	wantEqual(t, back.id, returning.id)
	back.do(opExists, "/lost", true)
	back.do(opExists, "/returning", true)
	restarted.await(func(p *processor) { p.expireSessions(time.Now().Add(patience / 2)) })
	wantEqual(t, back.events(), []string{"deleted /lost"})
}
