package record

import (
	"encoding/binary"
	"errors"

	"klamm/daemon/internal/meta"
)

// Builder makes a batch of consecutive records. The zero Builder makes an uncompressed batch
// at offset 0, as a producer that is not idempotent would.
type Builder struct {
	BaseOffset    meta.Offset
	LeaderEpoch   meta.LeaderEpoch
	Codec         Codec
	Producer      *Producer
	Transactional bool
	Control       bool

	body                         []byte
	fields                       []byte // one record, while its length is unknown
	count                        int32
	firstTimestamp, maxTimestamp meta.Timestamp
}

// Producer says which idempotent producer wrote a batch.
type Producer struct {
	ID           meta.ProducerID
	Epoch        meta.ProducerEpoch
	BaseSequence int32
}

// Add copies records into the batch. They take the next offsets, whatever their Offset says.
func (b *Builder) Add(records ...Record) {
	for _, record := range records {
		b.addAt(record, int64(b.count))
	}
}

func (b *Builder) addAt(record Record, offsetDelta int64) {
	if b.count == 0 {
		b.firstTimestamp, b.maxTimestamp = record.Timestamp, meta.NoTimestamp
	}
	b.maxTimestamp = max(b.maxTimestamp, record.Timestamp)

	b.fields = append(b.fields[:0], 0) // No attributes.
	b.fields = binary.AppendVarint(b.fields, int64(record.Timestamp-b.firstTimestamp))
	b.fields = binary.AppendVarint(b.fields, offsetDelta)
	b.fields = appendNullable(b.fields, record.Key)
	b.fields = appendNullable(b.fields, record.Value)
	b.fields = binary.AppendVarint(b.fields, int64(len(record.Headers)))
	for _, header := range record.Headers {
		b.fields = append(binary.AppendVarint(b.fields, int64(len(header.Key))), header.Key...)
		b.fields = appendNullable(b.fields, header.Value)
	}
	b.body = appendNullable(b.body, b.fields)
	b.count++
}

func appendNullable(out, value []byte) []byte {
	if value == nil {
		return binary.AppendVarint(out, -1)
	}
	return append(binary.AppendVarint(out, int64(len(value))), value...)
}

// Build returns a batch of the records added so far. It shares no memory with the Builder.
func (b *Builder) Build() (Batch, error) {
	if b.count == 0 {
		return nil, errors.New("a record batch needs at least one record")
	}
	return assemble(b.header(), b.Codec, defaultLevel, b.body)
}

func (b *Builder) header() Batch {
	producer := Producer{ID: meta.NoProducer, Epoch: -1, BaseSequence: noSequence}
	if b.Producer != nil {
		producer = *b.Producer
	}
	var attributes uint16
	if b.Transactional {
		attributes |= transactionalFlag
	}
	if b.Control {
		attributes |= controlFlag
	}

	header := make(Batch, HeaderSize)
	header.SetBaseOffset(b.BaseOffset)
	header.SetLeaderEpoch(b.LeaderEpoch)
	header[magicAt] = currentMagic
	header.setAttributes(attributes)
	header.putInt32(lastOffsetDeltaAt, b.count-1)
	header.putInt64(firstTimestampAt, int64(b.firstTimestamp))
	header.putInt64(maxTimestampAt, int64(b.maxTimestamp))
	header.putInt64(producerIDAt, int64(producer.ID))
	binary.BigEndian.PutUint16(header[producerEpochAt:], uint16(producer.Epoch))
	header.putInt32(baseSequenceAt, producer.BaseSequence)
	header.putInt32(countAt, b.count)
	return header
}

// assemble returns a new, sealed batch: a copy of header, then body compressed with codec.
func assemble(header Batch, codec Codec, level int, body []byte) (Batch, error) {
	encoded, err := codec.compress(header[:HeaderSize:HeaderSize], body, level)
	if err != nil {
		return nil, err
	}
	batch := Batch(encoded)
	batch.setAttributes(batch.attributes()&^codecMask | uint16(codec))
	batch.seal()
	return batch, nil
}
