// Package zkclient is a careful ZooKeeper client: sessions, reads, watches and atomic commits. It knows nothing of
// Kafka's znodes, which are in zkstore. It alone imports the ZooKeeper library, and shields the rest of Klamm from that
// library's habits.
//
// Invariants:
//   - A Session is exactly one ZooKeeper session. The library would open another after an expiry and send the queued
//     writes on it, so the dialer refuses to redial.
//   - A commit whose answer is lost is read back, and sent again only if it is missing.
//   - A Watcher may report a change that did not happen, but misses none while the session lives.
//
// Lock order: Session.mu, then watchTable.mu. link.mu is taken alone. None is held across a request.
package zkclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/routine"
)

const (
	// defaultSessionTimeout is Kafka's.
	defaultSessionTimeout = 18 * time.Second
	// farewellTimeout is how long Close waits for ZooKeeper to confirm the end of the session.
	farewellTimeout = 750 * time.Millisecond
)

// Options says where ZooKeeper is and how patient to be with it.
type Options struct {
	Connect        string        // host:port,host:port/chroot
	SessionTimeout time.Duration // default 18 s
	ConnectTimeout time.Duration // default SessionTimeout
	CreateChroot   bool          // otherwise a missing chroot is ErrNoChroot
	FailFast       bool          // give up before ConnectTimeout if every server refuses the connection
	Log            *slog.Logger  // may be nil
	Access         auth.ZooKeeper
	Protection     Protection
	ProtectAsFound bool // protect new znodes also if the brokers protect theirs
}

// Session is exactly one ZooKeeper session. Its calls ride out a lost
// connection, and fail with ErrExpired once it has expired or been closed.
// A write whose context ends first may still take effect.
type Session struct {
	options  Options
	servers  []string
	chroot   string
	protects bool // new znodes get ACLs
	id       int64
	conn     *zk.Conn
	link     *link
	watches  watchTable

	newestRead atomic.Int64 // the creation zxid of the youngest znode read so far

	ended      <-chan struct{}
	end        context.CancelFunc
	goroutines sync.WaitGroup

	mu          sync.Mutex
	connected   chan struct{} // closed while a server has the session
	connections int           // how often a server has accepted the session
}

// Connect begins a session.
func Connect(ctx context.Context, options Options) (*Session, error) {
	servers, chroot, err := parseConnect(options.Connect)
	if err != nil {
		return nil, err
	}
	options.SessionTimeout = cmp.Or(options.SessionTimeout, defaultSessionTimeout)
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, options.SessionTimeout)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))

	s, err := begin(ctx, servers, chroot, options)
	if err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{s.identify, s.enterChroot, s.imitateBrokers} {
		if err := step(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	s.spawn(s.giveUpIfForgotten)
	return s, nil
}

func begin(ctx context.Context, servers []string, chroot string, options Options) (*Session, error) {
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	// There must be time to try every server, even if all but one are silent.
	handshakeTimeout := min(options.SessionTimeout, options.ConnectTimeout) / time.Duration(len(servers)+1)
	s := &Session{
		options: options, servers: servers, chroot: chroot, protects: options.Access.Protect, link: newLink(lifetime, options.Access.Dialer, handshakeTimeout),
		ended: lifetime.Done(), end: end, connected: make(chan struct{}),
	}
	conn, events, err := zk.Connect(servers, options.SessionTimeout, zk.WithHostProvider(s.link), zk.WithDialer(s.link.dial),
		zk.WithEventCallback(s.onEvent), zk.WithLogger(libraryLog{options.Log}), zk.WithLogInfo(false))
	if err != nil {
		end()
		return nil, fmt.Errorf("connect to ZooKeeper at %s: %w", options.Connect, err)
	}
	s.conn = conn
	s.goroutines.Go(func() { s.tearDownWhenEnded(events) })

	var refused <-chan struct{}
	if options.FailFast {
		refused = s.link.allRefused
	}
	select {
	case <-s.whenConnected():
		s.id = conn.SessionID()
		return s, nil
	case <-ctx.Done():
		err = fmt.Errorf("connect to ZooKeeper at %s: %w", options.Connect, ctx.Err())
	case <-refused:
		err = s.unreachable()
	case <-s.ended:
		err = s.unreachable()
	case <-time.After(options.ConnectTimeout):
		err = s.unreachable()
	}
	s.Close()
	return nil, err
}

func (s *Session) unreachable() error {
	return fmt.Errorf("%w at %s: %s", ErrUnreachable, s.options.Connect, s.link.describeFaults())
}

func (s *Session) enterChroot(ctx context.Context) error {
	if s.chroot == "" {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, s.options.ConnectTimeout)
	defer cancel()
	doubt := doubtAbout(s.chroot)
	if doubt != "" {
		s.options.Log.Warn("this chroot may not be what was meant; an existing cluster must keep it all the same", "chroot", s.chroot, "cause", doubt)
	}
	_, err := s.Get(bounded, "/")
	switch {
	case errors.Is(err, ErrNoNode) && s.options.CreateChroot:
		return s.createAbsolute(bounded, s.chroot)
	case errors.Is(err, ErrNoNode):
		return fmt.Errorf("%w: there is no %s in ZooKeeper at %s; %s",
			ErrNoChroot, s.chroot, s.options.Connect, cmp.Or(doubt, "check it against the brokers' zookeeper.connect"))
	case err != nil && ctx.Err() == nil && bounded.Err() != nil:
		return s.unreachable()
	}
	return err
}

// ID is the number by which ZooKeeper knows the session.
func (s *Session) ID() int64 { return s.id }

// Log is the session's logger, which is never nil.
func (s *Session) Log() *slog.Logger { return s.options.Log }

// Expired is closed when the session has expired or been closed.
func (s *Session) Expired() <-chan struct{} { return s.ended }

// Close ends the session, which removes its ephemeral znodes. It is prompt even when ZooKeeper is down.
func (s *Session) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.goroutines.Wait()
}

