package logformat

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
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

// SnapshotEntry is a producer with one of its batches. The fields are in the file's order.
type SnapshotEntry struct {
	Producer         meta.ProducerID
	Epoch            meta.ProducerEpoch
	LastSequence     int32
	LastOffset       meta.Offset // NoOffset if the producer has written only markers in this epoch
	OffsetDelta      int32
	Timestamp        meta.Timestamp
	CoordinatorEpoch int32
	TransactionStart meta.Offset
}

// EncodeSnapshot makes a .snapshot file.
func EncodeSnapshot(entries []SnapshotEntry) []byte {
	order := binary.BigEndian
	data := make([]byte, snapshotHeaderBytes, snapshotHeaderBytes+len(entries)*snapshotEntryBytes)
	for _, e := range entries {
		data = order.AppendUint16(order.AppendUint64(data, uint64(e.Producer)), uint16(e.Epoch))
		data = order.AppendUint64(order.AppendUint32(data, uint32(e.LastSequence)), uint64(e.LastOffset))
		data = order.AppendUint64(order.AppendUint32(data, uint32(e.OffsetDelta)), uint64(e.Timestamp))
		data = order.AppendUint64(order.AppendUint32(data, uint32(e.CoordinatorEpoch)), uint64(e.TransactionStart))
	}
	order.PutUint16(data, snapshotVersion)
	order.PutUint32(data[snapshotCountAt:], uint32(len(entries)))
	order.PutUint32(data[2:], crc32.Checksum(data[snapshotCountAt:], castagnoli))
	return data
}

// DecodeSnapshot reads a .snapshot file. The entries are in order of producer, and a producer's in the file's order.
func DecodeSnapshot(data []byte) ([]SnapshotEntry, error) {
	switch {
	case len(data) < snapshotHeaderBytes || int64(len(data)) != snapshotHeaderBytes+uint32At(data, snapshotCountAt)*snapshotEntryBytes:
		return nil, errors.New("its length is wrong")
	case binary.BigEndian.Uint16(data) != snapshotVersion:
		return nil, errors.New("its version is unknown")
	case binary.BigEndian.Uint32(data[2:]) != crc32.Checksum(data[snapshotCountAt:], castagnoli):
		return nil, errors.New("its checksum does not match")
	}
	entries := make([]SnapshotEntry, 0, uint32At(data, snapshotCountAt))
	for e := range slices.Chunk(data[snapshotHeaderBytes:], snapshotEntryBytes) {
		entries = append(entries, SnapshotEntry{
			meta.ProducerID(int64At(e, 0)), meta.ProducerEpoch(binary.BigEndian.Uint16(e[8:])), int32(uint32At(e, 10)), meta.Offset(int64At(e, 14)),
			int32(uint32At(e, 22)), meta.Timestamp(int64At(e, 26)), int32(uint32At(e, 34)), meta.Offset(int64At(e, 38)),
		})
	}
	slices.SortStableFunc(entries, func(a, b SnapshotEntry) int { return cmp.Compare(a.Producer, b.Producer) })
	return entries, nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)
