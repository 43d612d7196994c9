// Package wire carries Kafka's protocol over connections: framing, ordering, memory limits and zero-copy fetch
// responses. It does not know what requests mean.
//
// Invariants:
//   - A connection's responses leave in the order of its requests.
//   - No peer can make the broker allocate without bound: frames, decoded requests and unsent responses each draw on a
//     budget.
//   - Replication has a budget of its own, or producers could starve the fetches that their acknowledgements wait for.
//
// Each lock guards one budget or table, and none is held across a read or write of a socket.
package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/quota"
)

// Handler gives requests their meaning.
type Handler interface {
	// Admit judges a request by its first bytes, before memory is set aside for the rest.
	// An error closes the connection.
	Admit(key kmsg.Key, version int16) (Admission, error)
	// Handle answers a request. An error closes the connection.
	// The bytes of a Produce are valid only until Handle returns.
	Handle(ctx context.Context, caller *Caller, request kmsg.Request) (Reply, error)
}

// Admission is the conditions on which a request is read.
type Admission struct {
	FrameBytesMax int
	// Replication requests draw on a budget of their own, so that producers
	// cannot starve the traffic that their acknowledgements wait for.
	Replication bool
	// Opaque requests reach Handle with a version and no content.
	Opaque bool
}

// Caller is the far end of a connection.
type Caller struct {
	Listener     string
	Principal    auth.Principal
	Address      net.Addr
	ClientID     string // of the current request
	RequestBytes int    // likewise

	Quota quota.Client
	Load  load.ClientHandle
	// CommittedFor is the last group that it has set offsets of without being a member.
	CommittedFor string
	// MutedUntil, unless zero, is when the next request is read. Only Handle may set it.
	MutedUntil time.Time
}

func (c *Caller) actor() events.Actor {
	return events.Actor{Principal: string(c.Principal), Address: fmt.Sprint(c.Address), ClientID: c.ClientID}
}

// Reply is the answer to one request. The zero Reply sends nothing.
type Reply struct {
	Response kmsg.Response
	Fetch    *FetchResponse // instead of Response
	// Await, unless nil, completes the response once the request's memory is free.
	// Its context ends if the caller hangs up. While one for a Produce waits, the
	// connection reads further produce requests, and sends their replies in order.
	Await func(ctx context.Context)
}

// header is what a response needs to know of its request.
type header struct {
	key           kmsg.Key
	version       int16
	correlationID int32
	flexible      bool
}

// preambleBytes covers a frame's size, key, version and correlation id.
const preambleBytes = 12

func parsePreamble(preamble []byte) (h header, bodyBytes int) {
	h.key = kmsg.Key(binary.BigEndian.Uint16(preamble[4:]))
	h.version = int16(binary.BigEndian.Uint16(preamble[6:]))
	h.correlationID = int32(binary.BigEndian.Uint32(preamble[8:]))
	return h, int(int32(binary.BigEndian.Uint32(preamble))) - (preambleBytes - 4)
}

// openRequest reads the rest of the header, and notes the client id in caller. It returns an empty request and its content.
func openRequest(h *header, body []byte, opaque bool, caller *Caller) (request kmsg.Request, encoded []byte, err error) {
	if request = newRequest(h.key); request == nil {
		return nil, nil, fmt.Errorf("unknown request key %d", h.key)
	}
	request.SetVersion(h.version)
	h.flexible = request.IsFlexible()
	if opaque {
		return request, nil, nil
	}
	reader := kbin.Reader{Src: body}
	var clientID []byte
	if h.key != kmsg.ControlledShutdown || h.version > 0 { // the one header without a client id
		if length := reader.Int16(); length > 0 {
			clientID = reader.Span(int(length))
		}
	}
	if caller.ClientID != string(clientID) {
		caller.ClientID = string(clientID)
	}
	if h.flexible {
		kmsg.SkipTags(&reader)
	}
	if !reader.Ok() {
		return nil, nil, errors.New("malformed request header")
	}
	if h.key == kmsg.StopReplica && h.version == 4 {
		reorderStopReplica(reader.Src)
	}
	return request, reader.Src, nil
}

// weigh returns the memory to set aside before a request is decoded, or why it must not be.
func weigh(request kmsg.Request, encoded []byte) (decodedBytes int, err error) {
	switch entries, whole := countEntries(request, encoded); {
	case !whole:
		return 0, fmt.Errorf("malformed %s v%d request: it is shorter than its fields claim", NameOf(kmsg.Key(request.Key())), request.GetVersion())
	case entries > entriesMax && !describesCluster(request):
		return 0, fmt.Errorf("a %s request that lists %d topics, partitions or other entries is over the limit of %d; split it",
			NameOf(kmsg.Key(request.Key())), entries, entriesMax)
	case entries > entriesFree:
		return min(entries*entryBytes, decodedBytesMax), nil
	}
	return 0, nil
}

// describesCluster is true of the controller's requests, which are as long as the cluster is large.
func describesCluster(request kmsg.Request) bool {
	key := kmsg.Key(request.Key())
	return key == kmsg.LeaderAndISR || key == kmsg.UpdateMetadata || key == kmsg.StopReplica
}

func decodeRequest(request kmsg.Request, encoded []byte) error {
	if err := request.ReadFrom(encoded); err != nil {
		return fmt.Errorf("malformed %s v%d request: %w", NameOf(kmsg.Key(request.Key())), request.GetVersion(), err)
	}
	return nil
}

// hasResponseTags is false for ApiVersions, which a client must parse before it knows the broker's versions.
func (h header) hasResponseTags() bool { return h.flexible && h.key != kmsg.ApiVersions }

// appendResponseHeader starts a frame. The caller fills in its size.
func (h header) appendResponseHeader(frame []byte) []byte {
	frame = kbin.AppendInt32(append(frame, 0, 0, 0, 0), h.correlationID)
	if h.hasResponseTags() {
		frame = append(frame, 0)
	}
	return frame
}

// checkFrameSize judges the first four bytes, and recognises those of the usual strangers.
func checkFrameSize(prefix []byte, bytesMax int) error {
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	switch {
	case size >= preambleBytes-4 && size <= bytesMax:
		return nil
	case prefix[0] == 0x16 && prefix[1] == 0x03:
		return errors.New("the client speaks TLS to a listener that does not; check its security.protocol")
	case string(prefix) == "GET " || string(prefix) == "POST" || string(prefix) == "HEAD":
		return errors.New("the client speaks HTTP to a Kafka listener; check its port")
	case size > bytesMax:
		return fmt.Errorf("a request of %d bytes is over socket.request.max.bytes, which is %d", size, bytesMax)
	default:
		return fmt.Errorf("%d is not the size of a Kafka request", size)
	}
}

// reorderStopReplica moves isKRaftController, which Kafka puts before the controller's epoch, to where kmsg expects it.
func reorderStopReplica(body []byte) {
	if len(body) >= 9 {
		isKRaftController := body[4]
		copy(body[4:], body[5:9])
		body[8] = isKRaftController
	}
}
