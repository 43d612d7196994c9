// Package cleaner decides what log compaction keeps: the latest record of each key, the batches that carry a producer's
// state, and tombstones and transaction markers until their delete horizon (KIP-534).
//
// Unlike Kafka's cleaner, it also keeps a tombstone or marker that a follower has yet to fetch. A follower that missed
// it would keep the deleted key, or read the aborted transaction as committed.
//
// It has no I/O and no lock. Package storage reads the segments, and swaps in the result.
package cleaner

import (
	"errors"
	"maps"
	"sort"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
)

// Options is the state of the log when a pass begins.
type Options struct {
	Now                meta.Timestamp
	TombstoneRetention time.Duration // delete.retention.ms
	HighWatermark      meta.Offset
	HeldFrom           meta.Offset // followers have yet to fetch the tombstones and markers from here on
	// From and End bound the part whose keys are mapped. Map lowers End if memory runs out. Batches from End on stay as they are.
	From, End meta.Offset
	// Start is the first segment's base. A legacy message may wrap records from before it, which are no part of the log.
	Start       meta.Offset
	KeyBytesMax int64
	LoadFactor  float64
}

// Pass is one compaction of a log. Give Map the batches from From on, and then Sift every batch from the log's start, both in order.
type Pass struct {
	Options
	HorizonMax   meta.Timestamp // by when the tombstones that were kept may all go
	HeldBelow    meta.Offset    // follows the last tombstone that was kept only for a follower
	RemovedBelow meta.Offset    // follows the last tombstone or marker that Sift dropped

	keys       *keyMap
	aborted    map[meta.ProducerID][]meta.AbortedTransaction
	producers  map[meta.ProducerID]producerstate.ActiveProducer
	lastMapped map[meta.ProducerID]lastBatches // of each active producer, among those mapped
	unmarked   map[meta.ProducerID]bool        // has a batch that was kept and awaits its marker
}

// lastBatches has base offsets, the newest first. Where there have been too few batches, it has 0.
type lastBatches [producerstate.BatchesRemembered]meta.Offset

// NewPass takes the log's producers, and its aborted transactions in the order of their markers.
func NewPass(options Options, producers []producerstate.ActiveProducer, aborted []meta.AbortedTransaction) *Pass {
	p := &Pass{
		Options: options, keys: newKeyMap(options.KeyBytesMax, options.LoadFactor, int64(options.End-options.From)),
		aborted: map[meta.ProducerID][]meta.AbortedTransaction{}, producers: map[meta.ProducerID]producerstate.ActiveProducer{},
		lastMapped: map[meta.ProducerID]lastBatches{}, unmarked: map[meta.ProducerID]bool{},
	}
	for _, producer := range producers {
		p.producers[producer.ID] = producer
	}
	for _, transaction := range aborted {
		p.aborted[transaction.Producer] = append(p.aborted[transaction.Producer], transaction)
	}
	return p
}

// Clone sifts on from the same place, without affecting the original.
func (p *Pass) Clone() *Pass {
	clone := *p
	clone.unmarked = maps.Clone(p.unmarked)
	return &clone
}

// ErrMapFull ends the mapping of keys. The pass then compacts up to the lowered End.
var ErrMapFull = errors.New("no room for another key")

// Map notes the offsets of a batch's keys. Aborted records supersede nothing.
func (p *Pass) Map(batch record.Batch) error {
	if _, active := p.producers[batch.ProducerID()]; active && !batch.Control() {
		earlier, last := p.lastMapped[batch.ProducerID()], lastBatches{batch.BaseOffset()}
		copy(last[1:], earlier[:])
		p.lastMapped[batch.ProducerID()] = last
	}
	if batch.Control() || p.isAborted(batch) {
		return nil
	}
	var full error
	err := batch.EachEntry(func(e record.Entry) bool {
		if e.Key != nil && e.Offset >= p.From && !p.keys.put(e.Key, e.Offset) {
			p.End, full = e.Offset, ErrMapFull
		}
		return full == nil
	})
	return errors.Join(err, full)
}

// AwaitsMarker reports whether Sift has kept a batch of the producer's transaction, and not yet met its marker.
func (p *Pass) AwaitsMarker(id meta.ProducerID) bool { return p.unmarked[id] }