// Outage is nil while a server has the session. Otherwise it is an ErrUnreachable that says why none has.
func (s *Session) Outage() error {
	if isClosed(s.whenConnected()) {
		return nil
	}
	return s.unreachable()
}

// spawn runs work in a goroutine that Close waits for, unless the session has ended.
func (s *Session) spawn(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isClosed(s.ended) {
		s.goroutines.Go(work)
	}
}

func (s *Session) tearDownWhenEnded(events <-chan zk.Event) {
	<-s.ended
	if !isClosed(s.whenConnected()) {
		s.link.hangUp()
		<-s.link.parked // from anywhere else, the library takes a second to close
	}
	impatience := time.AfterFunc(farewellTimeout, s.link.hangUp)
	s.conn.Close()
	impatience.Stop()
	s.link.hangUp()
	for range events { // the library closes the channel as its last act
	}
}

// onEvent runs in the library's goroutines and must not block. The library's
// event channel is no use instead: it drops whatever does not fit.
func (s *Session) onEvent(event zk.Event) {
	if event.Type != zk.EventSession {
		s.watches.fire(event)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	wasConnected := isClosed(s.connected)
	switch {
	case event.State == zk.StateExpired:
		s.options.Log.Warn("the ZooKeeper session has expired")
		s.end()
	case event.State == zk.StateHasSession && !wasConnected:
		close(s.connected)
		if s.connections++; s.connections > 1 {
			s.options.Log.Info("reconnected to ZooKeeper", "server", event.Server)
			s.watches.fireAll()
		}
	case event.State == zk.StateDisconnected && wasConnected:
		s.connected = make(chan struct{})
		if !isClosed(s.ended) {
			s.options.Log.Warn("lost the connection to ZooKeeper; reconnecting", "server", event.Server)
		}
	}
}

func (s *Session) whenConnected() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connected
}

// giveUpIfForgotten ends a session that ZooKeeper will neither take back nor
// declare expired, as happens when its data was wiped or restored from a
// backup. The sign is that it goes on granting new sessions meanwhile. A mere
// outage ends nothing, however long: the session is still good afterwards.
func (s *Session) giveUpIfForgotten() {
	ticker := time.NewTicker(s.options.SessionTimeout / 2)
	defer ticker.Stop()
	suspectedAt := 0 // the value of connections when a new session was last granted in place of ours
	for {
		select {
		case <-s.ended:
			return
		case <-ticker.C:
		}
		if !s.link.turnedAway() || !s.grantsNewSession() {
			continue
		}
		s.mu.Lock()
		if !isClosed(s.connected) && !isClosed(s.ended) {
			if suspectedAt == s.connections {
				s.options.Log.Error("ZooKeeper grants new sessions but turns this one away; its data may have been wiped or rolled back")
				s.end()
			}
			suspectedAt = s.connections
		}
		s.mu.Unlock()
	}
}

// beginAnother begins a short-lived session with the same servers. It logs nothing.
func (s *Session) beginAnother(ctx context.Context) (*Session, error) {
	options := s.options
	options.FailFast, options.Log = true, slog.New(slog.DiscardHandler)
	return begin(ctx, s.servers, "", options)
}

func (s *Session) grantsNewSession() bool {
	probe, err := s.beginAnother(s.link.session)
	if err != nil {
		s.options.Log.Debug("ZooKeeper is not serving", "error", err)
		return false
	}
	probe.Close()
	return true
}

// attempt sends one request once a server has the session. It returns
// ErrConnectionLost if no answer came, in which case a write may have happened.
func attempt[T any](ctx context.Context, s *Session, request func() (T, error)) (T, error) {
	var none T
	select {
	case <-s.whenConnected():
	case <-s.ended:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}

	// The library takes no context, so it is waited for from the side.
	var (
		answer T
		err    error
		done   = make(chan struct{})
	)
	s.spawn(func() {
		err = routine.Contain(func() (err error) {
			answer, err = request()
			return err
		})
		close(done)
	})
	select {
	case <-done:
	case <-s.ended:
		return none, ErrExpired
	case <-ctx.Done():
		return none, ctx.Err()
	}
	switch {
	case errors.Is(err, zk.ErrSessionExpired):
		s.mu.Lock()
		defer s.mu.Unlock()
		s.end()
		return none, ErrExpired
	case isConnectionLoss(err):
		return none, ErrConnectionLost
	}
	return answer, err
}

// persist repeats a request that is safe to repeat until it is answered.
func persist[T any](ctx context.Context, s *Session, path string, request func() (T, error)) (T, error) {
	for {
		answer, err := attempt(ctx, s, request)
		if !errors.Is(err, ErrConnectionLost) {
			return answer, errorAt(path, err)
		}
	}
}

// absolute puts the chroot before a path.
func (s *Session) absolute(path string) string {
	if path == "/" && s.chroot != "" {
		return s.chroot
	}
	return s.chroot + path
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// libraryLog keeps the library from writing to the global logger.
type libraryLog struct{ log *slog.Logger }

func (l libraryLog) Printf(format string, args ...any) {
	l.log.Debug("ZooKeeper library", "said", fmt.Sprintf(format, args...))
}
