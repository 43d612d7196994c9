// Package producerstate is what a log knows of its idempotent and transactional producers (KIP-98), as Kafka's
// ProducerStateManager has it: each one's epoch, its last batches, and its open transaction.
//
// The state follows from the log's batches alone, so every replica has the same, and a snapshot only saves reading
// them. The exception is expiry, which goes by this broker's clock. There is no I/O and no lock here; the log's writer
// owns the state.
package producerstate

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// BatchesRemembered is the most requests that an idempotent producer may have in flight.
const BatchesRemembered = 5

const noSequence = -1

// Written is what it takes to recognise and answer the retry of a batch.
type Written struct {
	LastSequence int32
	OffsetDelta  int32
	LastOffset   meta.Offset
	Timestamp    meta.Timestamp
}

// Producer is the state of one producer id.
type Producer struct {
	Epoch            meta.ProducerEpoch
	CoordinatorEpoch int32
	LastTimestamp    meta.Timestamp // as its last batch has it
	LastSeen         meta.Timestamp // by this broker's clock; not kept in snapshots
	TransactionStart meta.Offset    // NoOffset unless a transaction is open
	LastMarker       meta.Offset    // not kept in snapshots
	recentCount      int
	recent           [BatchesRemembered]Written // newest first
}

func newProducer() *Producer {
	return &Producer{Epoch: meta.NoProducerEpoch, CoordinatorEpoch: -1, TransactionStart: meta.NoOffset, LastMarker: meta.NoOffset}
}

// Newest is the producer's last batch in its epoch, or has NoOffset.
func (p *Producer) Newest() Written {
	if p.recentCount == 0 {
		return Written{LastSequence: noSequence, LastOffset: meta.NoOffset}
	}
	return p.recent[0]
}

// Producers is the state that follows from applying every batch of a log in order.
type Producers map[meta.ProducerID]*Producer

// Check refuses a batch that is out of turn. For a retry it returns the original.
// A producer that is unknown, as after expiry, may start at any sequence.
func (ps Producers) Check(batch record.Batch) (original *Written, err error) {
	id, epoch := batch.ProducerID(), batch.ProducerEpoch()
	p := ps[id]
	if p == nil {
		return nil, nil //nolint:nilnil // Most batches have no original.
	}
	if epoch < p.Epoch {
		return nil, meta.Refuse(kerr.InvalidProducerEpoch,
			"Producer %d wrote with epoch %d, but epoch %d has replaced it; initialise the producer again.", id, epoch, p.Epoch)
	}
	if batch.Control() {
		return nil, p.checkMarker(batch)
	}
	if batch.Transactional() && batch.BaseSequence() == noSequence {
		return nil, nil //nolint:nilnil // A group coordinator's, which never retries. Clients may not send such a batch.
	}
	expected := int32(0)
	if epoch == p.Epoch {
		delta := int32(batch.LastOffset() - batch.BaseOffset())
		for i := range p.recentCount {
			if p.recent[i].LastSequence == batch.LastSequence() && p.recent[i].OffsetDelta == delta {
				p.LastSeen = meta.Timestamp(time.Now().UnixMilli()) // This answer may be lost too.
				return &p.recent[i], nil
			}
		}
		expected = (p.Newest().LastSequence + 1) & math.MaxInt32
	}
	if batch.BaseSequence() != expected {
		return nil, meta.Refuse(kerr.OutOfOrderSequenceNumber,
			"Producer %d sent sequence %d in epoch %d where %d comes next; send the missing batches first.", id, batch.BaseSequence(), epoch, expected)
	}
	if p.TransactionStart != meta.NoOffset && !batch.Transactional() {
		err = meta.Refuse(kerr.InvalidTxnState, "Producer %d has a transaction open; end it before writing outside one.", id)
	}
	return nil, err
}

func (p *Producer) checkMarker(batch record.Batch) error {
	if marker, err := batch.Marker(); err == nil && marker.CoordinatorEpoch < p.CoordinatorEpoch {
		return meta.Refuse(kerr.TransactionCoordinatorFenced,
			"Coordinator epoch %d has been replaced by %d.", marker.CoordinatorEpoch, p.CoordinatorEpoch)
	}
	return nil
}

// Apply takes in a batch of the log. If it aborts a transaction, it returns the entry for the .txnindex.
func (ps Producers) Apply(batch record.Batch) logformat.AbortedEntry {
	id := batch.ProducerID()
	if id < 0 {
		return nil
	}
	if batch.Control() {
		return ps.applyMarker(batch)
	}
	p := ps.advance(batch)
	copy(p.recent[1:], p.recent[:])
	p.recent[0] = Written{
		LastSequence: batch.LastSequence(), OffsetDelta: int32(batch.LastOffset() - batch.BaseOffset()),
		LastOffset: batch.LastOffset(), Timestamp: batch.MaxTimestamp(),
	}
	p.recentCount = min(p.recentCount+1, BatchesRemembered)
	if batch.Transactional() && p.TransactionStart == meta.NoOffset {
		p.TransactionStart = batch.BaseOffset()
	}
	return nil
}

// advance returns the batch's producer, brought to the batch's epoch and time.
func (ps Producers) advance(batch record.Batch) *Producer {
	p := ps[batch.ProducerID()]
	if p == nil {
		p = newProducer()
		ps[batch.ProducerID()] = p
	}
	if p.Epoch != batch.ProducerEpoch() {
		p.Epoch, p.recentCount = batch.ProducerEpoch(), 0
	}
	p.LastTimestamp, p.LastSeen = batch.MaxTimestamp(), meta.Timestamp(time.Now().UnixMilli())
	return p
}

