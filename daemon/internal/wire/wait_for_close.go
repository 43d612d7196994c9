package wire

import (
	"context"
	"time"
)

// WaitForClose connects, and then stays silent until the connection or ctx ends. It reports whether the broker had answered.
func (c *Client) WaitForClose(ctx context.Context) (answered bool, err error) {
	defer c.Close()
	if err := c.connect(ctx); err != nil {
		return false, err
	}
	socket := c.socket
	defer context.AfterFunc(ctx, func() { closeQuietly(socket) })()
	if err = socket.SetDeadline(time.Time{}); err == nil {
		_, err = c.reader.Peek(1)
	}
	return true, err
}
