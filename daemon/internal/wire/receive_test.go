package wire

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/routine"
)

func produceFrame(sizeBytes int) []byte {
	partitions := []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, sizeBytes)}}
	return frame(&kmsg.ProduceRequest{Version: 9, Topics: []kmsg.ProduceRequestTopic{{Partitions: partitions}}}, 0)
}

func TestAStalledFrameGivesUpItsMemoryToOneThatWaits(t *testing.T) {
	broker := serve(t, map[string]string{"socket.request.max.bytes": "100000", "queued.max.request.bytes": "100000"}, echo)
	stalled, whole := dial(t, broker), produceFrame(90_000)
	must(stalled.Write(whole[:len(whole)/2]))
	closed := make(chan error, 1)
	go func() {
		_, err := nextCorrelationID(stalled)
		closed <- err
	}()
	for len(closed) == 0 { // a frame may be served before the stalled one has taken the memory
		socket := dial(t, broker)
		must(socket.Write(whole))
		must(nextCorrelationID(socket))
		closeQuietly(socket)
	}
	if err := <-closed; !isHangUp(err) {
		t.Errorf("the stalled connection got %v", err)
	}
}

func TestABudgetServesBothEndsOfItsQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, served := &budget{sizeBytes: 2, usedBytes: 1, newestNext: true}, make(chan int)
		abandoned, abandon := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{t.Context(), t.Context(), abandoned, t.Context(), t.Context()} {
			go func() {
				if b.take(ctx, 2) == nil {
					served <- i
					b.giveBack(2)
				}
			}()
			synctest.Wait()
		}
		if b.tryTake(1) {
			t.Error("the queue was overtaken")
		}
		abandon()
		synctest.Wait()
		b.giveBack(1)
		if got, want := [4]int{<-served, <-served, <-served, <-served}, [4]int{4, 0, 3, 1}; got != want {
			t.Errorf("served %v, want %v", got, want)
		}
	})
}

func TestAFullOutboxGivesUpOnItsOldestResponse(t *testing.T) {
	var o outbox
	var responses [6]unsentResponse
	var aborted []int
	for i := range responses {
		responses[i].abort = func(cause error) {
			if errors.Is(cause, errSlowReader) {
				aborted = append(aborted, i)
			}
		}
		if o.add(&responses[i], unsentBytesMax); i == 2 {
			o.remove(&responses[0])
		}
	}
	for i := range responses {
		o.remove(&responses[i])
	}
	if len(aborted) != 1 || aborted[0] != 1 || o.heldBytes != 0 || o.oldest != nil || o.newest != nil {
		t.Errorf("gave up on %v, and still holds %d bytes", aborted, o.heldBytes)
	}
}

func BenchmarkProduceRoundTrip(b *testing.B) {
	for name, sizeBytes := range map[string]int{"100B": 100, "16KiB": 16 << 10, "900KiB": 900 << 10} {
		b.Run(name, func(b *testing.B) {
			socket, request := dial(b, serve(b, nil, echo)), produceFrame(sizeBytes)
			b.ReportAllocs()
			for b.Loop() {
				must(socket.Write(request))
				must(nextCorrelationID(socket))
			}
		})
	}
}

// Any stream of bytes is served or refused without a panic, and all the memory that it took is given back.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(frame(&kmsg.ApiVersionsRequest{Version: 3}, 1), produceFrame(5000), frame(&kmsg.MetadataRequest{Version: 9}, 2)))
	f.Add(frame(&kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, 200)}, 1))
	f.Add(frame(&kmsg.StopReplicaRequest{Version: 4}, 1))
	f.Add(frame(NewDocumentRequest(AlterJobs, []byte("{}")), 1))
	settings := config.NewLive(config.Defaults())
	f.Fuzz(func(t *testing.T, stream []byte) {
		var log strings.Builder
		server := NewServer(handlerFunc(echo), settings, slog.New(slog.NewTextHandler(&log, nil)))
		near, far := net.Pipe()
		var client sync.WaitGroup
		client.Go(func() { _, _ = io.Copy(io.Discard, far) })
		client.Go(func() {
			_, _ = far.Write(stream) // fails once the server has refused it
			closeQuietly(far)
		})
		newConnection(server, "PLAINTEXT", new(auth.Gate), near, new(accepted)).serve(t.Context())
		client.Wait()
		held := server.clients.frames.usedBytes + server.clients.reserve.usedBytes + server.clients.decoded.usedBytes + server.outbox.heldBytes
		if held != 0 || strings.Contains(log.String(), routine.ErrInternal.Error()) {
			t.Errorf("%d bytes are still held, and the log says: %s", held, &log)
		}
	})
}
