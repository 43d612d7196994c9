package wire

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// responseBytesMax guards against a port that is not a broker's.
const responseBytesMax = 1 << 30

// Client is one connection to another broker. One goroutine uses it at a time.
type Client struct {
	peers  *Peers
	broker meta.Broker

	socket        net.Conn // nil until dialled, and after any failure
	reader        *bufio.Reader
	versions      map[kmsg.Key]int16 // the newest that the peer speaks
	correlationID int32
	lastResponse  *buffer
	redialAt      time.Time // shortly before the login expires; zero for never
}

// Request makes one attempt, at the newest version that both sides speak.
// The response's byte slices are valid until the next request.
func (c *Client) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return c.RequestUpTo(ctx, request, math.MaxInt16)
}

// RequestUpTo is Request for a caller that cannot fill in newer versions.
func (c *Client) RequestUpTo(ctx context.Context, request kmsg.Request, versionMax int16) (kmsg.Response, error) {
	key := kmsg.Key(request.Key())
	response, err := c.attempt(ctx, request, min(versionMax, request.MaxVersion(), c.peers.versionMax(key)))
	if err != nil {
		c.Close()
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return nil, fmt.Errorf("%s to broker %d: %w", key.Name(), c.broker.ID, err)
	}
	return response, nil
}

// Connect dials, unless there is a connection whose login still holds.
func (c *Client) Connect(ctx context.Context) error {
	if err := c.ensureConnected(ctx); err != nil {
		c.Close()
		return fmt.Errorf("connecting to broker %d: %w", c.broker.ID, cmp.Or(ctx.Err(), err))
	}
	return nil
}

func (c *Client) ensureConnected(ctx context.Context) error {
	if !c.redialAt.IsZero() && time.Now().After(c.redialAt) {
		c.Close()
	}
	if c.socket != nil {
		return nil
	}
	return c.connect(ctx)
}

// Close hangs up. A later request dials again.
func (c *Client) Close() {
	if c.socket != nil {
		closeQuietly(c.socket)
	}
	c.lastResponse.release()
	c.socket, c.lastResponse, c.redialAt = nil, nil, time.Time{}
}

func (c *Client) attempt(ctx context.Context, request kmsg.Request, versionMax int16) (kmsg.Response, error) {
	if err := c.ensureConnected(ctx); err != nil {
		return nil, err
	}
	theirs, spoken := c.versions[kmsg.Key(request.Key())]
	if !spoken {
		return nil, meta.Refuse(kerr.UnsupportedVersion, "it does not take this request; brokers must be Klamm, or Kafka 2.8 to 3.9 on ZooKeeper")
	}
	request.SetVersion(min(versionMax, theirs))
	return c.exchange(ctx, request)
}

func (c *Client) connect(ctx context.Context) error {
	endpoint, ok := c.broker.Endpoint(c.peers.listener)
	if !ok {
		return fmt.Errorf("it advertises no listener named %s; every broker needs one", c.peers.listener)
	}
	dialer := c.peers.dialers[c.peers.listener]
	if endpoint.Protocol != dialer.Protocol {
		return fmt.Errorf("its listener %s is %v, and this broker's is %v; they must agree", endpoint.Listener, endpoint.Protocol, dialer.Protocol)
	}
	patience, cancel := context.WithTimeout(ctx, c.peers.timeout)
	socket, err := dialer.Dial(patience, endpoint.Address())
	cancel()
	if err != nil {
		return err
	}
	c.socket, c.reader = socket, bufio.NewReaderSize(socket, readAheadBytes)

	response, err := c.exchange(ctx, kmsg.NewPtrApiVersionsRequest()) // version 0, which every broker answers
	if err != nil {
		return err
	}
	offer := response.(*kmsg.ApiVersionsResponse)
	c.versions = make(map[kmsg.Key]int16, len(offer.ApiKeys))
	for _, api := range offer.ApiKeys {
		c.versions[kmsg.Key(api.ApiKey)] = api.MaxVersion
	}
	if err := kerr.ErrorForCode(offer.ErrorCode); err != nil {
		return err
	}
	return c.logIn(ctx, dialer, endpoint.Address())
}

func (c *Client) exchange(ctx context.Context, request kmsg.Request) (_ kmsg.Response, err error) {
	socket := c.socket
	stopWatching := context.AfterFunc(ctx, func() { closeQuietly(socket) })
	defer func() {
		if !stopWatching() {
			err = ctx.Err() // even after an answer, since the socket is being closed
		}
	}()
	if err := socket.SetDeadline(deadlineAfter(c.peers.timeout)); err != nil {
		return nil, err
	}
	c.correlationID++
	frame := borrowBuffer(likelyBytes(request))
	frame.bytes = c.peers.formatter.AppendRequest(frame.bytes[:0], request, c.correlationID)
	_, err = socket.Write(frame.bytes)
	frame.release()
	if err != nil {
		return nil, err
	}
	if err := c.readResponse(); err != nil {
		return nil, err
	}

	reader := kbin.Reader{Src: c.lastResponse.bytes}
	if reader.Int32() != c.correlationID {
		return nil, errors.New("the response belongs to another request")
	}
	if (header{key: kmsg.Key(request.Key()), flexible: request.IsFlexible()}).hasResponseTags() {
		kmsg.SkipTags(&reader)
	}
	response := request.ResponseKind()
	if err := response.ReadFrom(reader.Src); err != nil {
		return nil, fmt.Errorf("malformed response: %w", err)
	}
	return response, nil
}

// likelyBytes spares the longest requests being copied dozens of times as their buffer grows.
func likelyBytes(request kmsg.Request) int {
	const partitionBytes = 64
	var partitions int
	switch request := request.(type) {
	case *kmsg.LeaderAndISRRequest:
		for i := range request.TopicStates {
			partitions += len(request.TopicStates[i].PartitionStates)
		}
	case *kmsg.UpdateMetadataRequest:
		for i := range request.TopicStates {
			partitions += len(request.TopicStates[i].PartitionStates)
		}
	case FullMetadata:
		return likelyBytes(request.UpdateMetadataRequest)
	case *kmsg.FetchRequest:
		for i := range request.Topics {
			partitions += len(request.Topics[i].Partitions)
		}
	}
	return partitions * partitionBytes
}

func (c *Client) readResponse() error {
	c.lastResponse.release()
	c.lastResponse = nil
	prefix, err := c.reader.Peek(4)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > responseBytesMax {
		return fmt.Errorf("%d is not the size of a Kafka response; check the broker's advertised.listeners", size)
	}
	if _, err := c.reader.Discard(len(prefix)); err != nil {
		return err
	}
	c.lastResponse = borrowBuffer(int(size))
	_, err = io.ReadFull(c.reader, c.lastResponse.bytes)
	return err
}

// Speaks reports whether the peer takes a request at the given version or a later one.
func (c *Client) Speaks(ctx context.Context, key kmsg.Key, version int16) (bool, error) {
	// A peer that was too old may have been upgraded since. Only using the connection shows that it has ended.
	if c.socket != nil && c.versions[key] < version {
		if _, err := c.exchange(ctx, kmsg.NewPtrApiVersionsRequest()); err != nil {
			c.Close()
		}
	}
	if err := c.Connect(ctx); err != nil {
		return false, err
	}
	newest, spoken := c.versions[key]
	return spoken && newest >= version, nil
}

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
