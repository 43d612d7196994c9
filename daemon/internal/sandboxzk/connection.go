package sandboxzk

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"klamm/daemon/internal/routine"
)

const (
	// unansweredMax is how many of a connection's requests may await their replies. Then we stop reading it.
	unansweredMax = 64
	// unsentBytesMax cuts off a client that does not read. Notifications come unasked, so they need this limit.
	unsentBytesMax   = 128 << 20
	handshakeTimeout = 10 * time.Second
	writeTimeout     = 30 * time.Second
)

var (
	errFrameTooLarge = fmt.Errorf("it sent a message longer than %d bytes, or does not speak ZooKeeper's protocol", frameBytesMax)
	errSlowReader    = errors.New("it does not read its replies")
)

// connection moves bytes between a socket and the processor, which therefore never waits for a client.
type connection struct {
	server     *Server
	socket     *net.TCPConn
	client     *client
	end        context.CancelCauseFunc
	unanswered chan struct{}
	wake       chan struct{}

	mutex  sync.Mutex
	unsent output
}

// serve returns when the connection has ended.
func (s *Server) serve(ctx context.Context, socket *net.TCPConn) {
	ctx, end := context.WithCancelCause(ctx)
	c := &connection{
		server: s, socket: socket, end: end,
		unanswered: make(chan struct{}, unansweredMax), wake: make(chan struct{}, 1),
	}
	c.client = &client{deliver: c.enqueue}
	if peer, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		c.client.address = peer.AddrPort().Addr().Unmap()
	}

	var workers sync.WaitGroup
	workers.Go(func() { end(routine.Contain(func() error { return c.writeReplies(ctx) })) })
	workers.Go(func() {
		if err := routine.Contain(func() error { return c.readRequests(ctx) }); !errors.Is(err, io.EOF) {
			end(err)
		}
		// A client that has only stopped sending still gets its replies.
		s.submit(func() { s.processor.hangUp(c.client) })
	})
	<-ctx.Done()
	err := errors.Join(context.Cause(ctx), socket.Close())
	workers.Wait()

	if errors.Is(err, errFrameTooLarge) || errors.Is(err, errSlowReader) || errors.Is(err, routine.ErrInternal) {
		s.log.Warn("closed a connection to the store", "client", socket.RemoteAddr(), "reason", err)
	} else {
		s.log.Debug("a connection to the store ended", "client", socket.RemoteAddr(), "reason", err)
	}
}

func (c *connection) readRequests(ctx context.Context) error {
	reader, p := bufio.NewReader(c.socket), c.server.processor
	if err := c.socket.SetReadDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	start, err := reader.Peek(4)
	if err != nil {
		return err
	}
	if word := string(start); commands[word] != nil {
		c.server.submit(func() { p.answerCommand(c.client, word) })
		return io.EOF
	}
	if err := c.forwardFrame(ctx, reader); err != nil {
		return err
	}
	// From here on, it is the session's expiry that ends a silent connection.
	err = c.socket.SetReadDeadline(time.Time{})
	for err == nil {
		err = c.forwardFrame(ctx, reader)
	}
	return err
}

func (c *connection) forwardFrame(ctx context.Context, reader io.Reader) error {
	select {
	case c.unanswered <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	frame, err := readFrame(reader)
	if err == nil {
		c.server.submit(func() { c.server.processor.receive(c.client, frame) })
	}
	return err
}

func readFrame(reader io.Reader) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(reader, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > frameBytesMax {
		return nil, errFrameTooLarge
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(reader, frame)
	return frame, err
}

func (c *connection) enqueue(out output) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.unsent.bytes) > unsentBytesMax {
		c.end(errSlowReader)
		return
	}
	c.unsent.bytes = append(c.unsent.bytes, out.bytes...)
	c.unsent.answered += out.answered
	c.unsent.last = c.unsent.last || out.last
	routine.Signal(c.wake)
}

func (c *connection) dequeue() (out output) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	out, c.unsent = c.unsent, output{}
	return out
}

func (c *connection) writeReplies(ctx context.Context) error {
	for {
		select {
		case <-c.wake:
		case <-ctx.Done():
			return nil
		}
		out := c.dequeue()
		if err := c.socket.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
			return err
		}
		if _, err := c.socket.Write(out.bytes); err != nil || out.last {
			return err
		}
		for range out.answered {
			<-c.unanswered
		}
	}
}
