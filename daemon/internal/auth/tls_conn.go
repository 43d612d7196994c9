package auth

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"sync"
)

// gatherBytesMax is how much is encrypted before it is sent. It bounds the memory that a slow reader ties up.
const gatherBytesMax = 64 << 10

var gatherBuffers = sync.Pool{New: func() any { return new([]byte) }}

// tlsConn is TLS that sends several records with one system call, where crypto/tls makes one for every 16 KiB.
type tlsConn struct {
	*tls.Conn
	socket *gatheringSocket
}

// newTLSConn takes tls.Client or tls.Server as side.
func newTLSConn(side func(net.Conn, *tls.Config) *tls.Conn, socket net.Conn, config *tls.Config) tlsConn {
	gathering := &gatheringSocket{Conn: socket}
	return tlsConn{side(gathering, config), gathering}
}

func (c tlsConn) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, gatherBytesMax) {
		c.socket.gather()
		_, err := c.Conn.Write(piece)
		if err = cmp.Or(c.socket.send(), err); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

// Close leaves out TLS's farewell, which can block for seconds on a stalled peer.
// Every frame states its length, so a cut is never mistaken for an end.
func (c tlsConn) Close() error { return c.socket.Close() }

// gatheringSocket holds back what is written between gather and send. TLS also writes while it reads, hence the lock.
type gatheringSocket struct {
	net.Conn

	mu       sync.Mutex
	gathered *[]byte // nil unless gathering
	failure  error   // for good, since the peer cannot decrypt anything that follows a lost record
}

func (s *gatheringSocket) gather() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gathered == nil {
		s.gathered = gatherBuffers.Get().(*[]byte)
	}
}

func (s *gatheringSocket) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.failure != nil:
		return 0, s.failure
	case s.gathered == nil:
		return s.Conn.Write(data)
	}
	*s.gathered = append(*s.gathered, data...)
	return len(data), nil
}

func (s *gatheringSocket) send() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if gathered := s.gathered; gathered != nil {
		if len(*gathered) > 0 {
			_, s.failure = s.Conn.Write(*gathered)
		}
		*gathered, s.gathered = (*gathered)[:0], nil
		gatherBuffers.Put(gathered)
	}
	return s.failure
}
