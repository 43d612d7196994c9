package daemon

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/sandboxzk"
	"klamm/daemon/internal/vfs"
)

// panicLog keeps the first line that tells of a contained panic.
type panicLog struct{ line atomic.Pointer[string] }

func (l *panicLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(routine.ErrInternal.Error())) {
		l.line.CompareAndSwap(nil, new(string(line)))
	}
	return len(line), nil
}

// startFuzzedBroker runs one broker for all of a fuzz target's inputs.
func startFuzzedBroker(f *testing.F, log io.Writer) *broker {
	zooKeeper := must(sandboxzk.Start(sandboxzk.Options{FS: vfs.NewMemory(), Dir: "/zookeeper", Address: "127.0.0.1:0"}))
	b := newBroker(must(config.Parse(map[string]string{
		"broker.id": "0", "listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": f.TempDir(), "zookeeper.connect": zooKeeper.Address(),
		"delete.topic.enable": "false", "auto.create.topics.enable": "false", "group.initial.rebalance.delay.ms": "0",
		"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1",
		"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
	})), slog.New(slog.NewTextHandler(log, nil)))
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := errors.Join(b.run(ctx), zooKeeper.Close()); err != nil {
			f.Error(err)
		}
	})
	f.Cleanup(func() { stop(); running.Wait() })
	return b
}

// makePlausible gives a request one of everything, named after the topic that exists.
func makePlausible(value reflect.Value) {
	switch kind := value.Kind(); {
	case !value.CanSet():
	case kind == reflect.String:
		value.SetString(orders.Topic)
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		makePlausible(value.Elem())
	case value.Type() == reflect.TypeFor[[]byte]():
		value.SetBytes(batchOf(record.Builder{}, meta.NoTimestamp, "value"))
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		makePlausible(value.Index(0))
	case kind == reflect.Struct:
		for i := range value.NumField() {
			makePlausible(value.Field(i))
		}
	}
}

// Whatever a client asks, no handler panics and the broker goes on serving. The controller's requests are
// left out, and changes of topics and settings are only validated: either could send the broker to other hosts or fill the disk.
func FuzzClientRequests(f *testing.F) {
	var log panicLog
	shared, prepared := startFuzzedBroker(f, &log), sync.Once{}
	for key := range kmsg.AllocateProducerIDs + 1 {
		request := key.Request()
		makePlausible(reflect.ValueOf(request).Elem())
		for _, version := range []int16{0, 1, 4, 7} {
			request.SetVersion(min(version, request.MaxVersion()))
			f.Add(uint8(key), uint8(request.GetVersion()), request.AppendTo(nil))
		}
	}
	f.Fuzz(func(t *testing.T, key, version uint8, encoded []byte) {
		b := &testBroker{broker: shared, t: t}
		prepared.Do(func() {
			until(t, "the broker hears of itself", func() bool { _, known := b.view.Cluster().Broker(0); return known })
			(&testCluster{t: t, brokers: []*testBroker{b}}).create(orders.Topic, nil, []int32{0})
			for keyType := range int8(2) {
				ask[kmsg.Response](b, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: orders.Topic, CoordinatorType: keyType})
			}
		})
		request := kmsg.RequestForKey(int16(key))
		if request == nil || kmsg.Key(key) >= kmsg.LeaderAndISR && kmsg.Key(key) <= kmsg.ControlledShutdown {
			return
		}
		request.SetVersion(int16(version) % (request.MaxVersion() + 1))
		if request.ReadFrom(encoded) != nil {
			return
		}
		if validateOnly := reflect.ValueOf(request).Elem().FieldByName("ValidateOnly"); validateOnly.IsValid() {
			validateOnly.SetBool(true)
			if request.Key() == int16(kmsg.CreateTopics) { // version 0 has no such field
				request.SetVersion(max(request.GetVersion(), 1))
			}
		}
		b.sendAndLeave(kmsg.NewRequestFormatter().AppendRequest(nil, request, 1))
		wantCode(t, b.listOffset(orders, -2, 1).ErrorCode, nil)
		if line := log.line.Swap(nil); line != nil {
			t.Fatalf("%T%+v: %s", request, request, *line)
		}
	})
}

// sendAndLeave waits only briefly for the broker to hang up, since a request may ask it to wait for days.
func (b *testBroker) sendAndLeave(frame []byte) {
	self, _ := b.view.Cluster().Broker(0)
	socket := must(net.Dial("tcp", self.Endpoints[0].Address())).(*net.TCPConn)
	defer socket.Close()
	_, _ = socket.Write(frame) // each of these fails once the broker has refused the request
	_ = socket.CloseWrite()
	_ = socket.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	_, _ = io.Copy(io.Discard, socket)
}