func (p *Pass) isAborted(batch record.Batch) bool {
	if !batch.Transactional() {
		return false
	}
	aborted := p.aborted[batch.ProducerID()]
	at := sort.Search(len(aborted), func(i int) bool { return aborted[i].Marker > batch.LastOffset() })
	return at < len(aborted) && aborted[at].First <= batch.LastOffset()
}

// Sift returns what stays of a batch, or nil. A pinned batch stays even if none of its records do.
func (p *Pass) Sift(batch record.Batch, pinned bool) (kept record.Batch, err error) {
	pinned = pinned || p.holdsProducerState(batch)
	switch {
	case batch.Control():
		return p.siftMarker(batch, pinned)
	case batch.BaseOffset() >= p.End:
		kept = batch
	default:
		if kept, err = p.siftRecords(batch); err != nil {
			return nil, err
		}
		if kept.Count() == 0 && !pinned {
			return nil, nil
		}
	}
	if kept.Transactional() {
		p.unmarked[kept.ProducerID()] = true
	}
	return kept, nil
}

// holdsProducerState reports whether a replica would need the batch to learn a producer's sequence or epoch, or to recognise a retry.
//
// Kafka keeps only the last batch. A replica that copied such a log, and then leads, takes the retry of an earlier one for a gap in
// the sequence, and the producer stores it again in a new epoch. Nothing is retried of a transaction that has ended.
func (p *Pass) holdsProducerState(batch record.Batch) bool {
	producer, active := p.producers[batch.ProducerID()]
	switch {
	case !active:
		return false
	case max(producer.LastOffset, producer.LastMarker) >= p.HighWatermark: // Its latest may yet be truncated.
		last := p.lastMapped[producer.ID]
		return batch.BaseOffset() >= last[0] || !batch.Transactional() && batch.BaseOffset() >= last[len(last)-1]
	case batch.Control(): // Until it writes in a new epoch, only the marker says that the old one is fenced.
		return producer.LastOffset == meta.NoOffset && producer.Epoch == batch.ProducerEpoch()
	case batch.Transactional():
		return producer.LastOffset == batch.LastOffset()
	}
	return producer.RetriableFrom <= batch.LastOffset() && batch.LastOffset() <= producer.LastOffset
}

// siftRecords gives tombstones a horizon in the pass that removes what they delete, and drops them in a pass after it.
func (p *Pass) siftRecords(batch record.Batch) (record.Batch, error) {
	horizon, decided := batch.DeleteHorizon()
	aborted, expired, hasTombstone := p.isAborted(batch), decided && horizon <= p.Now, false
	keep := func(e record.Entry) bool {
		switch mapped := e.Offset < p.End; {
		case aborted || e.Offset < p.Start || mapped && (e.Key == nil || p.keys.supersedes(e.Key, e.Offset)):
			return false
		case !mapped || !e.Tombstone || !expired:
			hasTombstone = hasTombstone || e.Tombstone
			return true
		case e.Offset >= p.HeldFrom:
			p.HeldBelow = e.Offset + 1
			return true
		}
		p.RemovedBelow = e.Offset + 1
		return false
	}
	return batch.Filter(keep, func() meta.Timestamp {
		if !hasTombstone || batch.LastOffset() >= p.End {
			return meta.NoTimestamp
		}
		if decided {
			p.HorizonMax = max(p.HorizonMax, horizon)
			return meta.NoTimestamp
		}
		p.HorizonMax = max(p.HorizonMax, p.newHorizon())
		return p.newHorizon()
	})
}

// siftMarker treats a marker like a tombstone, once nothing is left of its transaction.
func (p *Pass) siftMarker(batch record.Batch, pinned bool) (record.Batch, error) {
	if _, err := batch.Marker(); err != nil { // It was emptied, or is of a kind that ends no transaction.
		if batch.Count() == 0 && !pinned {
			return nil, nil
		}
		return batch, nil
	}
	needed := p.unmarked[batch.ProducerID()] || batch.BaseOffset() >= p.End
	delete(p.unmarked, batch.ProducerID())
	switch horizon, decided := batch.DeleteHorizon(); {
	case needed || decided && (pinned || horizon > p.Now || batch.BaseOffset() >= p.HeldFrom):
		return batch, nil
	case decided:
		p.RemovedBelow = batch.BaseOffset() + 1
		return nil, nil
	}
	return batch.Filter(func(record.Entry) bool { return true }, p.newHorizon)
}

func (p *Pass) newHorizon() meta.Timestamp {
	return p.Now + meta.Timestamp(p.TombstoneRetention.Milliseconds())
}
