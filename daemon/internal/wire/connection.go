package wire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/routine"
)

const (
	// Frames up to this size are part of a connection's fixed cost and draw on no budget.
	readAheadBytes = 4 << 10
	// awaitingMax bounds the produce requests of one connection that wait for replication.
	awaitingMax = 64
	// hangUpCheckDelay is longer than most long polls, which are thus spared a second goroutine.
	hangUpCheckDelay = time.Second
)

// connection reads and handles requests on one goroutine, which also writes
// the replies that are ready at once. A second goroutine, started on first
// need, awaits and writes those that are not, and any that follow them.
type connection struct {
	server *Server
	gate   *auth.Gate
	socket net.Conn
	usage  *accepted
	reader *bufio.Reader
	writer frameWriter
	caller Caller
	login  *login // nil on a listener without SASL
	proven bool   // it has delivered a frame that drew on a budget

	awaiting chan pendingReply
	unsent   sync.WaitGroup // counts what is in awaiting or being written from it
	sender   sync.WaitGroup
	abort    context.CancelCauseFunc
}

type pendingReply struct {
	header header
	reply  Reply
}

func newConnection(server *Server, listener string, gate *auth.Gate, socket net.Conn, usage *accepted) *connection {
	return &connection{
		server: server,
		gate:   gate,
		socket: socket,
		usage:  usage,
		caller: Caller{Listener: listener, Address: socket.RemoteAddr()},
	}
}

// attach chooses what is read and written: the socket itself, or TLS on top of it.
func (c *connection) attach(socket net.Conn) {
	c.socket, c.reader, c.writer = socket, bufio.NewReaderSize(socket, readAheadBytes), newFrameWriter(socket, &c.server.outbox, c.abort)
}

func (c *connection) serve(ctx context.Context) {
	ctx, c.abort = context.WithCancelCause(events.WithActor(ctx, c.caller.actor))
	bare := c.socket // closing TLS would wait for a stalled peer
	context.AfterFunc(ctx, func() { closeQuietly(bare) })

	err := routine.Contain(func() error { return c.admit(ctx) })
	for err == nil {
		err = routine.Contain(func() error { return c.serveRequest(ctx) })
	}
	c.abort(err)
	if c.awaiting != nil {
		close(c.awaiting)
		c.sender.Wait()
	}
	if cause := context.Cause(ctx); errors.Is(cause, routine.ErrInternal) {
		c.server.log.Error("closing a connection", "client", c.caller.Address, "client_id", c.caller.ClientID, "cause", cause)
	} else if !isHangUp(cause) {
		c.server.complain("closing a connection", "client", c.caller.Address, "client_id", c.caller.ClientID, "cause", cause)
	}
}

// isHangUp reports whether err is one of the ordinary ways in which connections end.
func isHangUp(err error) bool {
	for _, ordinary := range []error{io.EOF, net.ErrClosed, context.Canceled, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, ordinary) {
			return true
		}
	}
	return false
}

func (c *connection) serveRequest(ctx context.Context) error {
	if !c.caller.MutedUntil.IsZero() {
		c.awaitUnmuting(ctx)
	}
	h, bodyBytes, err := c.readPreamble()
	if err != nil {
		return err
	}
	c.usage.noteRequest()
	if h.key != kmsg.Produce {
		c.unsent.Wait() // only produce acknowledgements overlap
	}
	if c.login != nil {
		if h.key == kmsg.SASLHandshake {
			return c.logIn(ctx, h, bodyBytes)
		}
		if err := c.checkLogin(h, bodyBytes); err != nil {
			return err
		}
	}
	reply, err := c.handle(ctx, &h, bodyBytes)
	if err != nil || reply.Response == nil && reply.Fetch == nil {
		return err
	}
	if h.key != kmsg.Produce && reply.Await != nil {
		defer c.watchForHangUp()()
	}
	if h.key != kmsg.Produce || reply.Await == nil && c.awaiting == nil {
		return c.send(ctx, pendingReply{h, reply})
	}
	if c.awaiting == nil {
		c.awaiting = make(chan pendingReply, awaitingMax)
		c.sender.Go(func() { c.sendAwaiting(ctx) })
	}
	c.unsent.Add(1)
	c.awaiting <- pendingReply{h, reply}
	return nil
}

