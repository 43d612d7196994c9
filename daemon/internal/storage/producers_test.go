package storage

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

func TestSequenceRules(t *testing.T) {
	for name, test := range map[string]struct {
		epoch    meta.ProducerEpoch
		sequence int32
		records  int
		want     Appended
		err      error
	}{
		"next":                    {1, 12, 1, Appended{12, 13, -1, false}, nil},
		"retry of the last":       {1, 10, 2, Appended{10, 12, -1, true}, nil},
		"retry of the fifth last": {1, 2, 2, Appended{2, 4, -1, true}, nil},
		"retry of the sixth last": {1, 0, 2, Appended{}, kerr.OutOfOrderSequenceNumber},
		"overlap":                 {1, 11, 1, Appended{}, kerr.OutOfOrderSequenceNumber},
		"gap":                     {1, 13, 1, Appended{}, kerr.OutOfOrderSequenceNumber},
		"fenced":                  {0, 12, 1, Appended{}, kerr.InvalidProducerEpoch},
		"new epoch from zero":     {2, 0, 1, Appended{12, 13, -1, false}, nil},
		"new epoch from midway":   {2, 12, 1, Appended{}, kerr.OutOfOrderSequenceNumber},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			for i := range int32(6) {
				produce(t, r.fill(0), idempotent(t, 1, 2*i, 2), 0)
			}
			r.start(r.disk.Kill())
			got, err := r.Log(orders).AppendAsLeader(idempotent(t, test.epoch, test.sequence, test.records), 0)
			refused(t, err, test.err)
			equal(t, "result", got, test.want)
			equal(t, "end", r.Log(orders).LogEndOffset(), max(test.want.EndOffset, 12))
		})
	}
}

func TestSequenceWrapsAround(t *testing.T) {
	l := newRig(t, nil).fill(0)
	produce(t, l, idempotent(t, 0, math.MaxInt32-1, 2), 0)
	equal(t, "offset", produce(t, l, idempotent(t, 0, 0, 1), 0).BaseOffset, 2)
}

func TestTruncatedBatchIsNoDuplicate(t *testing.T) {
	r := newRig(t, nil)
	for i := range int32(3) {
		produce(t, r.fill(0), idempotent(t, 0, i, 1), 0)
	}
	r.restart()
	l := r.Log(orders)
	equal(t, "duplicate after a restart", produce(t, l, idempotent(t, 0, 2, 1), 0).Duplicate, true)
	check(t, l.TruncateTo(2))
	equal(t, "duplicate after a truncation", produce(t, l, idempotent(t, 0, 2, 1), 1).Duplicate, false)
}

func TestEveryBatchInFlightIsKnownAfterARestart(t *testing.T) {
	r := newRig(t, nil)
	for i := range int32(5) {
		produce(t, r.fill(0), idempotent(t, 0, i, 1), 0)
	}
	r.restart()
	for i := range int32(5) {
		retry := produce(t, r.Log(orders), idempotent(t, 0, i, 1), 0)
		equal(t, "duplicate", retry.Duplicate, true)
		equal(t, "offset", int32(retry.BaseOffset), i)
	}
}

func TestTransactionsSurviveInSnapshots(t *testing.T) {
	r, id := newRig(t, nil), record.Producer{ID: 7}
	produce(t, r.fill(1), markerBatch(t, id, record.Marker{Commit: true, CoordinatorEpoch: 4}), 0)
	produce(t, r.fill(0), build(t, record.Builder{Producer: &id, Transactional: true}, recently), 0)
	r.restart()
	l := r.Log(orders)
	_, err := l.AppendAsLeader(idempotent(t, 0, 1, 1), 0)
	refused(t, err, kerr.InvalidTxnState)
	_, err = l.AppendAsLeader(markerBatch(t, id, record.Marker{CoordinatorEpoch: 3}), 0)
	refused(t, err, kerr.TransactionCoordinatorFenced)
	produce(t, l, markerBatch(t, id, record.Marker{CoordinatorEpoch: 4}), 0)
	r.restart()
	entry := r.read(ordersFolder + logformat.FileName(0, logformat.AbortedIndexSuffix))
	equal(t, "aborted transaction", logformat.AbortedEntry(entry).Transaction(), meta.AbortedTransaction{Producer: 7, First: 2, Marker: 3})
	equal(t, "last stable offset", logformat.AbortedEntry(entry).LastStableOffset(), 4)
	equal(t, "snapshots", len(r.find(ordersFolder+"*.snapshot")), 1)
}

func TestSilentProducersExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, settings{"producer.id.expiration.ms": "60000"})
		l, stop := r.fill(0), r.run()
		from := func(id meta.ProducerID, sequence int32) record.Batch {
			builder := record.Builder{Producer: &record.Producer{ID: id, BaseSequence: sequence}, Transactional: id == 1}
			return build(t, builder, meta.Timestamp(time.Now().UnixMilli()))
		}
		produce(t, l, from(0, 0), 0)
		produce(t, l, from(1, 0), 0)
		time.Sleep(59 * time.Second)
		_, err := l.AppendAsLeader(from(0, 50), 0)
		refused(t, err, kerr.OutOfOrderSequenceNumber)
		time.Sleep(idleCheckInterval + 2*time.Second)
		produce(t, l, from(0, 50), 0)
		_, err = l.AppendAsLeader(from(1, 50), 0) // Its transaction is open.
		refused(t, err, kerr.OutOfOrderSequenceNumber)
		check(t, stop())
	})
}
