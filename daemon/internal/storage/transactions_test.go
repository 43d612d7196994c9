package storage

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// deed is a batch of one record, or a marker, at the offset of its place in a history.
type deed struct {
	producer     meta.ProducerID
	ends, commit bool
}

type history []deed

// outcome works out by brute force what a log must say.
func (h history) outcome(highWatermark meta.Offset) (stable meta.Offset, aborted []meta.AbortedTransaction) {
	stable = highWatermark
	open := map[meta.ProducerID]meta.Offset{}
	for i, d := range h {
		offset := meta.Offset(i)
		first, ongoing := open[d.producer]
		switch {
		case !d.ends && !ongoing:
			open[d.producer] = offset
		case d.ends && ongoing:
			delete(open, d.producer)
			if offset >= highWatermark {
				stable = min(stable, first)
			}
			if !d.commit {
				aborted = append(aborted, meta.AbortedTransaction{Producer: d.producer, First: first, Marker: offset})
			}
		}
	}
	for _, first := range open {
		stable = min(stable, first)
	}
	return stable, aborted
}

func (d deed) batch(t tester) record.Batch {
	producer := record.Producer{ID: d.producer, BaseSequence: -1}
	if d.ends {
		return markerBatch(t, producer, record.Marker{Commit: d.commit})
	}
	return build(t, record.Builder{Producer: &producer, Transactional: true}, recently)
}

func overlapping(aborted []meta.AbortedTransaction, from, before meta.Offset) []meta.AbortedTransaction {
	return slices.DeleteFunc(slices.Clone(aborted), func(a meta.AbortedTransaction) bool { return a.Marker < from || a.First >= before })
}

func TestStableOffsetAndAbortsSurviveRestartsAndTruncations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, settings{"log.segment.bytes": "700"})
		l := r.fill(0)
		var h history
		between := func(low, high meta.Offset) meta.Offset {
			return meta.Offset(rapid.IntRange(int(low), int(high)).Draw(t, "offset"))
		}
		for range 40 {
			switch rapid.IntRange(0, 14).Draw(t, "event") {
			case 10:
				r.restart()
			case 11:
				r.forgetCommitted()
				r.start(r.disk.Kill())
			case 12:
				h = h[:between(l.HighWatermark(), l.LogEndOffset())]
				check(t, l.TruncateTo(meta.Offset(len(h))))
			case 13, 14, 9:
				l.SetHighWatermark(between(l.HighWatermark(), l.LogEndOffset()))
			default:
				kind := rapid.IntRange(0, 4).Draw(t, "kind")
				h = append(h, deed{meta.ProducerID(rapid.IntRange(0, 2).Draw(t, "producer")), kind > 1, kind == 4})
				produce(t, l, h[len(h)-1].batch(t), 0)
			}
			l = r.Log(orders)
			stable, aborted := h.outcome(l.HighWatermark())
			equal(t, "last stable offset", l.LastStableOffset(), stable)

			from := between(0, stable)
			_, told, err := l.ReadCommitted(from, stable, 200, true)
			check(t, err)
			if read := meta.Offset(len(fetch(t, l, from, stable, 200, true))); read > 0 {
				equal(t, "aborted transactions", fmt.Sprint(told), fmt.Sprint(overlapping(aborted, from, from+read)))
			}
		}
	})
}

func TestALongIndexOfAbortsIsReadFromTheMiddle(t *testing.T) {
	r := newRig(t, nil)
	l := r.fill(0)
	h := slices.Repeat(history{{producer: 1}, {producer: 1, ends: true}}, 400)
	for _, d := range h {
		produce(t, l, d.batch(t), 0)
	}
	_, told, err := l.ReadCommitted(101, 790, 1<<20, true)
	check(t, err)
	_, aborted := h.outcome(0)
	equal(t, "aborted transactions", fmt.Sprint(told), fmt.Sprint(overlapping(aborted, 101, 790)))
}
