package zkclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kbin"
)

// ZooKeeper 3.6 added MultiRead, which reads hundreds of znodes in one request. The library
// lacks it, so it is sent from here, in a short session of its own: an older server answers it by hanging up.
const (
	multiReadPathsMax      = 500
	multiReadReplyBytesMax = multiReadPathsMax * (requestBytesMax + 100_000)
	// multiReadPatience is how long one step may take. The ordinary reads that follow a failure are more patient.
	multiReadPatience = time.Second

	getDataOpcode, multiReadOpcode, authOpcode, closeOpcode, errorOpcode = 4, 22, 100, -11, -1

	noNodeCode = -101
)

var errMalformedReply = errors.New("ZooKeeper's answer to a MultiRead is malformed")

// multiRead is GetMany, in one attempt. What it returns is no older than anything that the session has seen.
func (s *Session) multiRead(ctx context.Context, paths []string) ([]Node, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	impatience := time.AfterFunc(multiReadPatience, cancel)
	defer impatience.Stop()
	server := s.conn.Server()
	socket, err := s.link.dialer.Dial(ctx, server)
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }() // Nothing is buffered in it.
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	side := &libraryConn{Conn: socket, server: server, zxid: uint64(s.link.zxid.Load()), link: newLink(ctx, s.link.dialer, multiReadPatience)}
	if err := side.beginSession(s.options); err != nil {
		return nil, err
	}
	// A session that is not closed expires by itself.
	defer func() { _, _ = side.exchange(closeOpcode, nil, 0) }()
	nodes := make([]Node, 0, len(paths))
	for some := range slices.Chunk(paths, multiReadPathsMax) {
		impatience.Reset(multiReadPatience)
		reply, err := side.exchange(multiReadOpcode, s.encodeMultiRead(some), multiReadReplyBytesMax)
		for i := 0; i < len(some) && err == nil; i++ {
			var node Node
			node, err = s.decodeResult(reply)
			nodes = append(nodes, node)
		}
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// beginSession does what the library does on a new connection.
func (c *libraryConn) beginSession(options Options) error {
	const protocolVersion, zxidFilledInByWrite, newSession, passwordBytes, authType = 0, 0, 0, 16, 0
	request := kbin.AppendInt64(kbin.AppendInt32(nil, protocolVersion), zxidFilledInByWrite)
	request = kbin.AppendInt64(kbin.AppendInt32(request, int32(options.SessionTimeout.Milliseconds())), newSession)
	if _, err := c.Write(kbin.AppendBytes(nil, kbin.AppendBytes(request, make([]byte, passwordBytes)))); err != nil {
		return err
	}
	if _, err := c.readGreeting(); err != nil || options.Access.Digest == nil {
		return err
	}
	_, err := c.exchange(authOpcode, kbin.AppendBytes(kbin.AppendBytes(kbin.AppendInt32(nil, authType), []byte("digest")), options.Access.Digest), 0)
	return err
}

func (s *Session) encodeMultiRead(paths []string) (request []byte) {
	header := func(opcode int32, done bool) {
		request = kbin.AppendInt32(kbin.AppendBool(kbin.AppendInt32(request, opcode), done), -1)
	}
	for _, path := range paths {
		const watch = false
		header(getDataOpcode, false)
		request = kbin.AppendBool(kbin.AppendBytes(request, []byte(s.absolute(path))), watch)
	}
	header(errorOpcode, true)
	return request
}

// decodeResult reads one path's part of the answer.
func (s *Session) decodeResult(reply *kbin.Reader) (Node, error) {
	switch opcode, done, _ := reply.Int32(), reply.Bool(), reply.Int32(); {
	case !done && opcode == getDataOpcode:
		data := bytes.Clone(reply.NullableBytes()) // or one small znode would keep the whole answer alive
		stat := zk.Stat{
			Czxid: reply.Int64(), Mzxid: reply.Int64(), Ctime: reply.Int64(), Mtime: reply.Int64(),
			Version: reply.Int32(), Cversion: reply.Int32(), Aversion: reply.Int32(),
			EphemeralOwner: reply.Int64(), DataLength: reply.Int32(), NumChildren: reply.Int32(), Pzxid: reply.Int64(),
		}
		if reply.Ok() {
			return s.nodeOf(data, &stat, nil)
		}
	case !done && opcode == errorOpcode:
		if code := reply.Int32(); code != noNodeCode {
			return Node{}, fmt.Errorf("%w: error %d for one znode", errRefused, code)
		}
		return Node{}, nil
	}
	return Node{}, errMalformedReply
}
