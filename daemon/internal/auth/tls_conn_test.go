package auth

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

type countingSocket struct {
	net.Conn
	writes int
}

func (s *countingSocket) Write(data []byte) (int, error) {
	s.writes++
	return s.Conn.Write(data)
}

func TestTLSRecordsAreSentTogether(t *testing.T) {
	own := issue(nil, "broker", net.IPv4(127, 0, 0, 1))
	gate := must(load(inline(own, own))).Gates["SSL"]
	near, far := net.Pipe()
	defer near.Close()
	sent, received := make([]byte, 3*gatherBytesMax-1), make(chan []byte)
	must(rand.Read(sent))
	go func() {
		data := make([]byte, len(sent))
		count, _ := io.ReadFull(newTLSConn(tls.Client, far, gate.keyring.clientConfig("127.0.0.1")), data)
		received <- data[:count]
	}()
	socket := &countingSocket{Conn: near}
	secured, _, err := gate.Greet(t.Context(), socket)
	if err != nil {
		t.Fatal(err)
	}
	socket.writes = 0
	if count, err := secured.Write(sent); count != len(sent) || err != nil || !bytes.Equal(<-received, sent) || socket.writes != 3 {
		t.Fatalf("sent %d of %d bytes in %d writes (%v), or others arrived", count, len(sent), socket.writes, err)
	}

	// The peer could not decrypt what follows a record that was lost.
	for _, deadline := range []time.Time{time.Unix(1, 0), {}} {
		if err := secured.SetWriteDeadline(deadline); err != nil {
			t.Fatal(err)
		}
		if _, err := secured.Write([]byte("late")); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
	}
}
