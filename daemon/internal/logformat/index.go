package logformat

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"klamm/daemon/internal/meta"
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
