package record

import (
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// Policy is what a topic demands of a client's records. Limits are literal: zero allows nothing.
type Policy struct {
	SizeBytesMax int
	RequireKeys  bool
	// Codec is how batches are stored, unless KeepCodec leaves that to the producer.
	Codec     Codec
	KeepCodec bool
	Level     int // as Kafka numbers Codec's levels; 0 is its default
	// LogAppendTime stamps each batch with Now. Otherwise each record's own timestamp
	// may lie at most so many milliseconds before and after Now.
	LogAppendTime                         bool
	Now                                   meta.Timestamp
	TimestampBeforeMax, TimestampAfterMax int64
}

// admittedBytesMax bounds a client's batch once it is decompressed, unless its topic allows larger batches still.
const admittedBytesMax = 64 << 20

// Admit checks what a client sent for one partition, and returns the batch to append.
// That is data itself, with its header patched, unless the policy demands another codec.
// Errors carry the code that Kafka would answer with, and are a *RejectionError if single records are to blame.
func Admit(data []byte, policy Policy) (Batch, error) {
	batch, err := onlyBatch(data)
	if err != nil {
		return nil, err
	}
	if err := policy.checkHeader(batch); err != nil {
		return nil, err
	}
	if batch.Codec() == None {
		return policy.admitRecords(batch, batch[HeaderSize:])
	}

	var admitted Batch
	var refusal error
	limitBytes := min(max(admittedBytesMax, policy.SizeBytesMax), decompressedBytesMax)
	switch err := batch.withDecompressed(limitBytes, func(body []byte) { admitted, refusal = policy.admitRecords(batch, body) }); {
	case errors.Is(err, errTooLarge):
		return nil, meta.Refuse(kerr.MessageTooLarge, "decompressed, the record batch is over the limit of %d bytes; send smaller batches or raise max.message.bytes", limitBytes)
	case err != nil:
		return nil, meta.Refuse(kerr.InvalidRecord, "%v", err)
	}
	return admitted, refusal
}

func onlyBatch(data []byte) (Batch, error) {
	batch, rest, err := Next(data)
	switch {
	case len(data) == 0:
		return nil, meta.Refuse(kerr.InvalidRecord, "the request holds no record batch for this partition")
	case errors.Is(err, ErrCorrupt):
		return nil, meta.Refuse(kerr.CorruptMessage, "%v", err)
	case err != nil:
		return nil, meta.Refuse(kerr.InvalidRecord, "%v", err)
	case batch.IsLegacy():
		return nil, meta.Refuse(kerr.InvalidRecord, "the records are in a format from before Kafka 0.11; upgrade the client")
	case len(rest) > 0:
		return nil, meta.Refuse(kerr.InvalidRecord, "%d bytes follow the record batch; send exactly one batch for each partition", len(rest))
	}
	return batch, nil
}

func (p *Policy) checkHeader(batch Batch) error {
	if len(batch) > p.SizeBytesMax {
		return meta.Refuse(kerr.MessageTooLarge,
			"the record batch has %d bytes, but max.message.bytes allows %d; send less or raise it", len(batch), p.SizeBytesMax)
	}
	if err := batch.VerifyChecksum(); err != nil {
		return meta.Refuse(kerr.CorruptMessage, "%v", err)
	}
	switch {
	case batch.BaseOffset() != 0:
		return meta.Refuse(kerr.InvalidRecord, "the record batch starts at offset %d; a producer's batch must start at 0", batch.BaseOffset())
	case batch.Count() <= 0:
		return meta.Refuse(kerr.InvalidRecord, "the record batch claims %d records; it needs at least one", batch.Count())
	case batch.LastOffset()+1 != meta.Offset(batch.Count()):
		return meta.Refuse(kerr.InvalidRecord, "the record batch claims %d records but spans offsets 0 to %d", batch.Count(), batch.LastOffset())
	case batch.Control():
		return meta.Refuse(kerr.InvalidRecord, "only brokers may write control records")
	case batch.ProducerID() > meta.NoProducer && batch.BaseSequence() < 0:
		return meta.Refuse(kerr.InvalidRecord, "producer %d sent the negative sequence number %d", batch.ProducerID(), batch.BaseSequence())
	case batch.ProducerID() <= meta.NoProducer && batch.Transactional():
		return meta.Refuse(kerr.InvalidRecord, "the record batch is transactional but names no producer")
	case batch.LogAppendTime() && p.LogAppendTime:
		return meta.Refuse(kerr.InvalidTimestamp, "only brokers may mark a record batch as LogAppendTime")
	case batch.Codec() > Zstd:
		return meta.Refuse(kerr.UnsupportedCompressionType, "the record batch is compressed with %v", batch.Codec())
	}
	return nil
}

// admitRecords checks body, the batch's uncompressed records, and puts the batch in its stored form.
func (p *Policy) admitRecords(batch Batch, body []byte) (Batch, error) {
	maxTimestamp, err := p.checkRecords(batch, body)
	if err != nil {
		return nil, err
	}
	attributes := batch.attributes() &^ (logAppendTimeFlag | deleteHorizonFlag)
	if p.LogAppendTime {
		attributes, maxTimestamp = attributes|logAppendTimeFlag, p.Now
	}
	// The time index trusts this field, and some clients leave it unset.
	if attributes != batch.attributes() || maxTimestamp != batch.MaxTimestamp() {
		batch.setAttributes(attributes)
		batch.putInt64(maxTimestampAt, int64(maxTimestamp))
		batch.seal()
	}
	if p.KeepCodec || p.Codec == batch.Codec() {
		return batch, nil
	}

	converted, err := assemble(batch, p.Codec, p.Level, body)
	if err != nil {
		return nil, err
	}
	if len(converted) > p.SizeBytesMax {
		return nil, meta.Refuse(kerr.MessageTooLarge,
			"in the topic's compression.type (%v) the record batch has %d bytes, but max.message.bytes allows %d; send less or raise it",
			p.Codec, len(converted), p.SizeBytesMax)
	}
	return converted, nil
}

// checkRecords walks every record and returns the latest timestamp among them.
func (p *Policy) checkRecords(batch Batch, body []byte) (meta.Timestamp, error) {
	earliest, latest := p.timestampBounds()
	firstTimestamp, maxTimestamp := batch.FirstTimestamp(), meta.NoTimestamp
	count := int64(batch.Count())
	var entry entry
	var rejected *RejectionError
	for index := range count {
		var ok bool
		if body, ok = entry.parse(body); !ok {
			return 0, meta.Refuse(kerr.InvalidRecord, "record %d of the batch's %d is missing or malformed", index, count)
		}
		timestamp := firstTimestamp + meta.Timestamp(entry.timestampDelta)
		switch {
		case entry.offsetDelta != index:
			return 0, meta.Refuse(kerr.InvalidRecord, "record %d has the offset %d; offsets in a batch must count up from 0", index, entry.offsetDelta)
		case entry.key == nil && p.RequireKeys:
			rejected = rejected.withoutKey(int32(index))
		case (timestamp < earliest || timestamp > latest) && timestamp != meta.NoTimestamp:
			rejected = rejected.outsideTime(int32(index), timestamp, earliest, latest)
		}
		maxTimestamp = max(maxTimestamp, timestamp)
	}
	if len(body) > 0 {
		return 0, meta.Refuse(kerr.InvalidRecord, "%d bytes follow the last of the batch's %d records", len(body), count)
	}
	if rejected != nil {
		return 0, rejected
	}
	return maxTimestamp, nil
}

func (p *Policy) timestampBounds() (earliest, latest meta.Timestamp) {
	if p.LogAppendTime {
		return math.MinInt64, math.MaxInt64
	}
	after := min(meta.Timestamp(p.TimestampAfterMax), math.MaxInt64-p.Now) // The default would overflow.
	return p.Now - meta.Timestamp(p.TimestampBeforeMax), p.Now + after
}
