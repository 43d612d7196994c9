package zkclient

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"

	"klamm/daemon/internal/auth"
)

const (
	lengthBytes = 4
	// greetingBytesMax is far more than ZooKeeper's answer to a handshake takes.
	greetingBytesMax = 256
	// A reply begins with its xid, a zxid and an error code.
	replyHeaderBytes = 16

	multiOpcode, setWatchesOpcode = 14, 101
)

// endOfResults closes the answer to a Multi. Each result begins with as many bytes: an opcode, a flag and an error code.
var endOfResults = []byte{0xff, 0xff, 0xff, 0xff, 1, 0xff, 0xff, 0xff, 0xff}

// libraryConn stands between the library and a server, and makes up for the library's faults:
//   - It allocates whatever length a server states first, so that is checked here.
//   - It keeps the last zxid in a field that two goroutines use with no lock. So it is never shown a zxid: the link keeps
//     that, and it is written into the two requests that need it.
//   - It can block for good if it is closed while a request cannot be written, so it hears of that failure only from its next read.
//   - It decodes every result of a Multi by reflection, which slows a large failover. Nobody reads those of a Multi that
//     has succeeded, so it is shown none.
type libraryConn struct {
	net.Conn
	link   *link
	server string
	zxid   uint64   // the last that the session had seen before this connection
	multis sync.Map // the xids of those not yet answered

	asked, greeted bool
	head           []byte // the start of the frame being read, as the library is to see it
	restBytes      int    // of that frame, still in the socket
}

func (c *libraryConn) Write(frame []byte) (int, error) {
	const opcodeAt = 8 // after the length and the xid
	if !c.asked {
		c.asked = true
		binary.BigEndian.PutUint64(frame[8:], c.zxid) // so that a server that is behind refuses the session
		return c.Conn.Write(frame)
	}
	switch binary.BigEndian.Uint32(frame[opcodeAt:]) {
	case setWatchesOpcode:
		binary.BigEndian.PutUint64(frame[opcodeAt+4:], c.zxid) // so that the watches fire for what changed meanwhile
	case multiOpcode:
		c.multis.Store(binary.BigEndian.Uint32(frame[lengthBytes:]), nil)
	}
	if _, err := c.Conn.Write(frame); err != nil {
		// The library would answer the request now and again when the connection ends. Together with the answer
		// that its Close gives, that is one more than the request's channel holds.
		c.link.noteFault(c.server, errors.Join(err, Ignore(c.Close(), net.ErrClosed)))
	}
	return len(frame), nil
}

func (c *libraryConn) Read(buffer []byte) (count int, err error) {
	switch {
	case !c.greeted:
		c.head, err = c.readGreeting()
		c.greeted = err == nil
	case len(c.head) > 0:
	case c.restBytes > 0:
		count, err = c.Conn.Read(buffer[:min(len(buffer), c.restBytes)])
		c.restBytes -= count
		return count, err
	default:
		c.head, c.restBytes, err = c.readReplyHead()
	}
	if err != nil {
		return 0, err
	}
	count = copy(buffer, c.head)
	c.head = c.head[count:]
	return count, nil
}

// readReplyHead returns the start of the next reply as the library is to see it, and how much of the reply follows.
func (c *libraryConn) readReplyHead() (head []byte, restBytes int, _ error) {
	const xidAt, zxidAt, codeAt, resultsAt = lengthBytes, lengthBytes + 4, lengthBytes + 12, lengthBytes + replyHeaderBytes
	head = make([]byte, resultsAt, resultsAt+len(endOfResults))
	if _, err := io.ReadFull(c.Conn, head); err != nil {
		return nil, 0, err
	}
	if restBytes = int(binary.BigEndian.Uint32(head)) - replyHeaderBytes; restBytes < 0 {
		return nil, 0, errNotZooKeeper
	}
	if zxid := int64(binary.BigEndian.Uint64(head[zxidAt:])); zxid > c.link.zxid.Load() {
		c.link.zxid.Store(zxid)
	}
	clear(head[zxidAt:codeAt])
	if _, isMulti := c.multis.LoadAndDelete(binary.BigEndian.Uint32(head[xidAt:])); !isMulti || restBytes < len(endOfResults) {
		return head, restBytes, nil
	}

	// If a Multi has failed, every result is an error, so the first tells.
	head, restBytes = head[:cap(head)], restBytes-len(endOfResults)
	if _, err := io.ReadFull(c.Conn, head[resultsAt:]); err != nil {
		return nil, 0, err
	} else if int32(binary.BigEndian.Uint32(head[resultsAt:])) == errorOpcode {
		return head, restBytes, nil
	}
	if _, err := io.CopyN(io.Discard, c.Conn, int64(restBytes)); err != nil {
		return nil, 0, err
	}
	binary.BigEndian.PutUint32(head, uint32(replyHeaderBytes+len(endOfResults)))
	return append(head[:resultsAt], endOfResults...), 0, nil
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
	const xid = 1
	request := append(kbin.AppendInt32(kbin.AppendInt32(nil, xid), opcode), body...)
	if _, err := c.Conn.Write(kbin.AppendBytes(nil, request)); err != nil {
		return nil, err
	}
	var sizeBytes uint32
	if err := binary.Read(c.Conn, binary.BigEndian, &sizeBytes); err != nil {
		return nil, err
	} else if sizeBytes < replyHeaderBytes || int64(sizeBytes) > replyHeaderBytes+replyBytesMax {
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
