package zkclient

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The library has no SASL. So each new connection logs in between the server's greeting and the library's reading of
// it, while nothing else can be on the wire.

const (
	saslOpcode        = 102
	saslReplyBytesMax = 64 << 10
)

var errLoginRefused = errors.New("refused the SASL login; check the Client section of the JAAS file, or set -Dzookeeper.sasl.client=false")

func (c *libraryConn) logIn() error {
	session, message, err := c.link.dialer.SASL.Authenticate(c.link.session, c.server)
	for done := false; err == nil && !done; {
		if message, err = c.exchangeToken(message); err != nil {
			return err
		}
		if done, message, err = session.Challenge(message); err != nil {
			return fmt.Errorf("%w (%w)", errLoginRefused, err)
		}
	}
	return err
}

func (c *libraryConn) exchangeToken(token []byte) ([]byte, error) {
	const xid = 1
	request := kbin.AppendBytes(kbin.AppendInt32(kbin.AppendInt32(nil, xid), saslOpcode), token)
	if _, err := c.Conn.Write(kbin.AppendBytes(nil, request)); err != nil {
		return nil, err
	}
	var sizeBytes uint32
	if err := binary.Read(c.Conn, binary.BigEndian, &sizeBytes); err != nil {
		return nil, fmt.Errorf("hung up during the SASL login, as it may if that is wrong: %w", err)
	} else if sizeBytes > saslReplyBytesMax {
		return nil, errNotZooKeeper
	}
	reply := kbin.Reader{Src: make([]byte, sizeBytes)}
	if _, err := io.ReadFull(c.Conn, reply.Src); err != nil {
		return nil, err
	}
	_, _ = reply.Int32(), reply.Int64() // the xid and a zxid
	if code := reply.Int32(); code != 0 || !reply.Ok() {
		return nil, errLoginRefused
	}
	return reply.NullableBytes(), nil
}
