package storage

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
)

func TestSegmentsRoll(t *testing.T) {
	at := func(base meta.Offset, timestamp meta.Timestamp) record.Batch {
		return build(t, record.Builder{BaseOffset: base}, timestamp)
	}
	for name, test := range map[string]struct {
		settings settings
		batches  []record.Batch
		bases    []meta.Offset
	}{
		"by size": {settings{"log.segment.bytes": "200"}, []record.Batch{at(0, 1), at(1, 1), at(2, 1)}, []meta.Offset{0, 2}},
		"by age":  {settings{"log.roll.ms": "1000"}, []record.Batch{at(0, 5), at(1, 1005), at(2, 1006), at(3, 2006)}, []meta.Offset{0, 2}},
		"when an index is full": {
			settings{"log.index.size.max.bytes": "36", "log.index.interval.bytes": "0"},
			[]record.Batch{at(0, 1), at(1, 1), at(2, 1), at(3, 1), at(4, 1), at(5, 1)}, []meta.Offset{0, 5},
		},
		"before an offset overflows": {
			nil, []record.Batch{at(0, 1), at(math.MaxInt32, 1), at(math.MaxInt32+1, 1), at(1<<40, 1)}, []meta.Offset{0, math.MaxInt32 + 1, 1 << 40},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.settings)
			for _, batch := range test.batches {
				check(t, r.fill(0).AppendAsFollower(batch, 0))
				r.restart()
			}
			var want []string
			for _, base := range test.bases {
				want = append(want, ordersFolder+logformat.FileName(base, logformat.LogSuffix))
			}
			equal(t, "segments", strings.Join(r.find(ordersFolder+"*.log"), " "), strings.Join(want, " "))
			equal(t, "agreement of the batches", sameBatches(fetchAll(t, r.Log(orders)), test.batches), true)
		})
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	r := newRig(t, smallSegments)
	l := r.fill(3)
	l.SetHighWatermark(2)
	_, err := l.AppendAsLeader(plain(t, 30), 0)
	refused(t, err, kerr.RecordListTooLarge)
	refused(t, l.AdvanceStartOffset(3), kerr.OffsetOutOfRange)
	refused(t, l.TruncateTo(-1), kerr.OffsetOutOfRange)
	refused(t, l.AssignTopicID(meta.TopicID{9}), kerr.InconsistentTopicID)
	check(t, l.AdvanceStartOffset(1))
	for _, from := range []meta.Offset{0, 4} {
		_, err = l.Read(from, 10, 1000, true)
		refused(t, err, kerr.OffsetOutOfRange)
	}
	for _, id := range []meta.PartitionID{{Topic: "../up"}, {Topic: "t", Index: -1}, {Topic: strings.Repeat("t", 249), Index: 100000}} {
		_, err = r.Create(id, ordersID)
		refused(t, err, kerr.InvalidTopicException)
	}
	r.restart()
	l = r.Log(orders)
	equal(t, "offsets", [3]meta.Offset{l.LogStartOffset(), l.HighWatermark(), l.LogEndOffset()}, [3]meta.Offset{1, 2, 3})
}

func TestFollowerChecksWhatItStores(t *testing.T) {
	first, second := replicated(t, 2, 1, 2), replicated(t, 4, 1, 1)
	damaged := slices.Clone(second)
	damaged[len(damaged)-2]++
	for name, test := range map[string]struct {
		data []byte
		end  meta.Offset
		err  error
	}{
		"partial last batch": {slices.Concat(first, second[:70]), 4, nil},
		"later epoch":        {slices.Concat(first, replicated(t, 4, 2, 1), replicated(t, 5, 2, 1)), 4, nil},
		"bad checksum":       {slices.Concat(first, damaged), 2, kerr.CorruptMessage},
		"out of order":       {slices.Concat(second, first), 2, kerr.InvalidRecord},
		"below the end":      {replicated(t, 1, 1, 2), 2, kerr.InvalidRecord},
		"old format":         {oldMessage(2), 3, nil},
	} {
		t.Run(name, func(t *testing.T) {
			l := newRig(t, nil).fill(2)
			refused(t, l.AppendAsFollower(test.data, 1), test.err)
			equal(t, "end", l.LogEndOffset(), test.end)
		})
	}
}

func TestFollowerStartsInsideABatch(t *testing.T) {
	l := newRig(t, nil).fill(0)
	check(t, l.ResetTo(12))
	check(t, l.AppendAsFollower(replicated(t, 10, 0, 5), 0))
	equal(t, "offsets", [2]meta.Offset{l.LogStartOffset(), l.LogEndOffset()}, [2]meta.Offset{10, 15})
}

