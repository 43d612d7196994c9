package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// frameTimeout is how long a frame may wait for memory, and then how long it may take to arrive.
	frameTimeout = 30 * time.Second

	// While others wait for memory, a frame that holds some must gain a share of its size within
	// two checks. One would not do: it may have been this process that stood still.
	paceCheckInterval = 250 * time.Millisecond
	paceChecksMax     = 2
	paceShares        = 16

	// reserveBytes keeps proven connections going while new ones exhaust the budget.
	reserveBytes = 16 << 20
)

var (
	errNoRoom  = fmt.Errorf("no memory came free for it within %v; raise queued.max.request.bytes", frameTimeout)
	errStalled = errors.New("the client stalled in the middle of it while others waited for its memory")
)

// lane is the memory for one kind of traffic.
type lane struct {
	frames, reserve budget
	decoded         budget
}

func newLane(frameBytes int) *lane {
	return &lane{frames: budget{sizeBytes: frameBytes}, reserve: budget{sizeBytes: reserveBytes}, decoded: budget{sizeBytes: decodedBytesMax}}
}

// body is the part of a frame that follows its preamble. It must be released.
type body struct {
	bytes  []byte
	pooled *buffer
	mapped []byte

	from       *budget // nil if it is part of the connection's fixed cost
	takenBytes int
}

// keep returns bytes that outlast release.
func (b *body) keep() []byte {
	kept := bytes.Clone(b.bytes)
	b.free()
	return kept
}

func (b *body) free() {
	b.pooled.release()
	if b.mapped != nil {
		_ = unix.Munmap(b.mapped) // fails only for what was not mapped
	}
	b.bytes, b.pooled, b.mapped = nil, nil, nil
}

func (b *body) release() {
	if b.free(); b.from != nil {
		b.from.giveBack(b.takenBytes)
	}
}

// receive waits for memory and fills b, which must be released even after an error.
func (c *connection) receive(ctx context.Context, b *body, sizeBytes int, lane *lane) (err error) {
	if sizeBytes <= readAheadBytes {
		b.pooled = borrowBuffer(sizeBytes)
		b.bytes = b.pooled.bytes
		err = c.fill(b.bytes)
	} else if err = c.makeRoom(ctx, b, sizeBytes, lane); err == nil {
		err = c.fillAtPace(b.bytes, &lane.frames)
		c.proven = err == nil
	}
	if err != nil {
		return fmt.Errorf("reading a request of %d bytes: %w", sizeBytes, err)
	}
	return nil
}

func (c *connection) makeRoom(ctx context.Context, b *body, sizeBytes int, lane *lane) (err error) {
	// Memory from outside the heap costs only the pages that are filled, and is gone once it is freed,
	// with no wait for the collector. That suits a frame that is huge or may never be completed.
	pooled, takenBytes := c.proven && sizeBytes <= 1<<bufferShiftMax, sizeBytes
	if pooled {
		takenBytes = 1 << bufferShift(sizeBytes)
	}
	if !c.proven {
		if err := c.awaitReadAhead(); err != nil {
			return err
		}
	}
	takenBytes, from := min(takenBytes, lane.frames.sizeBytes), &lane.frames
	switch {
	case lane.frames.tryTake(takenBytes):
	case c.proven && lane.reserve.tryTake(takenBytes):
		from = &lane.reserve
	default:
		if err := takeInTime(ctx, from, takenBytes); err != nil {
			return err
		}
	}
	b.from, b.takenBytes = from, takenBytes
	if pooled {
		b.pooled = borrowBuffer(sizeBytes)
		b.bytes = b.pooled.bytes
		return nil
	}
	b.mapped, err = unix.Mmap(-1, 0, sizeBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	b.bytes = b.mapped
	return os.NewSyscallError("mmap", err)
}

func takeInTime(ctx context.Context, from *budget, sizeBytes int) error {
	ctx, cancel := context.WithTimeoutCause(ctx, frameTimeout, errNoRoom)
	defer cancel()
	return from.take(ctx, sizeBytes)
}

// awaitReadAhead keeps a peer that has only announced a frame out of the queue for memory.
func (c *connection) awaitReadAhead() error {
	if err := c.socket.SetReadDeadline(deadlineAfter(frameTimeout)); err != nil {
		return err
	}
	_, err := c.reader.Peek(readAheadBytes)
	return err
}

func (c *connection) fill(frame []byte) error {
	if c.reader.Buffered() < len(frame) {
		if err := c.socket.SetReadDeadline(deadlineAfter(frameTimeout)); err != nil {
			return err
		}
	}
	_, err := io.ReadFull(c.reader, frame)
	return err
}

func (c *connection) fillAtPace(frame []byte, held *budget) error {
	deadline, share := time.Now().Add(frameTimeout), len(frame)/paceShares
	for rest, missedChecks := frame, 0; len(rest) > 0; {
		if err := c.socket.SetReadDeadline(time.Now().Add(paceCheckInterval)); err != nil {
			return err
		}
		count, err := io.ReadAtLeast(c.reader, rest, min(max(share, readAheadBytes+1), len(rest)))
		switch rest = rest[count:]; {
		case err == nil:
			missedChecks, share = 0, len(frame)/paceShares
		case !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().After(deadline):
			return err
		default:
			if missedChecks, share = missedChecks+1, share-count; missedChecks >= paceChecksMax && held.contended() {
				return errStalled
			}
		}
	}
	return nil
}
