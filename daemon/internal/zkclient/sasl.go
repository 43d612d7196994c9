package zkclient

import (
	"errors"
	"fmt"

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
	switch reply, err := c.exchange(saslOpcode, kbin.AppendBytes(nil, token), saslReplyBytesMax); {
	case err == nil:
		return reply.NullableBytes(), nil
	case errors.Is(err, errRefused):
		return nil, errLoginRefused
	case errors.Is(err, errNotZooKeeper):
		return nil, err
	default:
		return nil, fmt.Errorf("hung up during the SASL login, as it may if that is wrong: %w", err)
	}
}
