package storage

import (
	"log/slog"
	"testing"

	"golang.org/x/sync/errgroup"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

func loadOnDisk(tb testing.TB, path string) *Store {
	tb.Helper()
	store, err := Open(Options{FS: vfs.OS, Settings: liveSettings(tb, settings{"log.dirs": path}), Log: slog.New(slog.DiscardHandler)})
	check(tb, err)
	tb.Cleanup(func() { check(tb, store.Close()) })
	check(tb, store.Load(tb.Context()))
	return store
}

func logOnDisk(tb testing.TB) *Log {
	tb.Helper()
	l, err := loadOnDisk(tb, tb.TempDir()).Create(orders, ordersID)
	check(tb, err)
	return l
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	l, batch := logOnDisk(t), plain(t, 200)
	check(t, l.flush(rolledSegments))
	for name, action := range map[string]func(){
		"leader": func() { produce(t, l, batch, 0) },
		"follower": func() {
			batch.SetBaseOffset(l.LogEndOffset())
			check(t, l.AppendAsFollower(batch, 0))
		},
	} {
		// One run of many appends, so that an occasional allocation is not rounded away.
		equal(t, "allocations as "+name, testing.AllocsPerRun(1, func() {
			for range 600 {
				action()
				span, err := l.Read(l.LogEndOffset()-400, l.LogEndOffset()-200, 1<<20, true)
				if l.LogEndOffset() > 200 && (err != nil || span.Length != len(batch)) {
					t.Fatalf("read %d bytes: %v", span.Length, err)
				}
			}
		}), 0)
	}
}

func TestAppendIsOneWriteAndTailReadIsNone(t *testing.T) {
	r := newRig(t, nil)
	l := r.fill(100)
	stop := r.watch()
	produce(t, l, idempotent(t, 0, 0, 1), 0)
	span, err := l.Read(90, 100, 1<<20, true)
	check(t, err)
	equal(t, "bytes", span.Length, 10*len(plain(t, 1)))
	operations := stop()
	equal(t, "operations", len(operations), 1)
	equal(t, "operation", operations[0], vfs.Operation{Name: "write", Path: firstLog, Writes: true})
}

func BenchmarkAppend(b *testing.B) {
	for name, records := range map[string]int{"1 record": 1, "64 KiB": 2000} {
		b.Run(name, func(b *testing.B) {
			l, batch := logOnDisk(b), plain(b, records)
			b.SetBytes(int64(len(batch)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := l.AppendAsLeader(batch, 0); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	const batches = 100_000
	l, batch := logOnDisk(b), plain(b, 1)
	for range batches {
		produce(b, l, batch, 0)
	}
	check(b, l.flush(everything))
	for name, from := range map[string]meta.Offset{"tail": batches - 2, "old": 12_345} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := l.Read(from, batches, 1<<20, true); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func createThousand(b *testing.B, store *Store) {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range int32(1000) {
		group.Go(func() error {
			_, err := store.Create(meta.PartitionID{Topic: "many", Index: i}, ordersID)
			return err
		})
	}
	check(b, group.Wait())
}

func BenchmarkCreateThousandLogs(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		store := loadOnDisk(b, b.TempDir())
		b.StartTimer()
		createThousand(b, store)
	}
}

func BenchmarkRestartThousandLogs(b *testing.B) {
	path := b.TempDir()
	store := loadOnDisk(b, path)
	createThousand(b, store)
	for _, l := range store.Logs() {
		produce(b, l, plain(b, 10), 0)
	}
	check(b, store.Close())
	for b.Loop() {
		check(b, loadOnDisk(b, path).Close())
	}
}