func (ps Producers) applyMarker(batch record.Batch) logformat.AbortedEntry {
	marker, err := batch.Marker()
	if err != nil { // Compaction has emptied it, or it is another kind of control batch. It ends nothing.
		return nil
	}
	p := ps.advance(batch)
	first, last := p.TransactionStart, batch.BaseOffset()
	p.CoordinatorEpoch, p.TransactionStart, p.LastMarker = marker.CoordinatorEpoch, meta.NoOffset, last
	if marker.Commit || first == meta.NoOffset {
		return nil
	}
	stable := last + 1
	for _, other := range ps {
		if other.TransactionStart != meta.NoOffset {
			stable = min(stable, other.TransactionStart)
		}
	}
	return logformat.NewAbortedEntry(meta.AbortedTransaction{Producer: batch.ProducerID(), First: first, Marker: last}, stable)
}

// AnyMarked reports whether any of the producers has ended a transaction.
func (ps Producers) AnyMarked() bool {
	for _, p := range ps {
		if p.CoordinatorEpoch >= 0 || p.LastMarker != meta.NoOffset {
			return true
		}
	}
	return false
}

// Expire forgets the producers that have been silent for longer than producer.id.expiration.ms, unless they have a
// transaction open. Kafka's producer expiry (removeExpiredProducers) goes by the records' timestamps. Those do not count
// here: a backfill of old records would be forgotten between a write and its retry, and stored twice.
func (ps Producers) Expire(silenceMax time.Duration) {
	cutoff := meta.Timestamp(time.Now().UnixMilli() - silenceMax.Milliseconds())
	maps.DeleteFunc(ps, func(_ meta.ProducerID, p *Producer) bool {
		return p.TransactionStart == meta.NoOffset && p.LastSeen <= cutoff
	})
}

// ActiveProducer is what a log remembers of a producer.
type ActiveProducer struct {
	ID               meta.ProducerID
	Epoch            meta.ProducerEpoch
	LastSequence     int32       // -1 if it has written only markers in this epoch
	LastOffset       meta.Offset // of its last record in this epoch, or NoOffset
	RetriableFrom    meta.Offset // ends the oldest batch whose retry would be recognised, or is NoOffset
	LastTimestamp    meta.Timestamp
	CoordinatorEpoch int32       // of its last marker, or -1
	TransactionStart meta.Offset // NoOffset unless a transaction is open
	LastMarker       meta.Offset // NoOffset if none has been seen since the log was loaded or cut
}

// Describe gives a producer that is unknown NoProducerEpoch.
func (ps Producers) Describe(id meta.ProducerID) ActiveProducer {
	p := ps[id]
	if p == nil {
		p = newProducer()
	}
	newest, retriableFrom := p.Newest(), meta.NoOffset
	if p.recentCount > 0 {
		retriableFrom = p.recent[p.recentCount-1].LastOffset
	}
	return ActiveProducer{id, p.Epoch, newest.LastSequence, newest.LastOffset, retriableFrom, p.LastTimestamp, p.CoordinatorEpoch, p.TransactionStart, p.LastMarker}
}

// Encode makes a snapshot with an entry for each batch that a producer might retry, oldest first. Kafka writes only the
// newest, and so refuses a retry of the others after a restart; reading these, it keeps the last.
func (ps Producers) Encode() []byte {
	entries := make([]logformat.SnapshotEntry, 0, len(ps))
	for _, id := range slices.Sorted(maps.Keys(ps)) {
		p := ps[id]
		batches := p.recent[:p.recentCount]
		if len(batches) == 0 {
			batches = []Written{p.Newest()} // Its epoch must still be remembered.
		}
		for _, batch := range slices.Backward(batches) {
			entries = append(entries, logformat.SnapshotEntry{
				Producer: id, Epoch: p.Epoch, LastSequence: batch.LastSequence, LastOffset: batch.LastOffset, OffsetDelta: batch.OffsetDelta,
				Timestamp: p.LastTimestamp, CoordinatorEpoch: p.CoordinatorEpoch, TransactionStart: p.TransactionStart,
			})
		}
	}
	return logformat.EncodeSnapshot(entries)
}

// Decode reads a snapshot.
func Decode(data []byte) (Producers, error) {
	entries, err := logformat.DecodeSnapshot(data)
	decoded := Producers{}
	for _, e := range entries {
		p := &Producer{
			Epoch: e.Epoch, LastTimestamp: e.Timestamp, CoordinatorEpoch: e.CoordinatorEpoch, TransactionStart: e.TransactionStart, LastMarker: meta.NoOffset,
		}
		if e.LastOffset >= 0 {
			p.recentCount, p.recent[0] = 1, Written{LastSequence: e.LastSequence, OffsetDelta: e.OffsetDelta, LastOffset: e.LastOffset, Timestamp: e.Timestamp}
			if earlier := decoded[e.Producer]; earlier != nil && earlier.Epoch == p.Epoch {
				p.recentCount += copy(p.recent[1:], earlier.recent[:earlier.recentCount])
			}
		}
		decoded[e.Producer] = p
	}
	return decoded, err
}
