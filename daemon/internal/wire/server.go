package wire

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/routine"
)

// budgetBytesDefault bounds the requests being read or handled when queued.max.request.bytes does not.
const budgetBytesDefault = 128 << 20

// greetingTime is how long a stopping broker stays with a connection that has only just arrived.
const greetingTime = 100 * time.Millisecond

// Server serves a broker's listeners under one set of limits.
type Server struct {
	handler  Handler
	settings *config.Live
	log      *slog.Logger

	clients, replication *lane
	outbox               outbox
	quotas               connectionQuotas
	rates                *quota.Manager
	complaints           *rate.Limiter // so that a misbehaving client cannot flood the log
}

// NewServer returns a server with no listeners yet.
func NewServer(handler Handler, settings *config.Live, log *slog.Logger) *Server {
	broker := settings.Broker()
	budgetBytes := broker.QueuedRequestBytesMax
	if budgetBytes <= 0 {
		budgetBytes = budgetBytesDefault
	}
	budgetBytes = max(budgetBytes, int64(broker.RequestBytesMax))
	return &Server{
		handler:     handler,
		settings:    settings,
		log:         log,
		clients:     newLane(int(budgetBytes)),
		replication: newLane(int(budgetBytes)),
		quotas:      connectionQuotas{accepted: map[*accepted]struct{}{}, byAddress: map[netip.Addr]int{}, byListener: map[string]int{}, totals: map[string]ConnectionCounts{}},
		rates:       quota.NewManager(settings),
		complaints:  rate.NewLimiter(1, 20),
	}
}

// Limited holds new connections to the stored quotas too, and not only to the broker's settings.
func (s *Server) Limited(quotas *quota.Manager) *Server {
	s.rates = quotas
	return s
}

// Serve accepts connections and lets them in through the gate. When ctx ends, it closes the listener and waits for them.
func (s *Server) Serve(ctx context.Context, name string, listener net.Listener, gate *auth.Gate) {
	var connections sync.WaitGroup
	defer connections.Wait()
	defer context.AfterFunc(ctx, func() { closeQuietly(listener) })()
	// Connections outlast the listener, and the newest has time to say hello. Clients take a
	// refusal for a broker that is gone, but a hang-up on their first request for a wrong setting.
	open, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	var lastArrival time.Time
	defer func() {
		time.Sleep(greetingTime - min(time.Since(lastArrival), greetingTime))
		hangUp()
	}()

	for {
		socket, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Usually the limit on open files, which passes as connections end.
			s.complain("cannot accept a connection", "listener", name, "error", err)
			time.Sleep(50 * time.Millisecond)
		default:
			if pause := s.rates.Accept(name); pause > 0 {
				routine.Pause(ctx, pause)
			}
			serving, end := context.WithCancel(open)
			arrival := &accepted{listener: name, address: addressOf(socket), at: time.Now(), close: func() { end(); closeQuietly(socket) }}
			surplus, err := s.enter(ctx, arrival)
			if err != nil {
				s.complain("refusing a connection", "client", socket.RemoteAddr(), "cause", err)
				arrival.close()
				continue
			}
			lastArrival = arrival.at
			holdFor := s.rates.Connect(arrival.address)
			connections.Go(func() {
				defer s.quotas.leave(arrival)
				defer arrival.close()
				if holdFor > 0 {
					s.complain("refusing a connection", "client", socket.RemoteAddr(), "cause", "its address is over its connection_creation_rate")
					routine.Pause(serving, holdFor)
					return
				}
				newConnection(s, name, gate, socket, arrival).serve(serving)
			})
			if surplus != nil {
				s.complain("closing the least used connection to make room for a new one; raise the limit on open files (ulimit -n) to keep more",
					"client", surplus.address, "connections", s.settings.Broker().Descriptors.Connections)
				surplus.close()
			}
		}
	}
}

func (s *Server) complain(message string, args ...any) {
	if s.complaints.Allow() {
		s.log.Warn(message, args...)
	}
}

// closeQuietly closes a socket. Nothing is buffered in one, so an error says only that it was closed already.
func closeQuietly(socket interface{ Close() error }) { _ = socket.Close() }

// deadlineAfter is the zero time, which means none, for a timeout that is off or endless.
func deadlineAfter(timeout time.Duration) time.Time {
	if timeout <= 0 || timeout == config.Forever {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}
