package zkclient

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/routine"
)

var redialBackoff = routine.Backoff{First: 20 * time.Millisecond, Max: time.Second}

const (
	firstDialTimeout = time.Second
	lengthBytes      = 4
	// greetingBytesMax is far more than ZooKeeper's answer to a handshake takes.
	greetingBytesMax = 256
)

var (
	errNoGreeting   = errors.New("accepted the connection but granted no session; is it ZooKeeper, and has it a quorum?")
	errNotZooKeeper = errors.New("answered, but is not ZooKeeper")
	errRefused      = errors.New("ZooKeeper refused the request")
)

// link is the library's host provider and dialer. It resolves names on every
// dial, paces redials, cuts off silent servers, and never dials again once the
// session has ended, since the library would quietly begin another.
type link struct {
	session          context.Context //nolint:containedctx // the library's dialer takes none
	dialer           auth.Dialer
	handshakeTimeout time.Duration
	allRefused       chan struct{} // closed once every server has refused a connection
	parked           chan struct{} // receives when the library asks for a server after the session has ended
	zxid             atomic.Int64  // the latest that a reply has shown

	mu       sync.Mutex
	servers  []string
	next     int
	attempts int              // since the session was last connected
	faults   map[string]error // each server's latest
	refused  bool
	socket   *libraryConn
	cutOff   *time.Timer
}

func newLink(session context.Context, dialer auth.Dialer, handshakeTimeout time.Duration) *link {
	return &link{
		session: session, dialer: dialer, handshakeTimeout: handshakeTimeout,
		allRefused: make(chan struct{}), parked: make(chan struct{}, 1), faults: map[string]error{},
	}
}

// Init takes the servers, which the library has shuffled.
func (l *link) Init(servers []string) error {
	l.servers = servers
	return nil
}

// Len counts the servers.
func (l *link) Len() int { return len(l.servers) }

// Next picks a server, pausing after each fruitless round. The library looks
// for its own Close only when told that a round is over, and otherwise sleeps
// a whole second, so it is told that only once the session has ended.
func (l *link) Next() (server string, roundOver bool) {
	l.mu.Lock()
	server = l.servers[l.next]
	l.next = (l.next + 1) % len(l.servers)
	rounds, startsRound := l.attempts/len(l.servers), l.attempts%len(l.servers) == 0
	l.attempts++
	l.mu.Unlock()

	if rounds > 0 && startsRound {
		redialBackoff.Wait(l.session, rounds-1)
	}
	if l.session.Err() == nil {
		return server, false
	}
	routine.Signal(l.parked)
	// The library's Close waits a second unless its request is queued by the time we return.
	time.Sleep(redialBackoff.First)
	return server, true
}

// Connected is called when a server has accepted the session.
func (l *link) Connected() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cutOff.Stop()
	l.attempts = 0
	clear(l.faults)
}

// dialTimeout starts short, since a server that is still starting listens and stays silent, and doubles with each fruitless round.
func (l *link) dialTimeout() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	rounds := max(l.attempts-1, 0) / len(l.servers)
	return min(firstDialTimeout<<min(rounds, 10), l.handshakeTimeout)
}

func (l *link) dial(_, server string, _ time.Duration) (net.Conn, error) {
	l.hangUp()
	dialTimeout := l.dialTimeout()
	ctx, cancel := context.WithTimeout(l.session, dialTimeout)
	defer cancel()
	socket, err := l.dialer.Dial(ctx, server)
	if err != nil {
		l.noteFault(server, err)
		return nil, err
	}
	l.noteFault(server, errNoGreeting)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.session.Err(); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	l.socket = &libraryConn{Conn: socket, link: l, server: server, zxid: uint64(l.zxid.Load())}
	l.cutOff = time.AfterFunc(dialTimeout, func() { _ = socket.Close() })
	return l.socket, nil
}

// hangUp closes the current socket, which the library may have closed already.
func (l *link) hangUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.socket != nil {
		l.cutOff.Stop()
		_ = l.socket.Close()
		l.socket = nil
	}
}

func (l *link) noteFault(server string, fault error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if failed, ok := errors.AsType[*net.OpError](fault); ok && failed.Op == "dial" {
		fault = failed.Err
	}
	l.faults[server] = fault
	for _, server := range l.servers {
		if !isRefusal(l.faults[server]) {
			return
		}
	}
	if !l.refused {
		l.refused = true
		close(l.allRefused)
	}
}

// isRefusal reports whether waiting is unlikely to help.
func isRefusal(fault error) bool {
	lookup, ok := errors.AsType[*net.DNSError](fault)
	return ok && lookup.IsNotFound || errors.Is(fault, syscall.ECONNREFUSED) || errors.Is(fault, errNotZooKeeper) ||
		errors.Is(fault, auth.ErrRejected) || errors.Is(fault, errLoginRefused)
}

// turnedAway reports whether some server listens and yet does not take the session.
func (l *link) turnedAway() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(l.faults)), errNoGreeting)
}

// describeFaults says what each server did when it was last tried.
func (l *link) describeFaults() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines []string
	for _, server := range slices.Sorted(slices.Values(l.servers)) {
		fault := "no answer"
		if l.faults[server] != nil {
			fault = l.faults[server].Error()
		}
		if len(l.servers) > 1 {
			fault = fmt.Sprintf("%s: %s", server, fault)
		}
		lines = append(lines, fault)
	}
	return strings.Join(lines, "; ")
}

