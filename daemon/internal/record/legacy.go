package record

import (
	"fmt"
	"math"
	"slices"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kbin"

	"klamm/daemon/internal/meta"
)

// Before 0.11, Kafka wrote single messages: offset, length, checksum, magic, attributes, from format 1 on a timestamp
// (KIP-32), then key and value. A compressed message wraps others in its value, and has the offset of the last.
//
// Klamm stores and serves them as they are, since every client that it serves reads them. It never writes one.
const (
	legacyChecksumAt   = 12
	legacyAttributesAt = 17
	legacyTimestampAt  = 18
)

// IsLegacy is true of a message in format 0 or 1. It has no producer and no leader epoch.
func (b Batch) IsLegacy() bool { return b.Magic() < currentMagic }

func (b Batch) legacyAttributes() uint16 {
	if b.Magic() == 0 {
		return uint16(b[legacyAttributesAt] & codecMask)
	}
	return uint16(b[legacyAttributesAt] & (codecMask | logAppendTimeFlag))
}

func (b Batch) legacyTimestamp() meta.Timestamp {
	if b.Magic() == 0 {
		return meta.NoTimestamp
	}
	return meta.Timestamp(b.int64At(legacyTimestampAt))
}

// eachLegacyRecord is Records.
func (b Batch) eachLegacyRecord(yield func(Record, error) bool) {
	records, err := b.legacyRecords()
	if err != nil {
		yield(Record{}, err)
		return
	}
	for _, record := range records {
		if !yield(record, nil) {
			return
		}
	}
}

// legacyRecords returns at least one record, in the order of their offsets.
func (b Batch) legacyRecords() (records []Record, err error) {
	wrapper, err := b.legacyRecord()
	if err != nil || b.Codec() == None {
		return []Record{wrapper}, err
	}
	if b.Magic() == 0 && b.Codec() == LZ4 {
		wrapper.Value = withRightLZ4Checksum(wrapper.Value)
	}
	rest, err := b.Codec().decompress(nil, wrapper.Value, decompressedBytesMax)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	for len(rest) > 0 || len(records) == 0 {
		var inner Batch
		if inner, rest, err = Next(rest); err != nil || !inner.IsLegacy() || inner.Codec() != None {
			return nil, fmt.Errorf("%w: message %d inside it is malformed", ErrCorrupt, len(records))
		}
		record, err := inner.legacyRecord()
		if err != nil {
			return nil, err
		}
		if b.LogAppendTime() {
			record.Timestamp = wrapper.Timestamp
		}
		records = append(records, record)
	}
	// In format 1 the inner offsets count from the first (KIP-31). Some early clients wrote absolute ones, which shift by 0.
	var shift meta.Offset
	if b.Magic() > 0 {
		shift = wrapper.Offset - records[len(records)-1].Offset
	}
	for i := range records {
		records[i].Offset += shift
		if offset := records[i].Offset; offset < 0 || offset > wrapper.Offset || i > 0 && offset <= records[i-1].Offset {
			return nil, fmt.Errorf("%w: the offset of message %d inside it is out of order", ErrCorrupt, i)
		}
	}
	return records, nil
}

func (b Batch) legacyRecord() (Record, error) {
	const lengthsBytes = 8
	reader := kbin.Reader{Src: b[sizesMin[b.Magic()]-lengthsBytes:]}
	record := Record{Offset: b.BaseOffset(), Timestamp: b.legacyTimestamp(), Key: reader.NullableBytes(), Value: reader.NullableBytes()}
	if !reader.Ok() || len(reader.Src) > 0 {
		return record, fmt.Errorf("%w: its key and value do not fill it", ErrCorrupt)
	}
	return record, nil
}

// withRightLZ4Checksum mends the header of a frame in format 0, whose checksum Kafka computed over the wrong bytes
// (KIP-57). The library only checks that byte and cannot compute it, so the values are tried, the usual one first.
func withRightLZ4Checksum(frame []byte) []byte {
	const checksumAt, usual = len(lz4Magic) + 2, 0x82
	if len(frame) <= checksumAt {
		return frame
	}
	frame = slices.Clone(frame)
	for attempt := range 256 {
		frame[checksumAt] = byte(usual + attempt)
		if valid, _ := lz4.ValidFrameHeader(frame[:checksumAt+1]); valid { // If none is, decompressing says why.
			break
		}
	}
	return frame
}

// filterLegacy is Filter. What changes becomes a batch of the current format, which alone has room for a delete horizon
// and can be empty.
func (b Batch) filterLegacy(keep func(Entry) bool, horizon func() meta.Timestamp) (Batch, error) {
	records, err := b.legacyRecords()
	if err != nil {
		return nil, err
	}
	all := len(records)
	records = slices.DeleteFunc(records, func(r Record) bool { return !keep(r.entry()) })
	decided := horizon()
	if len(records) == all && decided == meta.NoTimestamp {
		return b, nil
	}
	builder := Builder{BaseOffset: b.LastOffset(), LeaderEpoch: meta.NoLeaderEpoch, firstTimestamp: meta.NoTimestamp, maxTimestamp: b.MaxTimestamp()}
	if len(records) > 0 {
		builder.BaseOffset, builder.Codec = records[0].Offset, b.Codec()
	}
	if b.LastOffset()-builder.BaseOffset > math.MaxInt32 {
		return nil, fmt.Errorf("%w: its offsets lie too far apart", ErrCorrupt)
	}
	for _, record := range records {
		builder.addAt(record, int64(record.Offset-builder.BaseOffset))
	}
	header := builder.header()
	header.putInt32(lastOffsetDeltaAt, int32(b.LastOffset()-builder.BaseOffset))
	if b.LogAppendTime() {
		header.setAttributes(logAppendTimeFlag)
	}
	converted, err := assemble(header, builder.Codec, defaultLevel, builder.body)
	if err != nil || decided == meta.NoTimestamp {
		return converted, err
	}
	return converted.Filter(func(Entry) bool { return true }, func() meta.Timestamp { return decided })
}

func (r Record) entry() Entry { return Entry{Offset: r.Offset, Key: r.Key, Tombstone: r.Value == nil} }
