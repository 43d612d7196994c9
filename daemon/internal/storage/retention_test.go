package storage

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
)

// aged is a committed log of 20 batches, six to a segment, each a second younger than the last.
func aged(t tester, overrides settings) *world {
	w := &world{rig: newRig(t, with(smallSegments, overrides))}
	w.fill(0).AllowCleanup(true)
	for i := range meta.Timestamp(20) {
		w.produceAs(meta.ProducerID(min(i, 1)*2), recently+1000*i)
	}
	w.log().SetHighWatermark(20)
	return w
}

func (w *world) expireAt(seconds int64) {
	w.enforceRetention(context.Background(), time.UnixMilli(int64(recently)+1000*seconds))
}

func TestRetention(t *testing.T) {
	byTime := settings{"log.retention.ms": "10000"}
	for name, test := range map[string]struct {
		settings         settings
		prepare          func(*Log)
		seconds          int64
		start, firstBase meta.Offset
	}{
		"not yet old":         {byTime, nil, 15, 0, 0},
		"old":                 {byTime, nil, 16, 6, 6},
		"all old":             {byTime, nil, 30, 20, 20},
		"not committed":       {byTime, func(l *Log) { l.SetHighWatermark(17) }, 30, 12, 12},
		"not yet named":       {byTime, func(l *Log) { l.AllowCleanup(false) }, 30, 0, 0},
		"unlimited":           {settings{"log.retention.ms": "-1"}, nil, 1e9, 0, 0},
		"only compacted":      {with(byTime, settings{"log.cleanup.policy": "compact"}), nil, 30, 0, 0},
		"large":               {settings{"log.retention.bytes": "744"}, nil, 0, 12, 12},
		"just large enough":   {settings{"log.retention.bytes": "745"}, nil, 0, 6, 6},
		"hidden by the start": {nil, func(l *Log) { check(t, l.AdvanceStartOffset(13)) }, 0, 13, 12},
	} {
		w := aged(t, test.settings)
		if test.prepare != nil {
			test.prepare(w.log())
		}
		w.expireAt(test.seconds)
		for range 2 {
			l := w.log()
			equal(t, name+": start and first segment", [2]meta.Offset{l.LogStartOffset(), l.segments[0].Base}, [2]meta.Offset{test.start, test.firstBase})
			equal(t, name+": agreement of the batches", sameBatches(fetchAll(t, l), w.from(test.start)), true)
			equal(t, name+": size", l.SizeBytes(), int64(20-test.firstBase)*93)
			equal(t, name+": producers", len(l.ActiveProducers()), 2)
			w.restart()
		}
	}
}

func TestFaultySettingsSuspendRetentionAndCompaction(t *testing.T) {
	for _, policy := range []string{"delete", "compact"} {
		w := aged(t, settings{"log.retention.ms": "10000", "log.cleanup.policy": policy})
		sizeAfterUpkeep := func() int64 {
			w.expireAt(30)
			w.compactDue(context.Background(), time.Now().Add(time.Hour))
			return w.log().SizeBytes()
		}
		whole := w.log().SizeBytes()
		mentions(t, w.Store.settings.SetTopic(orders.Topic, settings{"retention.ms": "never"}), "suspended")
		suspended := sizeAfterUpkeep()
		check(t, w.Store.settings.SetTopic(orders.Topic, nil))
		equal(t, policy+": size while suspended", suspended, whole)
		equal(t, policy+": whether it is logged", strings.Contains(w.logged.String(), "suspended"), true)
		equal(t, policy+": whether upkeep resumes", sizeAfterUpkeep() < whole, true)
	}
}

func TestRetentionGoesByTheFileIfRecordsHaveNoTime(t *testing.T) {
	r := newRig(t, settings{"log.retention.ms": "60000"})
	l := r.fill(0)
	produce(t, l, build(t, record.Builder{}, meta.NoTimestamp), 0)
	l.SetHighWatermark(1)
	l.AllowCleanup(true)
	r.enforceRetention(context.Background(), time.Now())
	equal(t, "start at once", l.LogStartOffset(), 0)
	r.enforceRetention(context.Background(), time.Now().Add(time.Hour))
	equal(t, "start later", l.LogStartOffset(), 1)
}

