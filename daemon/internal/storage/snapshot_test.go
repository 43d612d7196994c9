package storage

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

func stamped(t tester, id meta.ProducerID, timestamp meta.Timestamp) record.Batch {
	return build(t, record.Builder{Producer: &record.Producer{ID: id}}, timestamp)
}

func TestProducersExpireByWhenTheyWereSeen(t *testing.T) {
	const day = 24 * time.Hour
	for event, happen := range map[string]func(*rig){
		"sweep":      func(*rig) {},
		"restart":    (*rig).restart,
		"crash":      func(r *rig) { r.start(r.disk.Kill()) },
		"truncation": func(r *rig) { check(r.t, r.fill(2).TruncateTo(2)) },
	} {
		for age, skew := range map[string]time.Duration{"old": -9 * day, "future": 9 * day} {
			t.Run(event+" with "+age+" timestamps", func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := newRig(t, nil)
					timestamp := meta.Timestamp(time.Now().Add(skew).UnixMilli())
					produce(t, r.fill(0), stamped(t, 7, timestamp), 0)
					known := func(after time.Duration) bool {
						time.Sleep(after)
						happen(r)
						check(t, r.Log(orders).releaseIdle())
						return r.Log(orders).Producer(7).Epoch != meta.NoProducerEpoch
					}
					equal(t, "whether it is known within a day", known(day-time.Minute), true)
					equal(t, "whether it is known after a day", known(2*time.Minute), false)
				})
			})
		}
	}
}

func TestARetryOfABackfillIsStoredOnce(t *testing.T) {
	r := newRig(t, nil)
	produce(t, r.fill(0), stamped(t, 7, 1), 0)
	r.restart()
	equal(t, "duplicate", produce(t, r.Log(orders), stamped(t, 7, 1), 1).Duplicate, true)
	equal(t, "timestamp that is shown", r.Log(orders).Producer(7).LastTimestamp, 1)
}

// crowd is a log of small segments in which every batch is from another producer.
func crowd(t tester, overrides settings) *world {
	w := &world{rig: newRig(t, with(settings{"log.segment.bytes": "2000"}, overrides))}
	w.fill(0)
	for id := range meta.ProducerID(400) {
		w.produceAs(2*id, recently)
		w.forgetCommitted()
	}
	w.checkpoint()
	return w
}

func (w *world) wantSnapshotsInProportion() {
	w.t.Helper()
	var sizeBytes int64
	for _, path := range w.find(ordersFolder + "*.snapshot") {
		sizeBytes += int64(len(w.read(path)))
	}
	if limit := w.log().SizeBytes()/logBytesPerSnapshotByte + 2*int64(len(w.log().producers.Encode())); sizeBytes > limit {
		w.t.Fatalf("%d bytes of log have %d of snapshots, want %d at most", w.log().SizeBytes(), sizeBytes, limit)
	}
}

func TestSnapshotsStayInProportion(t *testing.T) {
	w := crowd(t, nil)
	w.wantSnapshotsInProportion()
	w.restart()
	w.wantSnapshotsInProportion()
	w.truncate(300)
	w.verify()
}

func TestAPileOfSnapshotsIsThinnedAtTheStart(t *testing.T) {
	w := crowd(t, nil)
	check(t, w.Close())
	for _, s := range w.log().segments[1:] {
		state, _ := w.below(s.Base).producers()
		w.write(ordersFolder+logformat.FileName(s.Base, logformat.SnapshotSuffix), state.Encode())
	}
	w.start(w.disk.Crash())
	w.wantSnapshotsInProportion()
	w.truncate(300)
	w.verify()
}

func TestProducersOutliveTheirBatchesThoughSnapshotsAreFew(t *testing.T) {
	for name, disturb := range map[string]func(*world){
		"truncation": func(w *world) { w.truncate(399) },
		"crash":      func(w *world) { w.start(w.disk.Kill()) },
	} {
		w := crowd(t, settings{"log.retention.bytes": "10000"})
		w.log().AllowCleanup(true)
		w.enforceRetention(context.Background(), time.Now())
		equal(t, "whether most of the log is gone", w.log().LogStartOffset() > 200, true)
		w.wantSnapshotsInProportion()
		disturb(w)
		state, _ := w.producers()
		equal(t, "agreement of the producers after a "+name, bytes.Equal(w.log().producers.Encode(), state.Encode()), true)
	}
}
