package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type handlerFunc func(context.Context, kmsg.Request) Reply

func (handlerFunc) Admit(kmsg.Key, int16) (Admission, error) {
	return Admission{FrameBytesMax: 1 << 20}, nil
}

func (f handlerFunc) Handle(ctx context.Context, _ *Caller, request kmsg.Request) (Reply, error) {
	if _, ok := request.(*kmsg.ApiVersionsRequest); ok {
		offer := []kmsg.ApiVersionsResponseApiKey{{ApiKey: int16(kmsg.Fetch), MaxVersion: 16}, {ApiKey: int16(kmsg.Metadata), MaxVersion: 9}}
		return Reply{Response: &kmsg.ApiVersionsResponse{ApiKeys: offer}}, nil
	}
	return f(ctx, request), nil
}

func echo(_ context.Context, request kmsg.Request) Reply {
	return Reply{Response: request.ResponseKind()}
}

func serve(t testing.TB, properties map[string]string, handler handlerFunc) meta.Broker {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := NewServer(handler, config.NewLive(must(config.Parse(properties))), slog.New(slog.DiscardHandler))
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(t.Context(), "PLAINTEXT", listener, new(auth.Gate)) })
	t.Cleanup(serving.Wait)
	return meta.Broker{Endpoints: []meta.Endpoint{{Listener: "PLAINTEXT", Host: "127.0.0.1", Port: int32(listener.Addr().(*net.TCPAddr).Port)}}}
}

func dial(t testing.TB, broker meta.Broker) net.Conn {
	socket := must(net.Dial("tcp", broker.Endpoints[0].Address()))
	t.Cleanup(func() { closeQuietly(socket) })
	return socket
}

func frame(request kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, correlationID)
}

func nextCorrelationID(socket net.Conn) (int32, error) {
	var size uint32
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		return 0, err
	}
	body := make([]byte, size)
	_, err := io.ReadFull(socket, body)
	return int32(binary.BigEndian.Uint32(body)), err
}

func TestProduceAcknowledgementsOverlapAndStayInOrder(t *testing.T) {
	third := make(chan struct{})
	socket := dial(t, serve(t, nil, func(ctx context.Context, request kmsg.Request) Reply {
		reply := echo(ctx, request)
		if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.TimeoutMillis == 0 {
			reply.Await = func(context.Context) { <-third } // so the first cannot end unless the third is read
		} else if ok && produce.TimeoutMillis == 2 {
			close(third)
		}
		return reply
	}))
	for i := range int32(3) {
		must(socket.Write(frame(&kmsg.ProduceRequest{Version: 9, TimeoutMillis: i}, i)))
	}
	must(socket.Write(frame(&kmsg.MetadataRequest{}, 3)))
	for want := range int32(4) {
		if got := must(nextCorrelationID(socket)); got != want {
			t.Fatalf("reply %d came in place of %d", got, want)
		}
	}
}

func TestBadInputAndPanicsCostOnlyTheirConnection(t *testing.T) {
	broker := serve(t, nil, func(ctx context.Context, request kmsg.Request) Reply {
		if request.Key() == int16(kmsg.DeleteTopics) {
			panic("a bug")
		}
		return echo(ctx, request)
	})
	truncated := frame(&kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, 3)}, 0)
	binary.BigEndian.PutUint32(truncated, uint32(len(truncated)-6))
	for name, input := range map[string][]byte{
		"empty":       {0, 0, 0, 0},
		"negative":    {0xff, 0xff, 0xff, 0xfb},
		"HTTP":        []byte("GET / HTTP/1.1\r\n\r\n"),
		"TLS":         {0x16, 3, 1, 2, 0},
		"too large":   {0, 0x20, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0},
		"unknown key": {0, 0, 0, 10, 3, 0xe7, 0, 0, 0, 0, 0, 0, 0, 0},
		"truncated":   truncated,
		"panic":       frame(&kmsg.DeleteTopicsRequest{}, 0),
	} {
		socket := dial(t, broker)
		must(socket.Write(input))
		if _, err := nextCorrelationID(socket); !isHangUp(err) {
			t.Errorf("%s: got %v, want the connection closed", name, err)
		}
	}
	socket := dial(t, broker)
	must(socket.Write(frame(&kmsg.MetadataRequest{}, 7)))
	if got := must(nextCorrelationID(socket)); got != 7 {
		t.Errorf("got reply %d", got)
	}
}

func TestIdleAndSurplusConnectionsAreClosed(t *testing.T) {
	if _, err := nextCorrelationID(dial(t, serve(t, map[string]string{"connections.max.idle.ms": "10"}, echo))); !isHangUp(err) {
		t.Errorf("an idle connection got %v", err)
	}
	for _, limit := range []map[string]string{
		{"max.connections": "1"},
		{"max.connections.per.ip": "1"},
		{"max.connections.per.ip": "0", "max.connections.per.ip.overrides": "[::1]:0, 127.0.0.1:1"},
	} {
		broker := serve(t, limit, echo)
		first := dial(t, broker)
		if _, err := nextCorrelationID(dial(t, broker)); !isHangUp(err) {
			t.Errorf("%v: a surplus connection got %v", limit, err)
		}
		must(first.Write(frame(&kmsg.MetadataRequest{}, 0)))
		must(nextCorrelationID(first))
	}
}

func TestAClientSpeaksTheNewestVersionThatAllAllow(t *testing.T) {
	broker := serve(t, nil, echo)
	for release, want := range map[string]int16{"2.8": 12, "3.4": 13, "3.9": 16} {
		client := NewPeers(must(config.Parse(map[string]string{"inter.broker.protocol.version": release})), 1).Client(broker)
		if got := must(client.Request(t.Context(), kmsg.NewPtrFetchRequest())).GetVersion(); got != want {
			t.Errorf("at %s: Fetch v%d, want v%d", release, got, want)
		}
		client.Close()
	}
}

func TestALinkGivesUpOnAControllerThatIsReplaced(t *testing.T) {
	view, successor := meta.NewMetadataCache(), serve(t, nil, echo)
	successor.ID = 1
	hung := serve(t, nil, func(ctx context.Context, _ kmsg.Request) Reply {
		view.Publish(view.Cluster().With(1, []meta.Broker{successor}, nil))
		<-ctx.Done()
		return Reply{}
	})
	view.Publish(view.Cluster().With(0, []meta.Broker{hung}, nil))
	link := NewPeers(config.Defaults(), 2).ControllerLink(view)
	defer link.Close()
	if _, err := link.RequestUpTo(t.Context(), kmsg.NewPtrMetadataRequest(), 9); !errors.Is(err, context.Canceled) {
		t.Fatalf("the hung controller gave %v", err)
	}
	if _, err := link.RequestUpTo(t.Context(), kmsg.NewPtrMetadataRequest(), 9); err != nil {
		t.Fatalf("its successor gave %v", err)
	}
}

func TestALongPollEndsWhenItsCallerHangsUp(t *testing.T) {
	ended := make(chan struct{})
	socket := dial(t, serve(t, nil, func(ctx context.Context, request kmsg.Request) Reply {
		reply := echo(ctx, request)
		reply.Await = func(ctx context.Context) { <-ctx.Done(); close(ended) }
		return reply
	}))
	must(socket.Write(frame(&kmsg.MetadataRequest{}, 0)))
	closeQuietly(socket)
	<-ended
}
