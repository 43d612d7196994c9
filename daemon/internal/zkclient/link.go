package zkclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/routine"
)

var redialBackoff = routine.Backoff{First: 20 * time.Millisecond, Max: time.Second}

const firstDialTimeout = time.Second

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
