package zkclient

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"klamm/daemon/internal/auth"
)

// script is a server that has said all it will, and keeps what it is told.
type script struct {
	net.Conn
	said  io.Reader
	heard []byte
}

func (s *script) Read(buffer []byte) (int, error) { return s.said.Read(buffer) }

func (s *script) Write(frame []byte) (int, error) {
	s.heard = slices.Clone(frame)
	return len(frame), nil
}

func TestTheLinkKeepsTheZxidInTheLibrarysPlace(t *testing.T) {
	frame := func(body ...byte) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	}
	greeting, reply := frame(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12), frame(0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 42, 0, 0, 0, 0, 9)
	l := &link{}
	conn := &libraryConn{Conn: &script{said: iotest.OneByteReader(bytes.NewReader(slices.Concat(greeting, reply)))}, link: l}
	hidden := slices.Clone(reply)
	hidden[15] = 0
	for _, want := range [][]byte{greeting, hidden} {
		got := make([]byte, len(want))
		_, lengthErr := io.ReadFull(conn, got[:4])
		if _, err := io.ReadFull(conn, got[4:]); err != nil || lengthErr != nil || !bytes.Equal(got, want) {
			t.Fatalf("the library read %v (%v, %v), want %v", got, lengthErr, err, want)
		}
	}

	server := &script{}
	conn = &libraryConn{Conn: server, link: l, zxid: uint64(l.zxid.Load())}
	connect, setWatches := frame(make([]byte, 28)...), frame(0, 0, 0, 1, 0, 0, 0, 101, 0, 0, 0, 0, 0, 0, 0, 0)
	for i, request := range [][]byte{connect, setWatches} {
		if _, err := conn.Write(request); err != nil || binary.BigEndian.Uint64(server.heard[8+4*i:]) != 42 {
			t.Errorf("request %d went out as %v (%v), without the zxid 42", i, server.heard, err)
		}
	}
}

// unwritable is a socket that could still be read for ever.
type unwritable struct{ net.Conn }

func (unwritable) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestTheLibraryHearsOfAFailedWriteOnlyFromItsNextRead(t *testing.T) {
	socket, _ := net.Pipe()
	link := newLink(t.Context(), auth.Dialer{}, time.Second)
	must(t, link.Init([]string{"server"}))
	conn := &libraryConn{Conn: unwritable{socket}, link: link, server: "server", asked: true, greeted: true}

	frame := make([]byte, 16)
	if count, err := conn.Write(frame); count != len(frame) || err != nil {
		t.Fatalf("the write returned %d and %v", count, err)
	}
	_, err := conn.Read(frame)
	wantError(t, err, io.ErrClosedPipe)
	if faults := link.describeFaults(); faults != syscall.EPIPE.Error() {
		t.Errorf("the cause is given as %q", faults)
	}
}

func TestTheLibraryIsShownTheResultsOfAMultiOnlyIfItFailed(t *testing.T) {
	reply := func(xid byte, results ...[]byte) []byte {
		return kbin.AppendBytes(nil, slices.Concat([]byte{0, 0, 0, xid}, make([]byte, 12), slices.Concat(results...), endOfResults))
	}
	checked, failed := []byte{0, 0, 0, 13, 0, 0, 0, 0, 0}, []byte{0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0, 0}
	said := slices.Concat(reply(1, checked, checked), reply(2, failed, failed), reply(3, checked))
	conn := &libraryConn{Conn: &script{said: iotest.OneByteReader(bytes.NewReader(said))}, link: &link{}, asked: true, greeted: true}
	for xid, opcode := range []byte{multiOpcode, multiOpcode, getDataOpcode} {
		_, err := conn.Write([]byte{0, 0, 0, 8, 0, 0, 0, byte(xid + 1), 0, 0, 0, opcode})
		must(t, err)
	}
	got, err := io.ReadAll(conn)
	if want := slices.Concat(reply(1), reply(2, failed, failed), reply(3, checked)); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the library read %v (%v), want %v", got, err, want)
	}
}
