package logdir

import (
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// transaction is what one segment shows of a producer. Each field may be NoOffset.
type transaction struct {
	first      meta.Offset // of the records that no marker has ended yet
	lastMarker meta.Offset
	// unlistedAbort is a marker that the .txnindex lacks, which is right unless an earlier segment has records that it ends.
	unlistedAbort meta.Offset
}

// followTransaction notes what the batch opens or ends, and holds the .txnindex against it.
func (s *segment) followTransaction(batch record.Batch) {
	x := &s.aborted
	for x.pending && x.entry.Offset < batch.BaseOffset() { // Compaction or a repair has taken the marker.
		if x.entry.Offset < s.base || x.entry.Offset <= x.earlier.Offset {
			x.fault(x.entry.At, "the entry for offset %d is out of order", x.entry.Offset)
			break
		}
		x.advance()
	}
	listed := x.pending && x.entry.Offset <= batch.LastOffset()
	if listed {
		defer x.advance()
	}
	if !batch.Transactional() || !batch.Control() {
		if listed {
			x.fault(x.entry.At, "it has a transaction aborted at offset %d, where the log has no marker", x.entry.Offset)
		}
		// Compaction can leave a producer's last batch, emptied, long after the marker has gone.
		if batch.Transactional() && batch.Count() > 0 {
			if seen := s.transactionOf(batch.ProducerID()); seen.first == meta.NoOffset {
				seen.first = batch.BaseOffset()
			}
		}
		return
	}
	seen := s.transactionOf(batch.ProducerID())
	if marker, err := batch.Marker(); err == nil {
		s.checkMarker(batch, marker, seen, listed)
	}
	seen.first, seen.lastMarker = meta.NoOffset, batch.BaseOffset()
}

func (s *segment) checkMarker(batch record.Batch, marker record.Marker, seen *transaction, listed bool) {
	x, id, offset := &s.aborted, batch.ProducerID(), batch.BaseOffset()
	switch entry := x.entry; {
	case listed && (marker.Commit || entry.Producer != id || entry.Version != 0):
		x.fault(entry.At, "it has a transaction of producer %d aborted at offset %d, where the log has another marker", entry.Producer, offset)
	case listed && (entry.First <= seen.lastMarker || entry.First >= offset || seen.first >= s.contiguousFrom && entry.First > seen.first):
		x.fault(entry.At, "the transaction of producer %d that was aborted at offset %d does not begin at %d", id, offset, entry.First)
	case listed || marker.Commit:
	case seen.first != meta.NoOffset:
		x.fault(entry.At, "it lacks the transaction of producer %d that was aborted at offset %d", id, offset)
	case seen.lastMarker == meta.NoOffset:
		seen.unlistedAbort = offset
	}
}

func (s *segment) transactionOf(id meta.ProducerID) *transaction {
	if s.transactions == nil {
		s.transactions = map[meta.ProducerID]*transaction{}
	}
	if s.transactions[id] == nil {
		s.transactions[id] = &transaction{meta.NoOffset, meta.NoOffset, meta.NoOffset}
	}
	return s.transactions[id]
}
