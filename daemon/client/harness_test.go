package client

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/sandboxzk"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

type ids = []meta.BrokerID

// testContext bounds a test, so that a hang fails it.
func testContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func wantFailure(t *testing.T, err error, unreachable bool, text string) {
	t.Helper()
	if err == nil || errors.Is(err, ErrUnreachable) != unreachable || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q (unreachable: %t)", err, text, unreachable)
	}
}

func connect(t *testing.T, options Options) *Cluster {
	t.Helper()
	cluster, err := Connect(testContext(t), options)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// fakeBroker speaks Kafka's protocol on loopback. It hangs up where handle returns nil.
type fakeBroker struct {
	endpoint meta.Endpoint
	stop     func()
}

type handler func(clientID string, request kmsg.Request) kmsg.Response

func startBroker(t *testing.T, handle handler) *fakeBroker {
	t.Helper()
	return startListener(t, func(conn net.Conn) {
		for answerOne(conn, handle) {
		}
	})
}

func startListener(t *testing.T, serve func(net.Conn)) *fakeBroker {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	must(t, err)
	var handlers sync.WaitGroup
	handlers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			handlers.Go(func() {
				serve(conn)
				_ = conn.Close()
			})
		}
	})
	broker := &fakeBroker{
		endpoint: meta.Endpoint{Listener: "PLAINTEXT", Host: "127.0.0.1", Port: int32(listener.Addr().(*net.TCPAddr).Port)},
		stop: func() {
			_ = listener.Close()
			cancel()
			handlers.Wait()
		},
	}
	t.Cleanup(broker.stop)
	return broker
}

func (b *fakeBroker) address() string { return b.endpoint.Address() }

func startSilent(t *testing.T) *fakeBroker {
	t.Helper()
	return startListener(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
}

func startStopped(t *testing.T) *fakeBroker {
	t.Helper()
	broker := startSilent(t)
	broker.stop()
	return broker
}

func answerOne(conn net.Conn, handle handler) bool {
	var size uint32
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return false
	}
	frame := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(conn, frame.Src); err != nil {
		return false
	}
	key := frame.Int16()
	request := kmsg.RequestForKey(key)
	if key == wire.DescribeIntent.Int16() {
		request = wire.NewDocumentRequest(wire.DescribeIntent, nil)
	}
	request.SetVersion(frame.Int16())
	reply := kbin.AppendInt32(make([]byte, 4), frame.Int32())
	clientID := frame.String()
	if request.IsFlexible() {
		kmsg.SkipTags(&frame)
	}
	if request.ReadFrom(frame.Src) != nil {
		return false
	}
	response := request.ResponseKind()
	if versions, ok := response.(*kmsg.ApiVersionsResponse); ok {
		for key := range kmsg.ListPartitionReassignments.Int16() + 1 {
			versions.ApiKeys = append(versions.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: min(kmsg.RequestForKey(key).MaxVersion(), 9)})
		}
		versions.ApiKeys = append(versions.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: wire.DescribeIntent.Int16()})
	} else if response = handle(clientID, request); response == nil {
		return false
	} else if request.IsFlexible() {
		reply = append(reply, 0)
	}
	reply = response.AppendTo(reply)
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
	_, err := conn.Write(reply)
	return err == nil
}

// store is a ZooKeeper with a cluster's znodes, and a session that plays the brokers' part.
type store struct {
	*zkstore.Session
	t       *testing.T
	server  *sandboxzk.Server
	cluster *Cluster
}

func startStore(t *testing.T) *store {
	t.Helper()
	server, err := sandboxzk.Start(sandboxzk.Options{FS: vfs.NewMemory(), Dir: "/zk", Address: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	address := server.Address() + "/kafka"
	session, err := zkstore.Connect(testContext(t), zkclient.Options{Connect: address, CreateChroot: true})
	must(t, err)
	t.Cleanup(session.Close)
	must(t, session.EnsureLayout(testContext(t)))
	return &store{Session: session, t: t, server: server, cluster: connect(t, Options{ZooKeeper: address})}
}

func (s *store) commit(ops ...zkclient.Op) {
	s.t.Helper()
	must(s.t, s.Commit(testContext(s.t), ops...))
}

// register makes the brokers live, all at the one endpoint, and the first the controller.
func (s *store) register(at *fakeBroker, brokers ...meta.BrokerID) {
	s.t.Helper()
	for _, id := range brokers {
		_, err := s.Register(testContext(s.t), meta.Broker{ID: id, Rack: "rack", Endpoints: []meta.Endpoint{at.endpoint}})
		must(s.t, err)
	}
	_, err := s.ClaimController(testContext(s.t), brokers[0])
	must(s.t, err)
}

func assigned(replicas ...ids) []byte {
	var topic zkstore.Topic
	for _, list := range replicas {
		topic.Partitions = append(topic.Partitions, meta.Assignment{Replicas: list})
	}
	return zkstore.EncodeTopic(topic)
}

// addTopic gives every partition the same replicas, and the ISR listed for it, led by its first member.
func (s *store) addTopic(name string, replicas ids, isrs ...ids) {
	s.t.Helper()
	ops := []zkclient.Op{{}, zkclient.Create(zkstore.PartitionsPath(name), nil)}
	var assignment []ids
	for index, isr := range isrs {
		p := meta.PartitionID{Topic: name, Index: int32(index)}
		assignment = append(assignment, replicas)
		ops = append(ops, zkclient.Create(zkstore.PartitionPath(p), nil),
			zkclient.Create(zkstore.StatePath(p), zkstore.EncodeState(meta.Leadership{Leader: isr[0], ISR: isr})))
	}
	ops[0] = zkclient.Create(zkstore.TopicPath(name), assigned(assignment...))
	s.commit(ops...)
}

// awaitZnode returns the data at path once there is some.
func (s *store) awaitZnode(path string) []byte {
	s.t.Helper()
	ctx := testContext(s.t)
	var node zkclient.Node
	must(s.t, Poll(ctx, func() (bool, error) {
		nodes, err := s.GetMany(ctx, []string{path})
		if err == nil {
			node = nodes[0]
		}
		return node.Exists, err
	}))
	return node.Data
}

// begin sends a request, and returns a function that waits for its response.
func begin[R kmsg.Response](t *testing.T, cluster *Cluster, request kmsg.Request) func() R {
	t.Helper()
	type answer struct {
		response kmsg.Response
		err      error
	}
	ctx, answered := testContext(t), make(chan answer, 1)
	go func() {
		response, err := cluster.Request(ctx, request)
		answered <- answer{response, err}
	}()
	return func() R {
		t.Helper()
		got := <-answered
		must(t, got.err)
		return got.response.(R)
	}
}
