// Package record reads, checks and builds Kafka's record batches (format version 2, KIP-98), and compresses them.
// It also reads the messages of formats 0 and 1 that are still in old logs; see legacy.go.
//
// A Batch is the bytes as they are on the wire and on disk, and is never re-encoded unless the topic's settings demand
// it. Admit is the only way in for a client's bytes. The package keeps no state but pools of buffers.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"klamm/daemon/internal/meta"
)

// HeaderSize is the size of a batch without its records.
const HeaderSize = 61

// Where each header field starts. The length counts from the leader epoch on,
// and the checksum covers everything from the attributes on.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	firstTimestampAt  = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

// The parts of the attributes field.
const (
	codecMask         = 0b111
	logAppendTimeFlag = 1 << 3
	transactionalFlag = 1 << 4
	controlFlag       = 1 << 5
	deleteHorizonFlag = 1 << 6
)

const (
	currentMagic = 2
	noSequence   = -1
)

var (
	// ErrTruncated means that the data ends inside a batch.
	ErrTruncated = errors.New("the record batch is cut short")
	// ErrCorrupt means that the data cannot be a batch.
	ErrCorrupt = errors.New("the record batch is corrupt")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a view of one encoded batch. VerifyChecksum, Records and Marker need all of it.
// The other methods need only its first HeaderSize bytes.
type Batch []byte

// Next splits the first batch off data. It checks the framing but not the checksum.
// With an error, rest is all of data.
func Next(data []byte) (batch Batch, rest []byte, err error) {
	header, err := Peek(data)
	if err != nil {
		return nil, data, err
	}
	size := header.Size()
	if size > len(data) {
		return nil, data, ErrTruncated
	}
	return data[:size:size], data[size:], nil
}

// Peek is Next for those who have read only the start of a batch. It returns the Header.
func Peek(data []byte) (Batch, error) {
	if len(data) <= magicAt {
		return nil, ErrTruncated
	}
	batch := Batch(data)
	length, magic := batch.int32At(lengthAt), batch.Magic()
	switch {
	case magic < 0 || magic > currentMagic:
		return nil, fmt.Errorf("%w: it names the unknown format %d", ErrCorrupt, magic)
	case int(length) < sizesMin[magic]-leaderEpochAt || length > math.MaxInt32-leaderEpochAt:
		return nil, fmt.Errorf("%w: no batch can have the length %d", ErrCorrupt, length)
	case len(data) < min(HeaderSize, batch.Size()):
		return nil, ErrTruncated
	}
	return batch.Header(), nil
}

// sizesMin is the size of an empty batch or message in each format. Anything less, such as the zeros of a
// preallocated file, is none.
var sizesMin = [...]int{26, 34, HeaderSize}

// Header is the first HeaderSize bytes, or all of a legacy message that is shorter.
func (b Batch) Header() Batch { return b[:min(HeaderSize, b.Size())] }

// BaseOffset is the first offset that the batch spans. A compressed legacy message states only its last, and so looks
// like a batch whose earlier records were compacted away.
func (b Batch) BaseOffset() meta.Offset { return meta.Offset(b.int64At(baseOffsetAt)) }

// LastOffset is the last offset that the batch spans, even if compaction removed that record.
func (b Batch) LastOffset() meta.Offset {
	if b.IsLegacy() {
		return b.BaseOffset()
	}
	return b.BaseOffset() + meta.Offset(b.int32At(lastOffsetDeltaAt))
}

// Size is the size of the whole batch in bytes, according to its length field.
func (b Batch) Size() int { return leaderEpochAt + int(b.int32At(lengthAt)) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() meta.LeaderEpoch {
	if b.IsLegacy() {
		return meta.NoLeaderEpoch
	}
	return meta.LeaderEpoch(b.int32At(leaderEpochAt))
}

// Magic is the version of the format.
func (b Batch) Magic() int8 { return int8(b[magicAt]) }

// CRC is the checksum that the header states.
func (b Batch) CRC() uint32 {
	if b.IsLegacy() {
		return binary.BigEndian.Uint32(b[legacyChecksumAt:])
	}
	return binary.BigEndian.Uint32(b[checksumAt:])
}

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// LogAppendTime reports whether MaxTimestamp is the broker's, and overrides the records' own.
func (b Batch) LogAppendTime() bool { return b.attributes()&logAppendTimeFlag != 0 }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionalFlag != 0 }

// Control reports whether the batch holds a marker rather than a client's records.
func (b Batch) Control() bool { return b.attributes()&controlFlag != 0 }

// FirstTimestamp is what the records' timestamps are relative to.
func (b Batch) FirstTimestamp() meta.Timestamp {
	if b.IsLegacy() {
		return b.legacyTimestamp()
	}
	return meta.Timestamp(b.int64At(firstTimestampAt))
}

// MaxTimestamp is the latest timestamp in the batch.
func (b Batch) MaxTimestamp() meta.Timestamp {
	if b.IsLegacy() {
		return b.legacyTimestamp()
	}
	return meta.Timestamp(b.int64At(maxTimestampAt))
}

// ProducerID is meta.NoProducer unless the producer is idempotent.
func (b Batch) ProducerID() meta.ProducerID {
	if b.IsLegacy() {
		return meta.NoProducer
	}
	return meta.ProducerID(b.int64At(producerIDAt))
}

// ProducerEpoch goes with ProducerID.
func (b Batch) ProducerEpoch() meta.ProducerEpoch {
	if b.IsLegacy() {
		return meta.NoProducerEpoch
	}
	return meta.ProducerEpoch(binary.BigEndian.Uint16(b[producerEpochAt:]))
}

// BaseSequence is the producer's number for the first record, or -1.
func (b Batch) BaseSequence() int32 {
	if b.IsLegacy() {
		return noSequence
	}
	return b.int32At(baseSequenceAt)
}

// LastSequence is the producer's number for the last record, or -1. Sequences wrap around to zero.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() == noSequence {
		return noSequence
	}
	return (b.BaseSequence() + b.int32At(lastOffsetDeltaAt)) & math.MaxInt32
}

