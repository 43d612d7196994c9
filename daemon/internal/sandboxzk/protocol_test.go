package sandboxzk

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/vfs"
)

// rawClient shows what a client library hides: the order of frames, and the handshake.
// It sends no pings and never reconnects.
type rawClient struct {
	t      *testing.T
	socket net.Conn
	session
	seenZxid int64
	heard    []string
}

// encode builds a message from fields of Jute's types.
func encode(fields ...any) (e encoder) {
	for _, field := range fields {
		switch field := field.(type) {
		case int:
			e.count(field)
		case opcode:
			e.int32(int32(field))
		case int64:
			e.int64(field)
		case bool:
			e.bool(field)
		case string:
			e.string(field)
		case []byte:
			e.buffer(field)
		case []grant:
			e.acl(field)
		default:
			panic(fmt.Sprintf("cannot encode a %T", field))
		}
	}
	return e
}

func dial(t *testing.T, server *Server) *rawClient {
	t.Helper()
	socket := must(net.Dial("tcp", server.Address()))
	t.Cleanup(func() { wantError(t, socket.Close(), nil) })
	wantError(t, socket.SetDeadline(time.Now().Add(patience)), nil)
	return &rawClient{t: t, socket: socket}
}

func openSession(t *testing.T, server *Server, timeout time.Duration) *rawClient {
	t.Helper()
	return resume(t, server, session{timeout: timeout})
}

func resume(t *testing.T, server *Server, s session) *rawClient {
	t.Helper()
	c := dial(t, server)
	c.send(0, int64(0), int(s.timeout.Milliseconds()), s.id, s.password)
	reply := decoder{rest: must(readFrame(c.socket))}
	_, c.timeout, c.id, c.password = reply.int32(), reply.milliseconds(), reply.int64(), reply.buffer()
	return c
}

func (c *rawClient) send(fields ...any) { must(c.socket.Write(encode([]byte(encode(fields...))))) }

// call sends a request and notes the notifications that come before its reply.
func (c *rawClient) call(op opcode, fields ...any) status {
	c.send(append([]any{1, op}, fields...)...)
	for {
		reply := decoder{rest: must(readFrame(c.socket))}
		xid, zxid, outcome := reply.int32(), reply.int64(), status(reply.int32())
		if xid != notificationXID {
			c.seenZxid = zxid
			return outcome
		}
		kind, _, path := reply.int32(), reply.int32(), reply.string()
		c.heard = append(c.heard, []string{1: "created", "deleted", "changed", "children"}[kind]+" "+path)
	}
}

func (c *rawClient) do(op opcode, fields ...any) {
	c.t.Helper()
	wantEqual(c.t, c.call(op, fields...), statusOK)
}

func (c *rawClient) create(path string, flags int) { c.do(opCreate2, path, "data", openACL, flags) }
func (c *rawClient) watch(op opcode, path string)  { c.call(op, path, true) }

func (c *rawClient) events() (heard []string) {
	c.do(opPing)
	heard, c.heard = c.heard, nil
	return heard
}

func (c *rawClient) wantHangUp() {
	c.t.Helper()
	wantEqual(c.t, string(must(io.ReadAll(c.socket))), "")
}

func TestFourLetterWords(t *testing.T) {
	server := start(t, vfs.NewMemory())
	for word, want := range map[string]string{"ruok": "imok", "srvr\n": "Mode: standalone\nNode count: 4\n"} {
		c := dial(t, server)
		must(io.WriteString(c.socket, word))
		wantError(t, c.socket.(*net.TCPConn).CloseWrite(), nil)
		if got := string(must(io.ReadAll(c.socket))); !strings.HasSuffix(got, want) {
			t.Errorf("%q was answered with %q", word, got)
		}
	}
}

func TestFrameLimit(t *testing.T) {
	c := openSession(t, start(t, vfs.NewMemory()), patience)
	overhead := len(encode(1, opSetData, "/", "", anyVersion))
	c.do(opSetData, "/", make([]byte, frameBytesMax-overhead), anyVersion)
	must(c.socket.Write(encode(frameBytesMax + 1)))
	c.wantHangUp()
}

func TestBadRequestsAreRefusedAndTheSessionGoesOn(t *testing.T) {
	c := openSession(t, start(t, vfs.NewMemory()), patience)
	for _, path := range []string{"", "relative", "/.", "/..", "//", "/zookeeper/", "/nul\x00", "/\xff", "/\U0001F600"} {
		wantEqual(t, c.call(opCreate, path, "", openACL, 0), statusBadArguments)
		wantEqual(t, c.call(opSetData, path, "", anyVersion), statusBadArguments)
	}
	wantEqual(t, c.call(opCreate, "/a", "", openACL, 4), statusBadArguments)
	wantEqual(t, c.call(opCreate, "/a", "", 1<<30), statusMarshallingError)
	wantEqual(t, c.call(opMulti, opCreate, false, -1, "/a", "", openACL, 0), statusMarshallingError)
	wantEqual(t, c.call(999), statusUnimplemented)
	wantEqual(t, c.call(opExists, "/a", false), statusNoNode)
}

// Whatever a client sends, the file must rebuild exactly the tree that was being served.
func FuzzRequests(f *testing.F) {
	script := func(requests ...encoder) (frames encoder) {
		for _, request := range requests {
			frames.buffer(request)
		}
		return frames
	}
	hello := encode(0, int64(0), 1000, int64(0), "", false)
	f.Add([]byte(script(hello,
		encode(1, opCreate2, "/a", "x", openACL, 0), encode(2, opGetChildren2, "/a", true), encode(3, opGetData, "/a", true),
		encode(4, opCreate, "/a/", "", openACL, 3), encode(5, opSetACL, "/a", openACL, 0), encode(6, opGetACL, "/a"), encode(7, opClose))))
	f.Add([]byte(script(hello,
		encode(1, opAuth, 0, "digest", "u:p"), encode(2, opSetWatches, int64(0), 1, "/", 1, "/a", 1, "/"),
		encode(3, opMulti, opCreate, false, -1, "/a", "", []grant{{mayDoAll, schemeAuth, ""}}, 1, opSetData, false, -1, "/", "x", 0,
			opDelete, false, -1, "/a", 0, opCheck, false, -1, "/", 0, opError, true, -1))))
	f.Fuzz(func(t *testing.T, frames []byte) {
		disk, log := vfs.NewMemory(), slog.New(slog.DiscardHandler)
		p := newProcessor(must(openJournal(disk, testDir, log)), log)
		c := &client{deliver: func(output) {}}
		for input := (decoder{rest: frames}); input.more(); {
			p.receive(c, input.buffer())
			wantError(t, p.commit(), nil)
		}
		recovered, _, err := decodeFile(must(vfs.ReadFile(disk.Crash(), storePath)))
		wantError(t, err, nil)
		wantEqual(t, describe(recovered), describe(p.tree))
		p.hangUp(c)
		wantEqual(t, len(p.watchers), 0)
	})
}

func TestClientThatNeverReadsIsCutOff(t *testing.T) {
	var cause error
	c := &connection{end: func(err error) { cause = err }, unsent: output{bytes: make(encoder, unsentBytesMax+1)}}
	c.enqueue(output{bytes: encoder("more")})
	wantError(t, cause, errSlowReader)
}
