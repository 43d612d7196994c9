package wire

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Speaks reports whether the peer takes a request at the given version or a later one.
func (c *Client) Speaks(ctx context.Context, key kmsg.Key, version int16) (bool, error) {
	// A peer that was too old may have been upgraded since. Only using the connection shows that it has ended.
	if c.socket != nil && c.versions[key] < version {
		if _, err := c.exchange(ctx, kmsg.NewPtrApiVersionsRequest()); err != nil {
			c.Close()
		}
	}
	if c.socket == nil {
		if err := c.connect(ctx); err != nil {
			c.Close()
			return false, fmt.Errorf("%s to broker %d: %w", key.Name(), c.broker.ID, err)
		}
	}
	newest, spoken := c.versions[key]
	return spoken && newest >= version, nil
}
