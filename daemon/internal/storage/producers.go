package storage

import (
	"encoding/binary"
	"maps"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// batchesRemembered is the most requests that an idempotent producer may have in flight.
const batchesRemembered = 5

const noSequence = -1

// written is what it takes to recognise and answer the retry of a batch.
type written struct {
	lastSequence int32
	offsetDelta  int32
	lastOffset   meta.Offset
	timestamp    meta.Timestamp
}

type producer struct {
	epoch            meta.ProducerEpoch
	coordinatorEpoch int32
	lastTimestamp    meta.Timestamp // as its last batch has it
	lastSeen         meta.Timestamp // by this broker's clock; not kept in snapshots
	transactionStart meta.Offset    // NoOffset unless a transaction is open
	lastMarker       meta.Offset    // not kept in snapshots
	recentCount      int
	recent           [batchesRemembered]written // newest first
}

func newProducer() *producer {
	return &producer{epoch: meta.NoProducerEpoch, coordinatorEpoch: -1, transactionStart: meta.NoOffset, lastMarker: meta.NoOffset}
}

func (p *producer) newest() written {
	if p.recentCount == 0 {
		return written{lastSequence: noSequence, lastOffset: meta.NoOffset}
	}
	return p.recent[0]
}

// producers is the state that follows from applying every batch of a log in order.
type producers map[meta.ProducerID]*producer

// check refuses a batch that is out of turn. For a retry it returns the original.
// A producer that is unknown, as after expiry, may start at any sequence.
func (ps producers) check(batch record.Batch) (original *written, err error) {
	id, epoch := batch.ProducerID(), batch.ProducerEpoch()
	p := ps[id]
	if p == nil {
		return nil, nil //nolint:nilnil // Most batches have no original.
	}
	if epoch < p.epoch {
		return nil, meta.Refuse(kerr.InvalidProducerEpoch,
			"Producer %d wrote with epoch %d, but epoch %d has replaced it; initialise the producer again.", id, epoch, p.epoch)
	}
	if batch.Control() {
		return nil, p.checkMarker(batch)
	}
	if batch.Transactional() && batch.BaseSequence() == noSequence {
		return nil, nil //nolint:nilnil // A group coordinator's, which never retries. Clients may not send such a batch.
	}
	expected := int32(0)
	if epoch == p.epoch {
		delta := int32(batch.LastOffset() - batch.BaseOffset())
		for i := range p.recentCount {
			if p.recent[i].lastSequence == batch.LastSequence() && p.recent[i].offsetDelta == delta {
				p.lastSeen = meta.Timestamp(time.Now().UnixMilli()) // This answer may be lost too.
				return &p.recent[i], nil
			}
		}
		expected = (p.newest().lastSequence + 1) & math.MaxInt32
	}
	if batch.BaseSequence() != expected {
		return nil, meta.Refuse(kerr.OutOfOrderSequenceNumber,
			"Producer %d sent sequence %d in epoch %d where %d comes next; send the missing batches first.", id, batch.BaseSequence(), epoch, expected)
	}
	if p.transactionStart != meta.NoOffset && !batch.Transactional() {
		err = meta.Refuse(kerr.InvalidTxnState, "Producer %d has a transaction open; end it before writing outside one.", id)
	}
	return nil, err
}

func (p *producer) checkMarker(batch record.Batch) error {
	if marker, err := batch.Marker(); err == nil && marker.CoordinatorEpoch < p.coordinatorEpoch {
		return meta.Refuse(kerr.TransactionCoordinatorFenced,
			"Coordinator epoch %d has been replaced by %d.", marker.CoordinatorEpoch, p.coordinatorEpoch)
	}
	return nil
}

// apply takes in a batch of the log. If it aborts a transaction, it returns the entry for the .txnindex.
func (ps producers) apply(batch record.Batch) (abortedEntry []byte) {
	id := batch.ProducerID()
	if id < 0 {
		return nil
	}
	if batch.Control() {
		return ps.applyMarker(batch)
	}
	p := ps.advance(batch)
	copy(p.recent[1:], p.recent[:])
	p.recent[0] = written{
		lastSequence: batch.LastSequence(), offsetDelta: int32(batch.LastOffset() - batch.BaseOffset()),
		lastOffset: batch.LastOffset(), timestamp: batch.MaxTimestamp(),
	}
	p.recentCount = min(p.recentCount+1, batchesRemembered)
	if batch.Transactional() && p.transactionStart == meta.NoOffset {
		p.transactionStart = batch.BaseOffset()
	}
	return nil
}

// advance returns the batch's producer, brought to the batch's epoch and time.
func (ps producers) advance(batch record.Batch) *producer {
	p := ps[batch.ProducerID()]
	if p == nil {
		p = newProducer()
		ps[batch.ProducerID()] = p
	}
	if p.epoch != batch.ProducerEpoch() {
		p.epoch, p.recentCount = batch.ProducerEpoch(), 0
	}
	p.lastTimestamp, p.lastSeen = batch.MaxTimestamp(), meta.Timestamp(time.Now().UnixMilli())
	return p
}

func (ps producers) applyMarker(batch record.Batch) (abortedEntry []byte) {
	marker, err := batch.Marker()
	if err != nil { // Compaction has emptied it, or it is another kind of control batch. It ends nothing.
		return nil
	}
	p := ps.advance(batch)
	first, last := p.transactionStart, batch.BaseOffset()
	p.coordinatorEpoch, p.transactionStart, p.lastMarker = marker.CoordinatorEpoch, meta.NoOffset, last
	if marker.Commit || first == meta.NoOffset {
		return nil
	}
	stable := last + 1
	for _, other := range ps {
		if other.transactionStart != meta.NoOffset {
			stable = min(stable, other.transactionStart)
		}
	}
	abortedEntry = make([]byte, 2, abortedEntryBytes)
	for _, field := range []int64{int64(batch.ProducerID()), int64(first), int64(last), int64(stable)} {
		abortedEntry = binary.BigEndian.AppendUint64(abortedEntry, uint64(field))
	}
	return abortedEntry
}

// abortedAt is the offset of the marker in an entry of the .txnindex.
func abortedAt(entry []byte) meta.Offset { return meta.Offset(int64At(entry, 18)) }

// anyMarked reports whether any of the producers has ended a transaction.
func (ps producers) anyMarked() bool {
	for _, p := range ps {
		if p.coordinatorEpoch >= 0 || p.lastMarker != meta.NoOffset {
			return true
		}
	}
	return false
}

// expire forgets the producers that have been silent for too long, unless they have a transaction open. Their
// records' timestamps do not count: a backfill would be forgotten between a write and its retry, and stored twice.
func (ps producers) expire(silenceMax time.Duration) {
	cutoff := meta.Timestamp(time.Now().UnixMilli() - silenceMax.Milliseconds())
	maps.DeleteFunc(ps, func(_ meta.ProducerID, p *producer) bool {
		return p.transactionStart == meta.NoOffset && p.lastSeen <= cutoff
	})
}