// libraryConn stands between the library and a server, and makes up for three of the library's faults.
//
// The library allocates whatever length a server states first, so that is checked here. And it keeps the last zxid in a
// field that two goroutines use with no lock. So it is never shown a zxid: the link keeps that, and it is written into
// the two requests that need it. Last, it can block for good if it is closed while a request cannot be written, so it
// hears of that failure only from its next read.
type libraryConn struct {
	net.Conn
	link   *link
	server string
	zxid   uint64 // the last that the session had seen before this connection

	asked, greeted bool
	greeting       []byte // what the library has yet to read of it
	unreadBytes    int    // of the frame being read
	atHeader       bool   // the next bytes are a reply's xid and zxid
}

func (c *libraryConn) Write(frame []byte) (int, error) {
	const opcodeAt, setWatches = 8, 101 // after the length and the xid
	if !c.asked {
		c.asked = true
		binary.BigEndian.PutUint64(frame[8:], c.zxid) // so that a server that is behind refuses the session
		return c.Conn.Write(frame)
	}
	if binary.BigEndian.Uint32(frame[opcodeAt:]) == setWatches {
		binary.BigEndian.PutUint64(frame[opcodeAt+4:], c.zxid) // so that the watches fire for what changed meanwhile
	}
	if _, err := c.Conn.Write(frame); err != nil {
		// The library would answer the request now and again when the connection ends. Together with the answer
		// that its Close gives, that is one more than the request's channel holds.
		c.link.noteFault(c.server, errors.Join(err, Ignore(c.Close(), net.ErrClosed)))
	}
	return len(frame), nil
}

// Read relies on the library's asking for a frame's length, and then for the rest of it.
func (c *libraryConn) Read(buffer []byte) (count int, err error) {
	const headerBytes = 12
	switch {
	case !c.greeted:
		if c.greeting, err = c.readGreeting(); err != nil {
			return 0, err
		}
		c.greeted = true
		fallthrough
	case len(c.greeting) > 0:
		count = copy(buffer, c.greeting)
		c.greeting = c.greeting[count:]
		return count, nil
	case c.unreadBytes == 0:
		count, err = io.ReadFull(c.Conn, buffer[:lengthBytes])
		c.unreadBytes, c.atHeader = int(binary.BigEndian.Uint32(buffer))+count, true
	case c.atHeader && len(buffer) >= headerBytes:
		count, err = io.ReadFull(c.Conn, buffer[:headerBytes])
		if zxid := int64(binary.BigEndian.Uint64(buffer[4:])); err == nil && zxid > c.link.zxid.Load() {
			c.link.zxid.Store(zxid)
		}
		clear(buffer[4:headerBytes])
		c.atHeader = false
	default:
		count, err = c.Conn.Read(buffer)
	}
	c.unreadBytes -= count
	return count, err
}

// readGreeting returns the server's first frame, once this connection is logged in if it is to be.
func (c *libraryConn) readGreeting() ([]byte, error) {
	frame := make([]byte, lengthBytes, greetingBytesMax)
	if _, err := io.ReadFull(c.Conn, frame); err != nil {
		if auth.IsAlert(err) {
			c.link.noteFault(c.server, fmt.Errorf("%w: %w", auth.ErrRejected, err))
		}
		return nil, err
	}
	const timeoutAt, sessionAt = 8, 12
	sizeBytes := lengthBytes + int64(binary.BigEndian.Uint32(frame))
	if sizeBytes > greetingBytesMax || sizeBytes < sessionAt {
		c.link.noteFault(c.server, errNotZooKeeper)
		return nil, errNotZooKeeper
	}
	frame = frame[:sizeBytes]
	_, err := io.ReadFull(c.Conn, frame[lengthBytes:])
	// A timeout of 0 says that the session has expired.
	if err == nil && c.link.dialer.SASL != nil && binary.BigEndian.Uint32(frame[timeoutAt:]) != 0 {
		if err = c.logIn(); err != nil {
			c.link.noteFault(c.server, err)
		}
	}
	return frame, err
}

// exchange makes a request that the library cannot, while the library has none open. It returns the body of the answer.
func (c *libraryConn) exchange(opcode int32, body []byte, replyBytesMax int64) (*kbin.Reader, error) {
	const xid, headerBytes = 1, 16
	request := append(kbin.AppendInt32(kbin.AppendInt32(nil, xid), opcode), body...)
	if _, err := c.Conn.Write(kbin.AppendBytes(nil, request)); err != nil {
		return nil, err
	}
	var sizeBytes uint32
	if err := binary.Read(c.Conn, binary.BigEndian, &sizeBytes); err != nil {
		return nil, err
	} else if sizeBytes < headerBytes || int64(sizeBytes) > headerBytes+replyBytesMax {
		return nil, errNotZooKeeper
	}
	reply := &kbin.Reader{Src: make([]byte, sizeBytes)}
	if _, err := io.ReadFull(c.Conn, reply.Src); err != nil {
		return nil, err
	}
	if _, _, code := reply.Int32(), reply.Int64(), reply.Int32(); code != 0 { // after the xid and a zxid
		return nil, fmt.Errorf("%w: error %d", errRefused, code)
	}
	return reply, nil
}
