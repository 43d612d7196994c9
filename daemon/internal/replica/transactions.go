package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
)

// VerificationGuard is where a producer stood in a partition before its coordinator was asked about it (KIP-890). A marker written
// meanwhile voids the answer: records after it would open a transaction that nobody ends, and hold back every
// read_committed consumer.
type VerificationGuard struct {
	Known bool // the log has seen this epoch of the producer, and so checks its sequence numbers
	Open  bool // it has a transaction open here, so the coordinator need not be asked

	leaderState *leaderState
	producer    meta.ProducerID
	lastMarker  meta.Offset
}

// Guard prepares for AppendGuarded.
func (p *Partition) Guard(id meta.ProducerID, epoch meta.ProducerEpoch) (VerificationGuard, error) {
	p.mu.Lock()
	leaderState, err := p.leader, p.checkLeads(meta.NoLeaderEpoch)
	p.mu.Unlock()
	if err != nil {
		return VerificationGuard{}, err
	}
	producer := p.log.Producer(id)
	known := producer.Epoch == epoch
	return VerificationGuard{
		Known: known, Open: known && producer.TransactionStart != meta.NoOffset,
		leaderState: leaderState, producer: id, lastMarker: producer.LastMarker,
	}, nil
}

// AppendGuarded is Append, unless the producer's transaction has ended since the guard was taken.
func (p *Partition) AppendGuarded(data []byte, acks Acks, guard *VerificationGuard) (PendingWrite, error) {
	now := time.Now()
	batch, err := p.admit(data, now)
	if err != nil {
		return PendingWrite{}, err
	}
	return p.write(batch, acks, guard, nil, wakeFollowers, now)
}

// check is called with the append lock held.
func (g *VerificationGuard) check(p *Partition, current *leaderState, epoch meta.ProducerEpoch) error {
	if g.leaderState != current {
		return kerr.NotLeaderForPartition
	}
	// A producer that has been fenced is told so by the log.
	if producer := p.log.Producer(g.producer); producer.LastMarker != g.lastMarker && producer.Epoch <= epoch {
		return meta.Refuse(kerr.InvalidTxnState, "The transaction of producer %d ended before its records reached %s; begin another.", g.producer, p.ID())
	}
	return nil
}

// AppendMarker ends a producer's transaction, unless the producer or its coordinator has been replaced.
func (p *Partition) AppendMarker(producer meta.ProducerID, epoch meta.ProducerEpoch, marker record.Marker) (PendingWrite, error) {
	if producer < 0 || epoch < 0 {
		return PendingWrite{}, meta.Refuse(kerr.InvalidRequest, "A marker cannot be for producer %d in epoch %d.", producer, epoch)
	}
	now, control := time.Now(), marker.Record()
	control.Timestamp = meta.Timestamp(now.UnixMilli())
	builder := record.Builder{Producer: &record.Producer{ID: producer, Epoch: epoch, BaseSequence: -1}, Transactional: true, Control: true}
	builder.Add(control)
	batch, err := builder.Build()
	if err != nil {
		return PendingWrite{}, err
	}
	return p.write(batch, AcksAll, nil, nil, wakeFollowers, now)
}

// ActiveProducers lists the producers that this replica remembers.
func (p *Partition) ActiveProducers() ([]producerstate.ActiveProducer, error) {
	if _, err := p.visibleEnd(meta.NoLeaderEpoch, EverythingOnAnyReplica); err != nil {
		return nil, err
	}
	return p.log.ActiveProducers(), nil
}