// Count is the number of records. A legacy message counts as one, whatever it wraps.
func (b Batch) Count() int32 {
	if b.IsLegacy() {
		return 1
	}
	return b.int32At(countAt)
}

// SetBaseOffset moves the batch. The checksum does not cover this field.
func (b Batch) SetBaseOffset(offset meta.Offset) { b.putInt64(baseOffsetAt, int64(offset)) }

// SetLeaderEpoch stamps the batch. The checksum does not cover this field.
func (b Batch) SetLeaderEpoch(epoch meta.LeaderEpoch) { b.putInt32(leaderEpochAt, int32(epoch)) }

// VerifyChecksum fails with ErrCorrupt if the contents do not match CRC.
func (b Batch) VerifyChecksum() error {
	if computed := b.computeChecksum(); computed != b.CRC() {
		return fmt.Errorf("%w: its header states the checksum %d, but its contents give %d", ErrCorrupt, b.CRC(), computed)
	}
	return nil
}

// Checksummed says how the checksum is computed, and from which byte on.
func (b Batch) Checksummed() (table *crc32.Table, from int) {
	if b.IsLegacy() {
		return crc32.IEEETable, magicAt
	}
	return castagnoli, attributesAt
}

func (b Batch) computeChecksum() uint32 {
	table, from := b.Checksummed()
	return crc32.Checksum(b[from:], table)
}

// seal brings the length and the checksum into line with the contents.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-leaderEpochAt))
	binary.BigEndian.PutUint32(b[checksumAt:], b.computeChecksum())
}

func (b Batch) attributes() uint16 {
	if b.IsLegacy() {
		return b.legacyAttributes()
	}
	return binary.BigEndian.Uint16(b[attributesAt:])
}

func (b Batch) setAttributes(value uint16) { binary.BigEndian.PutUint16(b[attributesAt:], value) }

func (b Batch) int32At(at int) int32         { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64         { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, value int32) { binary.BigEndian.PutUint32(b[at:], uint32(value)) }
func (b Batch) putInt64(at int, value int64) { binary.BigEndian.PutUint64(b[at:], uint64(value)) }

// SequenceAt is the producer's number for the record at an offset of the batch, or -1.
func (b Batch) SequenceAt(offset meta.Offset) int32 {
	if b.BaseSequence() == noSequence {
		return noSequence
	}
	return (b.BaseSequence() + int32(offset-b.BaseOffset())) & math.MaxInt32
}
