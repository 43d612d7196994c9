package record

import (
	"encoding/binary"
	"fmt"
	"slices"

	"klamm/daemon/internal/meta"
)

// DeleteHorizon is when compaction may remove the batch's tombstones or its marker, if that has been decided.
// It takes the place of the first timestamp.
func (b Batch) DeleteHorizon() (horizon meta.Timestamp, decided bool) {
	return b.FirstTimestamp(), b.attributes()&deleteHorizonFlag != 0
}

// Entry is as much of a record as compaction needs. Its Key is valid only while it is visited.
type Entry struct {
	Offset    meta.Offset
	Key       []byte
	Tombstone bool
}

// EachEntry visits the records in order, until visit returns false.
func (b Batch) EachEntry(visit func(Entry) bool) error {
	if b.IsLegacy() {
		for record, err := range b.eachLegacyRecord {
			if err != nil || !visit(record.entry()) {
				return err
			}
		}
		return nil
	}
	return b.withBody(func(body []byte) error {
		return b.walk(body, func(e *entry, _ []byte) bool { return visit(e.summary(b)) })
	})
}

// Filter returns the batch with only the records to keep, and with the delete horizon unless that is
// NoTimestamp. Offsets, timestamps and the producer's sequence numbers stay as they were, even if no
// record does. If nothing changes, the result is b itself.
func (b Batch) Filter(keep func(Entry) bool, horizon func() meta.Timestamp) (filtered Batch, err error) {
	if b.IsLegacy() {
		return b.filterLegacy(keep, horizon)
	}
	err = b.withBody(func(body []byte) error {
		var kept [][]byte
		err := b.walk(body, func(e *entry, encoded []byte) bool {
			if keep(e.summary(b)) {
				kept = append(kept, encoded)
			}
			return true
		})
		if err == nil {
			filtered, err = b.rebuild(kept, horizon())
		}
		return err
	})
	return filtered, err
}

func (b Batch) rebuild(records [][]byte, horizon meta.Timestamp) (Batch, error) {
	if len(records) == int(b.Count()) && horizon == meta.NoTimestamp {
		return b, nil
	}
	header := slices.Clone(b[:HeaderSize])
	header.putInt32(countAt, int32(len(records)))
	if len(records) == 0 {
		header.setAttributes(header.attributes() &^ deleteHorizonFlag)
		header.putInt64(firstTimestampAt, int64(meta.NoTimestamp))
		return assemble(header, None, defaultLevel, nil)
	}
	if horizon != meta.NoTimestamp {
		header.setAttributes(header.attributes() | deleteHorizonFlag)
		header.putInt64(firstTimestampAt, int64(horizon))
	}
	var body, fields []byte
	maxTimestamp := meta.NoTimestamp
	for _, encoded := range records {
		_, attributesAt := varint32At(encoded, 0)
		delta, restAt := varintAt(encoded, attributesAt+1, binary.MaxVarintLen64)
		timestamp := b.FirstTimestamp() + meta.Timestamp(delta)
		maxTimestamp = max(maxTimestamp, timestamp)
		fields = binary.AppendVarint(append(fields[:0], encoded[attributesAt]), int64(timestamp-header.FirstTimestamp()))
		fields = append(fields, encoded[restAt:]...)
		body = appendNullable(body, fields)
	}
	if !b.LogAppendTime() {
		header.putInt64(maxTimestampAt, int64(maxTimestamp))
	}
	return assemble(header, b.Codec(), defaultLevel, body)
}

// withBody lends use the uncompressed records.
func (b Batch) withBody(use func(body []byte) error) error {
	if b.Codec() == None || b.Count() == 0 {
		return use(b[HeaderSize:])
	}
	var result error
	if err := b.withDecompressed(decompressedBytesMax, func(body []byte) { result = use(body) }); err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return result
}

// walk visits each record of body, parsed and as it is encoded, until visit returns false.
func (b Batch) walk(body []byte, visit func(parsed *entry, encoded []byte) bool) error {
	var e entry
	for index := range b.Count() {
		rest, ok := e.parse(body)
		if !ok {
			return fmt.Errorf("%w: record %d of %d is malformed", ErrCorrupt, index, b.Count())
		}
		if !visit(&e, body[:len(body)-len(rest)]) {
			return nil
		}
		body = rest
	}
	if b.Count() < 0 || (b.Count() > 0 && len(body) > 0) {
		return fmt.Errorf("%w: it does not hold the %d records that it claims", ErrCorrupt, b.Count())
	}
	return nil
}

func (e *entry) summary(batch Batch) Entry {
	return Entry{Offset: batch.BaseOffset() + meta.Offset(e.offsetDelta), Key: e.key, Tombstone: e.value == nil}
}