func TestEndOfEpoch(t *testing.T) {
	r := newRig(t, nil)
	l := r.fill(0)
	produce(t, l, plain(t, 3), 2)
	_, err := l.BeginEpoch(3) // Writes nothing.
	check(t, err)
	produce(t, l, plain(t, 4), 5)
	start, err := l.BeginEpoch(5)
	check(t, err)
	equal(t, "start of an epoch begun twice", start, 3)
	_, err = l.BeginEpoch(8)
	check(t, err)
	for asked, want := range map[meta.LeaderEpoch][2]int64{-1: {-1, -1}, 1: {1, 0}, 2: {2, 3}, 3: {2, 3}, 7: {5, 7}, 8: {8, 7}, 9: {-1, -1}} {
		epoch, end := l.EndOfEpoch(asked)
		equal(t, "answer", [2]int64{int64(epoch), int64(end)}, want)
	}
	check(t, l.TruncateTo(7))
	equal(t, "latest epoch", l.LatestEpoch(), 5)
	r.forgetCommitted()
	equal(t, "file", string(r.read(ordersFolder+logformat.EpochsName)), "0\n2\n2 0\n5 3\n")
}

func TestRangeNeverYieldsOtherRecords(t *testing.T) {
	r := newRig(t, nil)
	l := r.fill(3)
	truncated, err := l.Read(2, 3, 1000, true)
	check(t, err)
	check(t, l.TruncateTo(1))
	r.fill(3)
	refused(t, truncated.ReadInto(make([]byte, truncated.Length)), filecache.ErrRetired)

	want := fetch(t, l, 0, 1, 1000, true)[0]
	deleted, err := l.Read(0, 1, 1000, true)
	check(t, err)
	check(t, r.Delete(orders))
	produce(t, r.fill(0), plain(t, 2), 4)
	got := make([]byte, deleted.Length)
	check(t, deleted.ReadInto(got))
	equal(t, "agreement with the deleted log", bytes.Equal(got, want), true)
	_, err = l.AppendAsLeader(plain(t, 1), 0)
	refused(t, err, kerr.NotLeaderForPartition)
}

func TestLargeIndexIsSearchedOnDisk(t *testing.T) {
	r := newRig(t, settings{"log.index.interval.bytes": "0"})
	l := r.fill(0)
	r.forgetCommitted()
	for i := range 3000 {
		produce(t, l, build(t, record.Builder{}, recently+meta.Timestamp(i)), 0)
	}
	equal(t, "whether the buffer stays small", len(l.active().offsets.buffered) <= indexBufferBytes, true)
	stop := r.watch()
	for offset := meta.Offset(0); offset < 3000; offset += 31 {
		equal(t, "offset read", fetch(t, l, offset, 3000, 1, true)[0].BaseOffset(), offset)
		found, _, err := l.OffsetForTime(recently + meta.Timestamp(offset))
		check(t, err)
		equal(t, "offset found", found.Offset, offset)
	}
	equal(t, "whether searches were short", len(stop()) < 100*30, true)
}

func TestReadersDoNotWaitForAnAppend(t *testing.T) {
	r := newRig(t, smallSegments)
	l := r.fill(8)
	hanging, resume := make(chan struct{}), make(chan struct{})
	r.disk.SetFault(func(operation vfs.Operation) error {
		if operation.Writes && operation.Name == "write" {
			close(hanging)
			<-resume
		}
		return nil
	})
	appended := make(chan error)
	go func(batch record.Batch) {
		_, err := l.AppendAsLeader(batch, 0)
		appended <- err
	}(plain(t, 1))
	<-hanging
	equal(t, "batches", len(fetchAll(t, l)), 8)
	_, _, err := l.OffsetOfMaxTime()
	check(t, err)
	equal(t, "epoch", l.EpochAt(3), 0)
	close(resume)
	check(t, <-appended)
}

func TestConcurrentUse(t *testing.T) {
	r := newRig(t, settings{"log.segment.bytes": "2000", "log.index.interval.bytes": "100", "log.flush.interval.ms": "1"})
	r.files.Capacity = 2
	l, stop, done := r.fill(1), r.run(), make(chan struct{})
	var readers sync.WaitGroup
	for _, lag := range []meta.Offset{1, 10, 100} {
		readers.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
				}
				from := max(l.HighWatermark()-lag, 0)
				span, err := l.Read(from, l.HighWatermark(), 500, true)
				if err != nil {
					t.Errorf("read from %d: %v", from, err)
				}
				data := make(record.Batch, span.Length)
				if span.ReadInto(data) == nil && len(data) > 0 && data.BaseOffset() != from {
					t.Errorf("read from %d began at %d", from, data.BaseOffset())
				}
				r.releaseIdle()
			}
		})
	}
	for range 100 {
		r.fill(9)
		check(t, l.TruncateTo(l.LogEndOffset()-3))
		l.SetHighWatermark(l.LogEndOffset())
	}
	close(done)
	readers.Wait()
	check(t, stop())
	r.restart()
	equal(t, "batches", len(fetchAll(t, r.Log(orders))), 601)
}
