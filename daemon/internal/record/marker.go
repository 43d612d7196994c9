package record

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrNoMarker means that a batch is sound but ends no transaction. It holds a client's records,
// or another kind of control record, or compaction has emptied it.
var ErrNoMarker = errors.New("the record batch holds no transaction marker")

// Marker ends a producer's transaction in one partition.
type Marker struct {
	Commit           bool // Otherwise it aborts.
	CoordinatorEpoch int32
}

// A control record's key is a version and a kind; a marker's value is a version and an epoch.
// Later versions may only add fields at the end.
const (
	controlKeySize  = 4
	markerValueSize = 6
	abortKind       = 0
	commitKind      = 1
)

// Marker decodes a control batch.
func (b Batch) Marker() (Marker, error) {
	if b.Control() {
		for record, err := range b.Records() {
			if err != nil {
				return Marker{}, err
			}
			return decodeMarker(record)
		}
	}
	return Marker{}, ErrNoMarker
}

func decodeMarker(record Record) (Marker, error) {
	if !isVersioned(record.Key, controlKeySize) {
		return Marker{}, fmt.Errorf("%w: the control record at offset %d has a malformed key", ErrCorrupt, record.Offset)
	}
	kind := binary.BigEndian.Uint16(record.Key[2:])
	if kind != abortKind && kind != commitKind {
		return Marker{}, ErrNoMarker
	}
	if !isVersioned(record.Value, markerValueSize) {
		return Marker{}, fmt.Errorf("%w: the marker at offset %d has a malformed value", ErrCorrupt, record.Offset)
	}
	return Marker{Commit: kind == commitKind, CoordinatorEpoch: int32(binary.BigEndian.Uint32(record.Value[2:]))}, nil
}

func isVersioned(field []byte, sizeMin int) bool {
	return len(field) >= sizeMin && int16(binary.BigEndian.Uint16(field)) >= 0
}

// Record encodes the marker, for a Builder that has Control and Transactional set.
func (m Marker) Record() Record {
	key, value := make([]byte, controlKeySize), make([]byte, markerValueSize)
	if m.Commit {
		binary.BigEndian.PutUint16(key[2:], commitKind)
	}
	binary.BigEndian.PutUint32(value[2:], uint32(m.CoordinatorEpoch))
	return Record{Key: key, Value: value}
}
