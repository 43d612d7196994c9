package logdir

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
)

const (
	root   = "/data-0"
	folder = root + "/orders-0/"
)

var orders = meta.PartitionID{Topic: "orders"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// disk is a file system with a log directory at root.
type disk struct {
	*vfs.Memory
	t testing.TB
}

func (d disk) on(memory *vfs.Memory) disk { return disk{memory, d.t} }

// kafkaDisk was written by Kafka 2.8.2, which was then stopped.
func kafkaDisk(t testing.TB) disk {
	archive, err := os.ReadFile("../internal/storage/testdata/kafka-2.8.2-broker.tar.gz")
	must(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	must(t, err)
	d := disk{vfs.NewMemory(), t}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return d
		}
		must(t, err)
		data, err := io.ReadAll(files)
		must(t, err)
		if header.Typeflag == tar.TypeReg {
			d.write("/"+header.Name, data)
		}
	}
}

var brokerSettings = sync.OnceValues(func() (*config.Broker, error) {
	return config.Parse(map[string]string{
		"log.dirs": root, "zookeeper.connect": "localhost:2181", "log.segment.bytes": "1000", "log.index.interval.bytes": "150",
		"log.cleanup.policy": "compact,delete", "log.cleaner.dedupe.buffer.size": "100000",
	})
})

func (d disk) startBroker() *storage.Store {
	d.t.Helper()
	settings, err := brokerSettings()
	must(d.t, err)
	store, err := storage.Open(storage.Options{FS: d.Memory, Settings: config.NewLive(settings), Log: slog.New(slog.DiscardHandler)})
	must(d.t, err)
	must(d.t, store.Load(d.t.Context()))
	return store
}

// The log that fill writes has batches of one record each, at these offsets.
const (
	batchCount    = 30
	epochChangeAt = 12
	openFrom      = 27 // a transaction that never ends
)

// fill writes several segments, in which every fifth batch aborts or commits the two before it.
func (d disk) fill() *storage.Store {
	store := d.startBroker()
	must(d.t, store.Claim(logformat.Identity{Broker: 4, Cluster: "cluster"}))
	log, err := store.Create(orders, meta.TopicID{1})
	must(d.t, err)
	sequence, now := int32(0), meta.Timestamp(time.Now().UnixMilli())
	for offset := range batchCount {
		var builder record.Builder
		entry := record.Record{Key: fmt.Appendf(nil, "k%d", offset%3), Value: fmt.Appendf(nil, "a value at offset %02d", offset)}
		switch {
		case offset%5 == 4 && offset < openFrom:
			builder = record.Builder{Producer: &record.Producer{ID: 7, BaseSequence: -1}, Transactional: true, Control: true}
			entry = record.Marker{Commit: offset%10 == 9}.Record()
		case offset%5 >= 2:
			builder = record.Builder{Producer: &record.Producer{ID: 7, BaseSequence: sequence}, Transactional: true}
			sequence++
		}
		entry.Timestamp = now + meta.Timestamp(offset)
		builder.Add(entry)
		batch, err := builder.Build()
		must(d.t, err)
		epoch := meta.LeaderEpoch(1)
		if offset >= epochChangeAt {
			epoch = 3
		}
		_, err = log.AppendAsLeader(batch, epoch)
		must(d.t, err)
		log.SetHighWatermark(log.LogEndOffset())
	}
	return store
}

// stoppedDisk has the log of fill, from a broker that was then stopped.
func stoppedDisk(t testing.TB) disk {
	d := disk{vfs.NewMemory(), t}
	must(t, d.fill().Close())
	return d.on(d.Crash())
}

// killedDisk has the same from a broker that had synced nothing.
func killedDisk(t testing.TB) disk {
	d := disk{vfs.NewMemory(), t}
	store := d.fill()
	killed := d.on(d.Kill())
	must(t, store.Close())
	return killed
}

func (d disk) read(path string) []byte {
	d.t.Helper()
	data, err := vfs.ReadFile(d, path)
	must(d.t, err)
	return data
}

func (d disk) write(path string, data []byte) {
	d.t.Helper()
	must(d.t, vfs.MkdirAllSynced(d, filepath.Dir(path)))
	must(d.t, vfs.ReplaceFile(d, path, data))
}

func (d disk) flip(path string, position int64, mask byte) {
	data := d.read(path)
	data[position] ^= mask
	d.write(path, data)
}

// files returns the paths in the log's folder that have the suffix.
func (d disk) files(suffix string) (paths []string) {
	entries, err := d.ReadDir(folder)
	must(d.t, err)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			paths = append(paths, folder+entry.Name())
		}
	}
	return paths
}

// batchAt finds a batch of an undamaged log.
func (d disk) batchAt(offset meta.Offset) (path string, position, sizeBytes int64) {
	for _, path := range d.files(".log") {
		for data, position := d.read(path), 0; position < len(data); {
			batch := record.Batch(data[position:])
			if batch.BaseOffset() == offset {
				return path, int64(position), int64(batch.Size())
			}
			position += batch.Size()
		}
	}
	d.t.Fatalf("no batch at offset %d", offset)
	return "", 0, 0
}

func (d disk) verify() Verification {
	d.t.Helper()
	report, err := verify(d.t.Context(), d, root, nil)
	must(d.t, err)
	return report
}

func (d disk) isSound() {
	d.t.Helper()
	equal(d.t, "findings", d.verify().Findings, []Finding{})
}

func (d disk) repair(execute bool) Repairs {
	d.t.Helper()
	report, err := repair(d.t.Context(), d, root, execute, nil)
	must(d.t, err)
	return report
}

// served starts a broker on a copy of the disk, and returns the offsets that it has.
func (d disk) served() (offsets []meta.Offset) {
	d.t.Helper()
	store := d.on(d.Kill()).startBroker()
	defer func() { must(d.t, store.Close()) }()
	log := store.Log(orders)
	for from := log.LogStartOffset(); ; {
		span, err := log.Read(from, math.MaxInt64, 1, true)
		must(d.t, err)
		if span.Length == 0 {
			return offsets
		}
		batch := make(record.Batch, span.Length)
		must(d.t, span.ReadInto(batch))
		must(d.t, batch.VerifyChecksum())
		offsets, from = append(offsets, batch.BaseOffset()), batch.LastOffset()+1
	}
}

// allBut lists the offsets of fill's log outside a range.
func allBut(first, last meta.Offset) (offsets []meta.Offset) {
	for offset := range meta.Offset(batchCount) {
		if offset < first || offset > last {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

// crashesDuring returns the disks that a kill and a power cut would leave, before each write of the action.
func (d disk) crashesDuring(action func()) (killed, cut []disk) {
	var mutex sync.Mutex
	d.SetFault(func(operation vfs.Operation) error {
		if operation.Writes {
			mutex.Lock()
			defer mutex.Unlock()
			killed, cut = append(killed, d.on(d.Kill())), append(cut, d.on(d.Crash()))
		}
		return nil
	})
	defer d.SetFault(nil)
	action()
	return killed, cut
}
