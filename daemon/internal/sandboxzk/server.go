// Package sandboxzk is a durable, single-node server of ZooKeeper's client protocol. It lets the sandbox and the tests
// run the same coordination code as production, without Java.
//
// One goroutine owns the tree, and a change is on disk before it is answered. The one lock guards a connection's queue
// of replies.
package sandboxzk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/vfs"
)

const (
	connectionsMax = 1024
	// acceptRetryDelay gives a passing shortage, such as of file descriptors, time to pass.
	acceptRetryDelay = 100 * time.Millisecond
)

// Options say where a Server keeps its data and listens.
type Options struct {
	FS  vfs.FS // nil means vfs.OS
	Dir string
	// Address is host:port. Port 0 picks a free one.
	Address string
	Log     *slog.Logger // nil discards
}

// Server is a running store.
type Server struct {
	listener  *net.TCPListener
	processor *processor
	log       *slog.Logger

	stop    context.CancelFunc
	stopped <-chan struct{}
	workers sync.WaitGroup
	err     error // set by the processor's goroutine, read after workers.Wait
}

// Start opens the store in options.Dir, or creates it, and serves until Close.
func Start(options Options) (*Server, error) {
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	j, err := openJournal(cmp.Or(options.FS, vfs.OS), options.Dir, log)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", options.Address)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the store cannot listen on %s: %w; choose another port", options.Address, err), j.close())
	}

	ctx, stop := context.WithCancel(context.Background())
	s := &Server{listener: listener.(*net.TCPListener), processor: newProcessor(j, log), log: log, stop: stop, stopped: ctx.Done()}
	s.workers.Go(func() { s.accept(ctx) })
	s.workers.Go(func() {
		err := routine.Contain(func() error { return s.processor.run(ctx) })
		if err != nil {
			err = fmt.Errorf("the store stopped because it cannot save a change: %w", err)
			log.Error("the store stopped", "error", err)
		}
		stop()
		s.err = errors.Join(err, listener.Close(), j.close())
	})
	return s, nil
}

// Address is the host and port that the server listens on.
func (s *Server) Address() string { return s.listener.Addr().String() }

// Stopped is closed when the server stops serving: on Close, or because its disk failed. Close says which.
func (s *Server) Stopped() <-chan struct{} { return s.stopped }

// Close stops the server. Sessions stay open, to be resumed or to expire after the next Start.
func (s *Server) Close() error {
	s.stop()
	s.workers.Wait()
	return s.err
}

// ExpireSession ends a session as if it had timed out. When it returns, the session's ephemeral nodes are gone.
func (s *Server) ExpireSession(id int64) {
	s.await(func(p *processor) {
		if expiring := p.tree.sessions[id]; expiring != nil {
			p.endSession(expiring)
		}
	})
}

// DropConnections hangs up on every session's client, and leaves the sessions open.
// Requests in flight may be carried out, but get no reply.
func (s *Server) DropConnections() {
	s.await(func(p *processor) {
		for _, open := range p.tree.sessions {
			if c := open.client; c != nil {
				p.hangUp(c)
				p.hold(c).bytes = nil
			}
		}
	})
}

// submit queues a task for the processor's goroutine, unless the server stops first.
func (s *Server) submit(task func()) {
	select {
	case s.processor.tasks <- task:
	case <-s.stopped:
	}
}

// await runs a task and waits until its changes are durable.
func (s *Server) await(task func(*processor)) {
	p, synced := s.processor, make(chan struct{})
	s.submit(func() {
		task(p)
		p.afterSync = append(p.afterSync, func() { close(synced) })
	})
	select {
	case <-synced:
	case <-s.stopped:
	}
}

// accept leaves connections beyond connectionsMax waiting in the kernel's backlog.
func (s *Server) accept(ctx context.Context) {
	open := make(chan struct{}, connectionsMax)
	for {
		select {
		case open <- struct{}{}:
		case <-ctx.Done():
			return
		}
		socket, err := s.listener.AcceptTCP()
		switch {
		case err == nil:
			s.workers.Go(func() {
				s.serve(ctx, socket)
				<-open
			})
		case ctx.Err() == nil:
			s.log.Warn("the store cannot accept a connection", "error", err)
			time.Sleep(acceptRetryDelay)
			<-open
		}
	}
}
