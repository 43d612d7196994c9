package storage

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
)

// A .snapshot file is a version (2 bytes), a checksum of the rest (4), a count (4) and the entries.
const (
	snapshotVersion     = 1
	snapshotCountAt     = 6
	snapshotHeaderBytes = 10
	snapshotEntryBytes  = 46
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// snapshot is the producers' state after every batch below offset, encoded.
type snapshot struct {
	offset meta.Offset
	data   []byte
}

// encode writes an entry for each batch that a producer might retry, oldest first. Kafka writes only the
// newest, and so refuses a retry of the others after a restart; reading these, it keeps the last.
func (ps producers) encode() []byte {
	order := binary.BigEndian
	data := make([]byte, snapshotHeaderBytes, snapshotHeaderBytes+len(ps)*snapshotEntryBytes)
	for _, id := range slices.Sorted(maps.Keys(ps)) {
		p := ps[id]
		for _, batch := range p.remembered() {
			data = p.appendEntry(data, id, batch)
		}
	}
	order.PutUint16(data, snapshotVersion)
	order.PutUint32(data[snapshotCountAt:], uint32((len(data)-snapshotHeaderBytes)/snapshotEntryBytes))
	order.PutUint32(data[2:], crc32.Checksum(data[snapshotCountAt:], castagnoli))
	return data
}

// remembered lists a producer's entries in a snapshot, oldest first. One with no batch still has an entry.
func (p *producer) remembered() []written {
	if p.recentCount == 0 {
		return []written{p.newest()}
	}
	batches := slices.Clone(p.recent[:p.recentCount])
	slices.Reverse(batches)
	return batches
}

func (p *producer) appendEntry(data []byte, id meta.ProducerID, batch written) []byte {
	order := binary.BigEndian
	data = order.AppendUint64(data, uint64(id))
	data = order.AppendUint16(data, uint16(p.epoch))
	data = order.AppendUint32(data, uint32(batch.lastSequence))
	data = order.AppendUint64(data, uint64(batch.lastOffset))
	data = order.AppendUint32(data, uint32(batch.offsetDelta))
	data = order.AppendUint64(data, uint64(p.lastTimestamp))
	data = order.AppendUint32(data, uint32(p.coordinatorEpoch))
	return order.AppendUint64(data, uint64(p.transactionStart))
}

func decodeProducers(data []byte) (producers, error) {
	switch {
	case len(data) < snapshotHeaderBytes || int64(len(data)) != snapshotHeaderBytes+uint32At(data, snapshotCountAt)*snapshotEntryBytes:
		return nil, errors.New("its length is wrong")
	case binary.BigEndian.Uint16(data) != snapshotVersion:
		return nil, errors.New("its version is unknown")
	case binary.BigEndian.Uint32(data[2:]) != crc32.Checksum(data[snapshotCountAt:], castagnoli):
		return nil, errors.New("its checksum does not match")
	}
	decoded := producers{}
	for entry := range slices.Chunk(data[snapshotHeaderBytes:], snapshotEntryBytes) {
		p := &producer{
			epoch:            meta.ProducerEpoch(binary.BigEndian.Uint16(entry[8:])),
			lastTimestamp:    meta.Timestamp(int64At(entry, 26)),
			coordinatorEpoch: int32(uint32At(entry, 34)),
			transactionStart: meta.Offset(int64At(entry, 38)),
			lastMarker:       meta.NoOffset,
		}
		id := meta.ProducerID(int64At(entry, 0))
		if lastOffset := meta.Offset(int64At(entry, 14)); lastOffset >= 0 {
			p.recentCount, p.recent[0] = 1, written{
				lastSequence: int32(uint32At(entry, 10)), offsetDelta: int32(uint32At(entry, 22)),
				lastOffset: lastOffset, timestamp: p.lastTimestamp,
			}
			if earlier := decoded[id]; earlier != nil && earlier.epoch == p.epoch {
				p.recentCount += copy(p.recent[1:], earlier.recent[:earlier.recentCount])
			}
		}
		decoded[id] = p
	}
	return decoded, nil
}
