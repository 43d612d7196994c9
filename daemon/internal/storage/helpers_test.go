package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	orders   = meta.PartitionID{Topic: "orders", Index: 0}
	ordersID = meta.TopicID{1, 2, 3}
	recently = meta.Timestamp(time.Now().UnixMilli())
)

const (
	ordersFolder = "/data/orders-0/"
	firstLog     = ordersFolder + "00000000000000000000.log"
)

// tester is what *testing.T, *testing.B and *rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

type settings = map[string]string

// smallSegments holds about six of plain's batches in a segment, with an index entry for every other.
var smallSegments = settings{"log.segment.bytes": "600", "log.index.interval.bytes": "100"}

func check(t tester, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("unexpected error: %v", err)
	}
}

func equal[T comparable](t tester, what string, got, want T) {
	if got != want {
		t.Helper()
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func refused(t tester, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error is %v, want %v", err, want)
	}
}

func mentions(t tester, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("error is %v, want one that mentions %q", err, word)
		}
	}
}

// rig is a store on a disk that a test can tamper with between restarts.
type rig struct {
	*Store
	t        tester
	disk     *vfs.Memory
	settings settings
	logged   bytes.Buffer
}

// parsedSettings spares the crash tests thousands of parses. No test leaves a setting changed or runs in parallel.
var parsedSettings = map[string]*config.Live{}

func liveSettings(t tester, overrides settings) *config.Live {
	t.Helper()
	properties := settings{"log.dirs": "/data", "zookeeper.connect": "localhost:2181"}
	maps.Copy(properties, overrides)
	key := fmt.Sprint(properties)
	if parsedSettings[key] == nil {
		broker, err := config.Parse(properties)
		check(t, err)
		parsedSettings[key] = config.NewLive(broker)
	}
	return parsedSettings[key]
}

func newRig(t tester, overrides settings) *rig { return startRig(t, vfs.NewMemory(), overrides) }

func startRig(t tester, disk *vfs.Memory, overrides settings) *rig {
	t.Helper()
	r := &rig{t: t, settings: overrides}
	r.start(disk)
	return r
}

func (r *rig) open(disk *vfs.Memory) (err error) {
	r.disk = disk
	r.Store, err = Open(Options{FS: disk, Settings: liveSettings(r.t, r.settings), Log: slog.New(slog.NewTextHandler(&r.logged, nil))})
	return err
}

func (r *rig) start(disk *vfs.Memory) {
	r.t.Helper()
	check(r.t, r.open(disk))
	check(r.t, r.Load(context.Background()))
}

// restart stops cleanly and then cuts the power, which must lose nothing.
func (r *rig) restart() {
	r.t.Helper()
	check(r.t, r.Close())
	r.start(r.disk.Crash())
}

// run starts the background work. The function returned stops it and gives its result.
func (r *rig) run() (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- r.Run(ctx) }()
	return func() error {
		cancel()
		return <-result
	}
}

// forgetCommitted does the background flushes at once.
func (r *rig) forgetCommitted() {
	r.t.Helper()
	r.flushNewLogs(time.Now().Add(periodicInterval))
	equal(r.t, "success of the flushes", r.flushQueued(context.Background()), true)
}

// fill appends batches of one record to orders, in epoch 0.
func (r *rig) fill(batches int) *Log {
	r.t.Helper()
	l, err := r.Create(orders, ordersID)
	check(r.t, err)
	for range batches {
		produce(r.t, l, plain(r.t, 1), 0)
	}
	return l
}

func (r *rig) read(path string) []byte {
	r.t.Helper()
	data, err := vfs.ReadFile(r.disk, path)
	check(r.t, err)
	return data
}

func (r *rig) write(path string, data []byte) {
	r.t.Helper()
	check(r.t, vfs.MkdirAllSynced(r.disk, filepath.Dir(path)))
	check(r.t, vfs.ReplaceFile(r.disk, path, data))
}

// find lists the paths that match a pattern whose wildcards are all in its last part.
func (r *rig) find(pattern string) (paths []string) {
	r.t.Helper()
	entries, err := r.disk.ReadDir(filepath.Dir(pattern))
	check(r.t, err)
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(pattern), entry.Name())
		matched, err := filepath.Match(pattern, path)
		check(r.t, err)
		if matched {
			paths = append(paths, path)
		}
	}
	return paths
}

// watch records the disk's operations until the function returned is called.
func (r *rig) watch() (stop func() []vfs.Operation) {
	seen := make(chan vfs.Operation, 1<<14)
	r.disk.SetFault(func(operation vfs.Operation) error {
		seen <- operation
		return nil
	})
	return func() (operations []vfs.Operation) {
		r.disk.SetFault(nil)
		for len(seen) > 0 {
			operations = append(operations, <-seen)
		}
		return operations
	}
}

func build(t tester, builder record.Builder, timestamps ...meta.Timestamp) record.Batch {
	t.Helper()
	for _, timestamp := range timestamps {
		builder.Add(record.Record{Timestamp: timestamp, Value: []byte("twenty-five bytes of text")})
	}
	batch, err := builder.Build()
	check(t, err)
	return batch
}

func times(count int) []meta.Timestamp {
	timestamps := make([]meta.Timestamp, count)
	for i := range timestamps {
		timestamps[i] = recently
	}
	return timestamps
}

func plain(t tester, records int) record.Batch { return build(t, record.Builder{}, times(records)...) }

func replicated(t tester, base meta.Offset, epoch meta.LeaderEpoch, records int) record.Batch {
	return build(t, record.Builder{BaseOffset: base, LeaderEpoch: epoch}, times(records)...)
}

func idempotent(t tester, epoch meta.ProducerEpoch, sequence int32, records int) record.Batch {
	return build(t, record.Builder{Producer: &record.Producer{ID: 7, Epoch: epoch, BaseSequence: sequence}}, times(records)...)
}

func markerBatch(t tester, producer record.Producer, marker record.Marker) record.Batch {
	producer.BaseSequence = -1
	builder, control := record.Builder{Producer: &producer, Transactional: true, Control: true}, marker.Record()
	control.Timestamp = recently
	builder.Add(control)
	return build(t, builder)
}

func produce(t tester, l *Log, batch record.Batch, epoch meta.LeaderEpoch) Appended {
	t.Helper()
	appended, err := l.AppendAsLeader(batch, epoch)
	check(t, err)
	return appended
}

func fetch(t tester, l *Log, from, before meta.Offset, bytesMax int, atLeastOne bool) (batches []record.Batch) {
	t.Helper()
	span, err := l.Read(from, before, bytesMax, atLeastOne)
	check(t, err)
	data := make([]byte, span.Length)
	check(t, span.ReadInto(data))
	for len(data) > 0 {
		var batch record.Batch
		batch, data, err = record.Next(data)
		check(t, err)
		check(t, batch.VerifyChecksum())
		batches = append(batches, batch)
	}
	return batches
}

func fetchAll(t tester, l *Log) (batches []record.Batch) {
	t.Helper()
	for from := l.LogStartOffset(); ; from = batches[len(batches)-1].LastOffset() + 1 {
		more := fetch(t, l, from, math.MaxInt64, math.MaxInt, true)
		if len(more) == 0 {
			return batches
		}
		batches = append(batches, more...)
	}
}

// magicAt is where a batch has its format version.
const magicAt = 16
