package record

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"

	"klamm/daemon/internal/meta"
)

// Record is one decoded record. A nil Key or Value is null, which differs from empty.
type Record struct {
	Offset     meta.Offset
	Timestamp  meta.Timestamp
	Key, Value []byte
	Headers    []Header
}

// Header is a name and a value attached to a record. Names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Records decodes the batch as a consumer would see it. An error, which matches ErrCorrupt, ends
// the sequence. The keys and values of an uncompressed batch share its memory.
func (b Batch) Records() iter.Seq2[Record, error] {
	if b.IsLegacy() {
		return b.eachLegacyRecord
	}
	return func(yield func(Record, error) bool) {
		body := []byte(b[HeaderSize:])
		if b.Codec() != None && b.Count() != 0 {
			var err error
			if body, err = b.Codec().decompress(nil, body, decompressedBytesMax); err != nil {
				yield(Record{}, fmt.Errorf("%w: %w", ErrCorrupt, err))
				return
			}
		}
		if err := b.walk(body, func(e *entry, _ []byte) bool { return yield(e.record(b), nil) }); err != nil {
			yield(Record{}, err)
		}
	}
}

// entry is a record as it is encoded. Parsing one allocates nothing.
type entry struct {
	timestampDelta, offsetDelta int64
	key, value                  []byte
	headerCount                 int64
	headers                     []byte
}

// parse reads the first record in body, and reports whether its parts fill its stated length exactly.
func (e *entry) parse(body []byte) (rest []byte, ok bool) {
	length, start := varint32At(body, 0)
	if start == malformed || length < 1 || length > int64(len(body)-start) {
		return nil, false
	}
	fields := body[:start+int(length)]
	at := start + 1 // Past the attributes, which are unused.
	e.timestampDelta, at = varintAt(fields, at, binary.MaxVarintLen64)
	e.offsetDelta, at = varint32At(fields, at)
	e.key, at = bytesAt(fields, at)
	e.value, at = bytesAt(fields, at)
	e.headerCount, at = varint32At(fields, at)
	if at == malformed || e.headerCount < 0 {
		return nil, false
	}
	e.headers = fields[at:]
	for range e.headerCount {
		var key []byte
		if key, at = bytesAt(fields, at); key == nil {
			return nil, false
		}
		_, at = bytesAt(fields, at)
	}
	return body[len(fields):], at == len(fields)
}

func (e *entry) record(batch Batch) Record {
	record := Record{
		Offset:    batch.BaseOffset() + meta.Offset(e.offsetDelta),
		Timestamp: batch.FirstTimestamp() + meta.Timestamp(e.timestampDelta),
		Key:       e.key,
		Value:     e.value,
	}
	if batch.LogAppendTime() {
		record.Timestamp = batch.MaxTimestamp()
	}
	at := 0
	for range e.headerCount {
		var key, value []byte
		key, at = bytesAt(e.headers, at)
		value, at = bytesAt(e.headers, at)
		record.Headers = append(record.Headers, Header{Key: string(key), Value: value})
	}
	return record
}

// malformed is the position that follows a bad field. Reading there fails too,
// so a run of fields needs only one check, at its end.
const malformed = math.MaxInt

// varintAt reads a zigzag varint of at most widthMax bytes.
func varintAt(data []byte, at, widthMax int) (value int64, next int) {
	var bits uint64
	for shift := 0; at < len(data) && shift < 7*widthMax; shift += 7 {
		part := data[at]
		at++
		bits |= uint64(part&0x7f) << (shift & 63)
		if part < 0x80 {
			return int64(bits>>1) ^ -int64(bits&1), at
		}
	}
	return 0, malformed
}

func varint32At(data []byte, at int) (value int64, next int) {
	return varintAt(data, at, binary.MaxVarintLen32)
}

// bytesAt reads a length and that many bytes. The length -1 means null.
func bytesAt(data []byte, at int) (value []byte, next int) {
	length, at := varint32At(data, at)
	switch {
	case at == malformed || length < -1 || length > int64(len(data)-at):
		return nil, malformed
	case length == -1:
		return nil, at
	}
	end := at + int(length)
	return data[at:end:end], end
}
