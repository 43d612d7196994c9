package logformat

import (
	"encoding/binary"
	"math"
	"sync/atomic"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// Indexer derives the entries of a segment's offset and time indexes from its batches, taken in order.
// Set Base and call Resume first. An entry that it returns is valid until the next call.
type Indexer struct {
	Base         meta.Offset
	MaxTimestamp atomic.Int64 // the one field that may be read while batches are added

	OffsetOfMax      meta.Offset
	FirstTimestamp   meta.Timestamp
	IndexedTimestamp meta.Timestamp // in the time index's last entry
	IndexedPosition  int64          // in the offset index's last entry

	entry [TimeEntryBytes]byte
}

// Resume takes up from the last entry of each index, which is nil if it has none.
func (x *Indexer) Resume(offsetEntry OffsetEntry, timeEntry TimeEntry) {
	x.IndexedPosition, x.IndexedTimestamp, x.OffsetOfMax = 0, meta.NoTimestamp, x.Base
	if offsetEntry != nil {
		x.IndexedPosition = offsetEntry.Position()
	}
	if timeEntry != nil {
		x.IndexedTimestamp, x.OffsetOfMax = timeEntry.Timestamp(), timeEntry.Offset(x.Base)
	}
	x.MaxTimestamp.Store(int64(x.IndexedTimestamp))
}

// Reaches reports whether the indexes can express the offset.
func (x *Indexer) Reaches(offset meta.Offset) bool { return offset-x.Base <= math.MaxInt32 }

// NoteTimestamp accounts for a batch's time, without indexing it.
func (x *Indexer) NoteTimestamp(batch record.Batch, position int64) {
	if position == 0 {
		x.FirstTimestamp = batch.MaxTimestamp()
	}
	if timestamp := int64(batch.MaxTimestamp()); timestamp > x.MaxTimestamp.Load() {
		x.MaxTimestamp.Store(timestamp)
		x.OffsetOfMax = batch.LastOffset()
	}
}

// NextOffsetEntry returns the batch's entry, or nil if the last one is no more than intervalBytes before it.
func (x *Indexer) NextOffsetEntry(batch record.Batch, position int64, intervalBytes int) OffsetEntry {
	if position-x.IndexedPosition <= int64(intervalBytes) || !x.Reaches(batch.LastOffset()) {
		return nil
	}
	x.IndexedPosition = position
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(x.entry[:0], uint32(batch.LastOffset()-x.Base)), uint32(position))
}

// NextTimeEntry returns an entry for the largest timestamp so far, or nil if the index has it.
func (x *Indexer) NextTimeEntry() TimeEntry {
	timestamp := meta.Timestamp(x.MaxTimestamp.Load())
	if timestamp <= x.IndexedTimestamp {
		return nil
	}
	x.IndexedTimestamp = timestamp
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(x.entry[:0], uint64(timestamp)), uint32(min(x.OffsetOfMax-x.Base, math.MaxInt32)))
}
