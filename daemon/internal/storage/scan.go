package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

var (
	errDamaged   = errors.New("damaged record batch")
	errTorn      = fmt.Errorf("%w: the file ends inside it", errDamaged)
	errOldFormat = errors.New("the records are in format v0 or v1, which Klamm does not read. " +
		"Run Kafka on this directory until retention has removed them, or empty this broker by reassignment first")
)

// Every record format begins with an offset and a length, and has its version in the same place.
const (
	lengthAt    = 8
	prefixBytes = 12
	magicAt     = 16
)

// depth is how much of each batch a scan reads.
type depth int

const (
	headers  depth = iota // except for control batches, which are small and read whole
	verified              // whole batches, checked against their checksums
)

const (
	headerWindowBytes = 8 << 10 // covers the default distance between index entries
	verifyWindowBytes = 1 << 20
)

var headerWindows = sync.Pool{New: func() any { return new([headerWindowBytes]byte) }}

// scan visits the batches between two positions until visit returns false. A batch is valid only
// during its visit. The position returned is that of the batch that stopped the scan, or else limit.
func (f *file) scan(position, limit int64, depth depth, visit func(batch record.Batch, position int64) bool) (int64, error) {
	if position >= limit {
		return position, nil
	}
	handle, err := f.Borrow()
	if err != nil {
		return position, err
	}
	defer f.Return()
	buffer, _ := headerWindows.Get().(*[headerWindowBytes]byte)
	defer headerWindows.Put(buffer)
	window := window{handle: handle, limit: limit, data: buffer[:0], readAheadBytes: headerWindowBytes}
	if depth == verified {
		window.readAheadBytes = verifyWindowBytes
	}
	for position < limit {
		batch, err := window.batchAt(position, depth)
		if err != nil {
			return position, fmt.Errorf("%s at byte %d: %w", f.path(), position, err)
		}
		if !visit(batch, position) {
			break
		}
		position += int64(batch.Size())
	}
	return position, nil
}

// window is the part of a file that was read last.
type window struct {
	handle         vfs.File
	limit          int64
	readAheadBytes int64
	position       int64
	data           []byte
}

func (w *window) bytesAt(position, length int64) ([]byte, error) {
	if position+length > w.limit {
		return nil, errTorn
	}
	if position < w.position || position+length > w.position+int64(len(w.data)) {
		size := min(max(length, w.readAheadBytes), w.limit-position)
		if size > int64(cap(w.data)) {
			w.data = make([]byte, size)
		}
		w.position, w.data = position, w.data[:size]
		if _, err := w.handle.ReadAt(w.data, position); err != nil {
			return nil, err
		}
	}
	return w.data[position-w.position:][:length], nil
}

func (w *window) batchAt(position int64, depth depth) (record.Batch, error) {
	prefix, err := w.bytesAt(position, magicAt+1)
	if err != nil {
		return nil, err
	}
	size := prefixBytes + int64(binary.BigEndian.Uint32(prefix[lengthAt:]))
	switch magic := prefix[magicAt]; {
	case magic < 2:
		return nil, w.explainOldMagic(position, size)
	case magic > 2 || size < record.HeaderSize:
		return nil, errDamaged
	case position+size > w.limit:
		return nil, errTorn
	}
	data, err := w.bytesAt(position, record.HeaderSize)
	if err != nil || depth == headers && !record.Batch(data).Control() {
		return data, err
	}
	if data, err = w.bytesAt(position, size); err != nil {
		return nil, err
	}
	if record.Batch(data).VerifyChecksum() != nil {
		return nil, fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	return data, nil
}

// explainOldMagic tells a v0 or v1 message from zeros or garbage by the old formats' own checksum.
func (w *window) explainOldMagic(position, size int64) error {
	const oldMessageBytesMin = 26
	if size < oldMessageBytesMin {
		return errDamaged
	}
	message, err := w.bytesAt(position, size)
	switch {
	case errors.Is(err, errTorn):
		return errDamaged
	case err != nil:
		return err
	case crc32.ChecksumIEEE(message[magicAt:]) != binary.BigEndian.Uint32(message[prefixBytes:]):
		return errDamaged
	}
	return errOldFormat
}
