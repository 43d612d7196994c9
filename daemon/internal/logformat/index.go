package logformat

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"sync/atomic"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// The entries of Kafka's three indexes. Offsets of four bytes are relative to the segment's base.
const (
	OffsetEntryBytes  = 8  // last offset of a batch (4), its position (4)
	TimeEntryBytes    = 12 // largest timestamp so far (8), last offset of the batch that has it (4)
	AbortedEntryBytes = 34 // version (2), producer (8), first, last and last stable offset (8 each)
)

func uint32At(data []byte, at int) int64 { return int64(binary.BigEndian.Uint32(data[at:])) }
func int64At(data []byte, at int) int64  { return int64(binary.BigEndian.Uint64(data[at:])) }

// AllZero tells bytes that were allocated but never written.
func AllZero(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
}

// OffsetEntry is an entry of a .index file.
type OffsetEntry []byte

// Offset is the last offset of the entry's batch.
func (e OffsetEntry) Offset(base meta.Offset) meta.Offset { return base + meta.Offset(uint32At(e, 0)) }

// Position is where the batch is in its segment.
func (e OffsetEntry) Position() int64 { return uint32At(e, 4) }

// TimeEntry is an entry of a .timeindex file.
type TimeEntry []byte

// Timestamp is the largest in the segment up to Offset.
func (e TimeEntry) Timestamp() meta.Timestamp { return meta.Timestamp(int64At(e, 0)) }

// Offset is the last offset of the batch that has the timestamp.
func (e TimeEntry) Offset(base meta.Offset) meta.Offset { return base + meta.Offset(uint32At(e, 8)) }

// AbortedEntry is an entry of a .txnindex file.
type AbortedEntry []byte

// NewAbortedEntry encodes an entry of version 0.
func NewAbortedEntry(aborted meta.AbortedTransaction, lastStable meta.Offset) AbortedEntry {
	entry := make([]byte, 2, AbortedEntryBytes)
	for _, field := range []int64{int64(aborted.Producer), int64(aborted.First), int64(aborted.Marker), int64(lastStable)} {
		entry = binary.BigEndian.AppendUint64(entry, uint64(field))
	}
	return entry
}

// Transaction is the one that was aborted.
func (e AbortedEntry) Transaction() meta.AbortedTransaction {
	return meta.AbortedTransaction{Producer: meta.ProducerID(int64At(e, 2)), First: meta.Offset(int64At(e, 10)), Marker: meta.Offset(int64At(e, 18))}
}

// LastStableOffset is the offset below which no transaction was open after the abort.
func (e AbortedEntry) LastStableOffset() meta.Offset { return meta.Offset(int64At(e, 26)) }

// IndexEntry is an entry of any of the three indexes.
type IndexEntry struct {
	At     int64       // where the entry is in its file
	Blank  bool        // all zeros, as in a preallocated file
	Offset meta.Offset // in a .txnindex, that of the marker

	Position int64 // .index

	Timestamp meta.Timestamp // .timeindex

	Version       int16 // .txnindex
	Producer      meta.ProducerID
	First, Stable meta.Offset
}

// ErrRagged means that an index ends inside an entry.
var ErrRagged = errors.New("the file ends inside an entry")

// IndexReader reads an index from its start.
type IndexReader struct {
	source *bufio.Reader
	base   meta.Offset
	entry  []byte
	at     int64
}

// NewIndexReader reads the kind of index that the suffix names.
func NewIndexReader(source io.Reader, base meta.Offset, suffix string) *IndexReader {
	entryBytes := AbortedEntryBytes
	switch suffix {
	case OffsetIndexSuffix:
		entryBytes = OffsetEntryBytes
	case TimeIndexSuffix:
		entryBytes = TimeEntryBytes
	}
	return &IndexReader{source: bufio.NewReader(source), base: base, entry: make([]byte, entryBytes)}
}

// Next returns an entry, or else io.EOF, ErrRagged or a failure to read, with At set.
func (r *IndexReader) Next() (IndexEntry, error) {
	next, data := IndexEntry{At: r.at}, r.entry
	if _, err := io.ReadFull(r.source, data); errors.Is(err, io.ErrUnexpectedEOF) {
		return next, ErrRagged
	} else if err != nil {
		return next, err
	}
	r.at += int64(len(data))
	next.Blank = AllZero(data)
	switch len(data) {
	case OffsetEntryBytes:
		next.Offset, next.Position = OffsetEntry(data).Offset(r.base), OffsetEntry(data).Position()
	case TimeEntryBytes:
		next.Offset, next.Timestamp = TimeEntry(data).Offset(r.base), TimeEntry(data).Timestamp()
	default:
		aborted := AbortedEntry(data).Transaction()
		next.Version, next.Stable = int16(binary.BigEndian.Uint16(data)), AbortedEntry(data).LastStableOffset()
		next.Producer, next.First, next.Offset = aborted.Producer, aborted.First, aborted.Marker
	}
	return next, nil
}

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
