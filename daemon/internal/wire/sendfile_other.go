//go:build !linux

package wire

import (
	"net"

	"klamm/daemon/internal/vfs"
)

// fileSender exists only on Linux. Elsewhere records are copied.
type fileSender struct{}

func newFileSender(net.Conn) *fileSender { return nil }

func (*fileSender) send([]byte, vfs.Range) (bool, error) { return false, nil }