func TestRetentionCostsAnIdleLogNoIO(t *testing.T) {
	w := aged(t, settings{"log.retention.ms": "10000"})
	for _, seconds := range []int64{16, 30} {
		w.expireAt(seconds)
		stop := w.watch()
		w.expireAt(seconds)
		equal(t, "operations", len(stop()), 0)
	}
}

func TestDeletedSegmentsStayForTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := aged(t, settings{"log.retention.bytes": "1", "log.retention.check.interval.ms": "1000"})
		span, err := w.log().Read(0, 1, 1000, true)
		check(t, err)
		stop := w.run()
		time.Sleep(time.Minute)
		synctest.Wait()
		_, err = w.log().Read(0, 1, 1000, true)
		refused(t, err, kerr.OffsetOutOfRange)
		data := make([]byte, span.Length)
		check(t, span.ReadInto(data))
		equal(t, "bytes of the response", string(data), string(w.batches[0]))
		time.Sleep(3 * time.Second)
		check(t, stop())
		equal(t, "files of deleted segments", len(w.find(ordersFolder+"0000000000000000000*")), 0)
	})
}

func TestCrashAtEveryWriteOfRetention(t *testing.T) {
	w, random := aged(t, settings{"log.retention.ms": "10000"}), newRandom()
	check(t, w.log().AdvanceStartOffset(2))
	check(t, errors.Join(w.SyncStartOffsets(w.Logs())...))
	for _, seconds := range []int64{22, 30} {
		before := w.log().LogStartOffset()
		for _, disk := range crashesDuring(w.disk, random, func() { w.expireAt(seconds) }) {
			l := startRig(t, disk, w.settings).Log(orders)
			equal(t, "whether the start is between the old and the new", before <= l.LogStartOffset() && l.LogStartOffset() <= w.log().LogStartOffset(), true)
			equal(t, "agreement of the batches", sameBatches(fetchAll(t, l), w.from(l.LogStartOffset())), true)
			equal(t, "end and producers", [2]int{int(l.LogEndOffset()), len(l.ActiveProducers())}, [2]int{20, 2})
		}
	}
	equal(t, "start", w.log().LogStartOffset(), 20)
}

func TestUpkeepBesideAppendsReadsAndDeletion(t *testing.T) {
	g := newLedger(t, with(compacted, settings{"log.cleanup.policy": "compact,delete", "log.retention.bytes": "2000"}))
	l := g.log()
	l.AllowCleanup(true)
	ctx, stop := context.WithCancel(context.Background())
	var others sync.WaitGroup
	for _, work := range []func(){
		func() { g.compactDue(ctx, g.now) },
		func() { g.enforceRetention(ctx, g.now) },
		func() {
			span, _, err := l.ReadCommitted(l.LogStartOffset(), math.MaxInt64, 500, true)
			if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) && !l.closed.Load() {
				t.Error(err)
			}
			data := make([]byte, span.Length)
			if err := span.ReadInto(data); err == nil && len(data) > 0 {
				if batch, _, err := record.Next(data); err != nil || batch.VerifyChecksum() != nil {
					t.Errorf("read the damaged bytes %x", data)
				}
			}
		},
	} {
		others.Go(func() {
			for routine.Pause(ctx, 10*time.Microsecond) {
				work()
			}
		})
	}
	for i := 0; i < 300 || l.cleaning.end.load() == 0 || l.LogStartOffset() == 0; i++ {
		g.put(-1, "a", string(rune('A'+i%500)))
		if i%50 == 49 {
			g.truncate(l.LogEndOffset() - 1)
		}
		l.SetHighWatermark(l.LogEndOffset())
	}
	check(t, g.Delete(orders))
	stop()
	others.Wait()
	check(t, g.Close())
	equal(t, "open files", g.disk.OpenFiles(), 0)
}

func BenchmarkRetentionCheckOf30000IdleLogs(b *testing.B) {
	r := newRig(b, nil)
	for index := range int32(30000) {
		l, err := r.Create(meta.PartitionID{Topic: "idle", Index: index}, meta.TopicID{})
		check(b, err)
		produce(b, l, plain(b, 1), 0)
		l.SetHighWatermark(1)
		l.AllowCleanup(true)
	}
	for b.Loop() {
		r.enforceRetention(context.Background(), time.Now())
	}
}
