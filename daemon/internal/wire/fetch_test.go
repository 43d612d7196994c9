package wire

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type openFile struct{ vfs.File }

func (f openFile) Borrow() (vfs.File, error) { return f.File, nil }
func (openFile) Return()                     {}

func fileOf(t *testing.T, fs vfs.FS, content []byte) openFile {
	dir := t.TempDir()
	if err := fs.MkdirAll(dir); err != nil {
		t.Fatal(err)
	}
	file := must(fs.OpenWritable(filepath.Join(dir, "segment")))
	t.Cleanup(func() { closeQuietly(file) })
	must(file.WriteAt(content, 0))
	return openFile{file}
}

// sentFetch returns what arrives when a response is written to a real socket.
func sentFetch(t *testing.T, h header, response *FetchResponse) ([]byte, error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	client, server := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	defer client.Close()
	if err := server.(*net.TCPConn).SetWriteBuffer(128 << 10); err != nil { // so that the socket fills
		t.Fatal(err)
	}
	outcome := make(chan error, 1)
	go func() {
		defer server.Close()
		writer := newFrameWriter(server, new(outbox), func(error) {})
		outcome <- writer.writeFetch(h, response)
	}()
	received, err := io.ReadAll(client)
	if err != nil {
		t.Fatal(err)
	}
	return received, <-outcome
}

func TestFetchResponsesMatchKmsgByteForByte(t *testing.T) {
	content := make([]byte, 1<<20)
	must(rand.NewChaCha8([32]byte{}).Read(content))
	for _, fs := range []vfs.FS{vfs.OS, vfs.NewMemory()} {
		source := fileOf(t, fs, content)
		for version := int16(4); version <= 17; version++ {
			ours, theirs := &FetchResponse{SessionID: 77}, &kmsg.FetchResponse{Version: version, SessionID: 77}
			for i, size := range []int{0, 100, sendfileBytesMin, 3, copyBytesMax + 1, len(content) - 5} {
				p := FetchedPartition{
					Partition: meta.PartitionID{Topic: string(rune('a' + i/2)), Index: int32(i)}, TopicID: meta.TopicID{byte(i / 2)},
					HighWatermark: 9, LastStableOffset: 8, StartOffset: 1, Records: vfs.Range{Source: source, Position: int64(i), Length: size},
				}
				q := kmsg.NewFetchResponseTopicPartition()
				q.Partition, q.HighWatermark, q.LastStableOffset, q.LogStartOffset = int32(i), 9, 8, 1
				q.AbortedTransactions, q.RecordBatches = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}, content[i:i+size]
				if size == 0 {
					p.Diverged, q.DivergingEpoch.Epoch, q.DivergingEpoch.EndOffset = &EpochEnd{2, 5}, 2, 5
				}
				if p.StartAfresh = size == 0; p.StartAfresh {
					TagStartAfresh.Set(&q.UnknownTags)
				} else if size == 100 {
					p.RemovedBelow = new(meta.Offset(7))
					TagRemovedBelow.Set(&q.UnknownTags, 7)
				}
				for n := range int64(i) {
					p.Aborted = append(p.Aborted, meta.AbortedTransaction{Producer: meta.ProducerID(n), First: meta.Offset(n + 3)})
					q.AbortedTransactions = append(q.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: n, FirstOffset: n + 3})
				}
				if i%2 == 0 {
					theirs.Topics = append(theirs.Topics, kmsg.FetchResponseTopic{Topic: p.Partition.Topic, TopicID: p.TopicID})
				}
				ours.Partitions, theirs.Topics[i/2].Partitions = append(ours.Partitions, p), append(theirs.Topics[i/2].Partitions, q)
			}
			h := header{key: kmsg.Fetch, version: version, correlationID: 5, flexible: theirs.IsFlexible()}
			body := theirs.AppendTo(h.appendResponseHeader(nil))[4:]
			got, err := sentFetch(t, h, ours)
			if err != nil || !bytes.Equal(got, append(kbin.AppendInt32(nil, int32(len(body))), body...)) {
				t.Errorf("%T, version %d: the encodings differ (%v)", fs, version, err)
			}
		}
	}
}

func TestRecordsThatHaveVanishedFailTheResponse(t *testing.T) {
	source := fileOf(t, vfs.OS, make([]byte, 10))
	for _, length := range []int{100, 2 * sendfileBytesMin} {
		response := &FetchResponse{Partitions: []FetchedPartition{{Records: vfs.Range{Source: source, Length: length}}}}
		if _, err := sentFetch(t, header{key: kmsg.Fetch, version: 4}, response); err == nil {
			t.Errorf("%d bytes were sent from a file of 10", length)
		}
	}
}