func (c *connection) awaitUnmuting(ctx context.Context) {
	_ = c.socket.SetReadDeadline(time.Time{}) // If the socket is closed, the next read says so.
	defer c.watchForHangUp()()
	routine.Pause(ctx, time.Until(c.caller.MutedUntil))
	c.caller.MutedUntil = time.Time{}
}

// watchForHangUp ends a long wait that nobody is left to hear the end of.
func (c *connection) watchForHangUp() (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(hangUpCheckDelay, func() {
		defer close(done)
		if _, err := c.reader.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.abort(err)
		}
	})
	return func() {
		if !timer.Stop() {
			_ = c.socket.SetReadDeadline(time.Now()) // fails only on a closed socket, which ends the Peek as well
			<-done
		}
	}
}

func (c *connection) readPreamble() (h header, bodyBytes int, err error) {
	if err := c.socket.SetReadDeadline(deadlineAfter(c.server.settings.Broker().ConnectionIdleMax)); err != nil {
		return h, 0, err
	}
	size, err := c.reader.Peek(4)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return h, 0, io.EOF // idle for too long, which is no fault
	} else if err != nil {
		return h, 0, err
	}
	if err := checkFrameSize(size, c.server.settings.Broker().RequestBytesMax); err != nil {
		return h, 0, err
	}
	preamble, err := c.reader.Peek(preambleBytes)
	if err != nil {
		return h, 0, err
	}
	h, bodyBytes = parsePreamble(preamble)
	_, err = c.reader.Discard(preambleBytes)
	return h, bodyBytes, err
}

// handle holds the request's memory only while it is read and handled, never while its reply waits.
func (c *connection) handle(ctx context.Context, h *header, bodyBytes int) (Reply, error) {
	admission, err := c.server.handler.Admit(h.key, h.version)
	if err != nil {
		return Reply{}, err
	}
	if bodyBytes > admission.FrameBytesMax {
		return Reply{}, fmt.Errorf("a %s request of %d bytes is over the limit of %d", NameOf(h.key), bodyBytes, admission.FrameBytesMax)
	}
	lane := c.server.clients
	if admission.Replication {
		lane = c.server.replication
	}
	var received body
	defer received.release()
	if err := c.receive(ctx, &received, bodyBytes, lane); err != nil {
		return Reply{}, err
	}
	frame := received.bytes
	if h.key != kmsg.Produce && h.key != kmsg.Fetch {
		frame = received.keep() // the handler may keep bytes of these
	}
	request, encoded, err := openRequest(h, frame, admission.Opaque, &c.caller)
	if err != nil {
		return Reply{}, err
	}
	if !admission.Opaque {
		decodedBytes, err := weigh(request, encoded)
		if err != nil {
			return Reply{}, err
		}
		if decodedBytes > 0 {
			if err := takeInTime(ctx, &lane.decoded, decodedBytes); err != nil {
				return Reply{}, fmt.Errorf("decoding a %s request: %w", NameOf(h.key), err)
			}
			defer lane.decoded.giveBack(decodedBytes)
		}
		if err := decodeRequest(request, encoded); err != nil {
			return Reply{}, err
		}
	}
	c.caller.RequestBytes = preambleBytes + bodyBytes
	c.usage.noteSender(c.caller.ClientID, request)
	return c.server.handler.Handle(ctx, &c.caller, request)
}

func (c *connection) sendAwaiting(ctx context.Context) {
	for pending := range c.awaiting {
		if ctx.Err() == nil {
			if err := routine.Contain(func() error { return c.send(ctx, pending) }); err != nil {
				c.abort(err)
			}
		}
		c.unsent.Done()
	}
}

func (c *connection) send(ctx context.Context, pending pendingReply) error {
	if pending.reply.Await != nil {
		pending.reply.Await(ctx)
	}
	if err := c.socket.SetWriteDeadline(deadlineAfter(c.server.settings.Broker().ConnectionIdleMax)); err != nil {
		return err
	}
	if pending.reply.Fetch != nil {
		return c.writer.writeFetch(pending.header, pending.reply.Fetch)
	}
	return c.writer.writeResponse(pending.header, pending.reply.Response)
}
