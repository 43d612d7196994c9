package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/cmd/internal/dev/testbed"
)

// startAsShipped starts one broker without the race detector, which multiplies memory.
func startAsShipped(t *testing.T, more settings) cluster {
	path := filepath.Join(t.TempDir(), "klamm")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", path, "./cmd/klamm")
	build.Dir, build.Env = repositoryRoot(t), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	c := newCluster(t, 0, more)
	c.Distribution = testbed.Klamm(path)
	must(t, c.Grow(patiently(t), 1))
	return c
}

func peakMemoryMiB(t *testing.T, pid int) int {
	_, line, _ := strings.Cut(readFile(t, fmt.Sprintf("/proc/%d/status", pid)), "VmHWM:")
	var kibibytes int
	_, err := fmt.Sscan(line, &kibibytes)
	must(t, err)
	return kibibytes >> 10
}

// narrowDialer keeps the kernel's buffers small, so that it is the broker who is left holding an unread response.
var narrowDialer = net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
	closed := raw.Control(func(socket uintptr) {
		err = errors.Join(syscall.SetsockoptInt(int(socket), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 2048),
			syscall.SetsockoptInt(int(socket), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1000))
	})
	return errors.Join(closed, err)
}}

func TestThousandsOfStalledConnectionsCostLittleAndStopNobody(t *testing.T) {
	const connections, memoryMiBMax = 5000, 512
	c := startAsShipped(t, settings{"message.max.bytes": "50000000"})
	topic, broker := c.createTopic(ids{0}), c.Brokers[0]
	large := kgo.ProducerBatchMaxBytes(32 << 20)
	sent := c.produce(topic, numbered("before", 4, 900<<10), large)

	fetch, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	fetch.Version, fetch.ReplicaID, partition.PartitionMaxBytes = 11, -1, 4<<20
	fetch.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	metadata := &kmsg.MetadataRequest{Version: 4} // its response repeats these names
	for i := range 8 {
		metadata.Topics = append(metadata.Topics, kmsg.MetadataRequestTopic{Topic: new(fmt.Sprint(i, strings.Repeat("x", 30_000)))})
	}
	formatter, filler := kmsg.NewRequestFormatter(), make([]byte, 50<<20)
	unread := [][]byte{formatter.AppendRequest(nil, fetch, 1), formatter.AppendRequest(nil, metadata, 1)}
	halfSent := func(key kmsg.Key, version uint16, sizeBytes, sentBytes int) net.Buffers {
		preamble := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, uint32(sizeBytes)), uint16(key)), version)
		return net.Buffers{preamble, filler[:sentBytes]}
	}

	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	for i := range connections {
		var stream net.Buffers
		dialer := new(net.Dialer)
		switch sizeBytes := min(1<<(10+i/5%18), 100<<20); {
		case i < 8:
			stream = halfSent([]kmsg.Key{kmsg.Produce, kmsg.UpdateMetadata}[i%2], 7, 100<<20, len(filler))
		case i%5 < 2:
			stream, dialer = net.Buffers{unread[i%5]}, &narrowDialer
		case i%5 == 2:
			stream = halfSent(kmsg.Fetch, 11, min(sizeBytes, 16<<20), min(sizeBytes/2, 32<<10))
		default:
			stream = halfSent(kmsg.Produce, 7, sizeBytes, min(sizeBytes/2, 32<<10))
		}
		socket, err := dialer.DialContext(t.Context(), "tcp", broker.Address)
		must(t, err)
		t.Cleanup(func() { must(t, socket.Close()) })
		writers.Go(func() { _, _ = stream.WriteTo(socket) }) // fails if the broker hangs up, as it may
	}

	sent = append(sent, c.produce(topic, numbered("small", 10, 10))...)
	sent = append(sent, c.produce(topic, numbered("large", 1, 30<<20), large)...)
	c.holds(topic, sent)
	peak := peakMemoryMiB(t, broker.PID())
	if t.Logf("the broker's memory peaked at %d MiB", peak); peak >= memoryMiBMax {
		t.Errorf("that is over %d MiB", memoryMiBMax)
	}
}
