package main

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// leaderEpochs keeps one client from ever going back to an earlier leader, as Kafka's own clients never do (KIP-320).
// franz-go does after five stale answers. A deposed leader that is cut off then refuses its records as out of
// sequence, which a producer cannot tell from a loss.
type leaderEpochs struct {
	mu     sync.Mutex
	latest map[partitionID]int32
}

// admit reports whether the metadata is as new as any before it.
func (l *leaderEpochs) admit(metadata *kmsg.MetadataResponse) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh := true
	for _, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			if topic.Topic == nil || p.LeaderEpoch < 0 {
				continue
			}
			id := partitionID{*topic.Topic, p.Partition}
			fresh = fresh && p.LeaderEpoch >= l.latest[id]
			l.latest[id] = max(l.latest[id], p.LeaderEpoch)
		}
	}
	return fresh
}

func (l *leaderEpochs) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &freshConn{Conn: conn, epochs: l}, nil
}

// freshConn hangs up rather than pass on stale metadata, so that the client asks another broker.
type freshConn struct {
	net.Conn
	epochs   *leaderEpochs
	versions sync.Map // of the Metadata requests that await their answer, by correlation id
	unread   []byte
}

// Write relies on franz-go's writing each request whole.
func (c *freshConn) Write(request []byte) (int, error) {
	if len(request) >= 12 && kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.Metadata {
		c.versions.Store(binary.BigEndian.Uint32(request[8:]), int16(binary.BigEndian.Uint16(request[6:])))
	}
	return c.Conn.Write(request)
}

func (c *freshConn) Read(to []byte) (int, error) {
	if len(c.unread) == 0 {
		frame, err := c.readFrame()
		if err != nil {
			return 0, err
		}
		c.unread = frame
	}
	count := copy(to, c.unread)
	c.unread = c.unread[count:]
	return count, nil
}

func (c *freshConn) readFrame() ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(c.Conn, frame); err != nil {
		return nil, err
	}
	frame = slices.Concat(frame, make([]byte, binary.BigEndian.Uint32(frame)))
	if _, err := io.ReadFull(c.Conn, frame[4:]); err != nil || len(frame) <= 8 {
		return frame, err
	}
	version, isMetadata := c.versions.LoadAndDelete(binary.BigEndian.Uint32(frame[4:]))
	if !isMetadata {
		return frame, nil
	}
	metadata, body := kmsg.MetadataResponse{Version: version.(int16)}, frame[8:]
	if metadata.IsFlexible() {
		body = body[1:] // the header's empty list of tags
	}
	if err := metadata.ReadFrom(body); err != nil {
		return nil, err
	}
	if !c.epochs.admit(&metadata) {
		return nil, io.EOF
	}
	return frame, nil
}
