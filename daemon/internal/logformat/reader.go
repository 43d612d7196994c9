package logformat

import (
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// What is found in place of a batch.
var (
	ErrDamaged = errors.New("damaged record batch")
	ErrTorn    = fmt.Errorf("%w: the file ends inside it", ErrDamaged)

	errChecksum = fmt.Errorf("%w: its checksum does not match", ErrDamaged)
)

// Every record format begins with an offset and a length, and has its version in the same place.
const (
	lengthAt = 8
	magicAt  = 16
)

// reader finds the batches in a segment, for Scan and Walk alike. It keeps the part of the file that it read last.
type reader struct {
	file           vfs.File
	limit          int64
	readAheadBytes int64
	// legacyBytesMax bounds the work that garbage can cause by looking like the length of a v0 or v1 message.
	legacyBytesMax int64

	position int64
	data     []byte
}

// bytesAt is valid until the next read.
func (r *reader) bytesAt(position, length int64) ([]byte, error) {
	if position+length > r.limit {
		return nil, ErrTorn
	}
	if position < r.position || position+length > r.position+int64(len(r.data)) {
		size := min(max(length, r.readAheadBytes), r.limit-position)
		if size > int64(cap(r.data)) {
			r.data = make([]byte, size)
		}
		r.position, r.data = position, r.data[:size]
		if _, err := r.file.ReadAt(r.data, position); err != nil {
			return nil, err
		}
	}
	return r.data[position-r.position:][:length], nil
}

// headerAt returns the header of a batch that ends within the limit, or else says what is there instead.
func (r *reader) headerAt(position int64) (record.Batch, error) {
	data, err := r.bytesAt(position, min(record.HeaderSize, r.limit-position))
	if err != nil {
		return nil, err
	}
	switch header, err := record.Peek(data); {
	case err == nil && header.IsLegacy():
		return r.legacyHeader(header, position)
	case errors.Is(err, record.ErrTruncated) || err == nil && position+int64(header.Size()) > r.limit:
		return nil, ErrTorn
	case err != nil:
		return nil, ErrDamaged
	default:
		return header, nil
	}
}

// legacyHeader always checks the checksum. The old formats' magic bytes, 0 and 1, are too common in garbage to go by.
func (r *reader) legacyHeader(header record.Batch, position int64) (record.Batch, error) {
	if int64(header.Size()) > min(r.legacyBytesMax, r.limit-position) {
		return nil, ErrDamaged
	}
	if err := r.verifyBatch(header, position); err != nil {
		return nil, err
	}
	return r.bytesAt(position, int64(len(header)))
}

// verifyBatch checks the batch at the position against the checksum in its header.
func (r *reader) verifyBatch(header record.Batch, position int64) error {
	table, from := header.Checksummed()
	return r.verify(table, header.CRC(), position+int64(from), position+int64(header.Size()))
}

// verify reads in pieces, so that a damaged length cannot make it allocate.
func (r *reader) verify(table *crc32.Table, stated uint32, position, end int64) error {
	var sum uint32
	for position < end {
		if _, err := r.bytesAt(position, 1); err != nil {
			return err
		}
		piece := r.data[position-r.position : min(end-r.position, int64(len(r.data)))]
		sum, position = crc32.Update(sum, table, piece), position+int64(len(piece))
	}
	if sum != stated {
		return errChecksum
	}
	return nil
}

// Depth is how much of each batch a scan reads.
type Depth int

// The depths.
const (
	Headers  Depth = iota // except for control batches, which are small and read whole
	Verified              // whole batches, checked against their checksums
)

const (
	headerWindowBytes = 8 << 10 // covers the default distance between index entries
	verifyWindowBytes = 1 << 20
)

var headerWindows = sync.Pool{New: func() any { return new([headerWindowBytes]byte) }}

// Segment is a .log file that is opened when it is needed.
type Segment interface {
	vfs.Source
	Path() string
}

// Scan visits the batches between two positions until visit returns false, and stops at damage. A batch is valid only
// during its visit. The position returned is that of the batch that stopped the scan, or else limit.
func Scan(segment Segment, position, limit int64, depth Depth, visit func(batch record.Batch, position int64) bool) (int64, error) {
	if position >= limit {
		return position, nil
	}
	file, err := segment.Borrow()
	if err != nil {
		return position, err
	}
	defer segment.Return()
	buffer, _ := headerWindows.Get().(*[headerWindowBytes]byte)
	defer headerWindows.Put(buffer)
	r := reader{file: file, limit: limit, data: buffer[:0], readAheadBytes: headerWindowBytes, legacyBytesMax: limit}
	if depth == Verified {
		r.readAheadBytes = verifyWindowBytes
	}
	for position < limit {
		batch, err := r.headerAt(position)
		if err == nil && (depth == Verified || batch.Control()) {
			if batch, err = r.bytesAt(position, int64(batch.Size())); err == nil {
				err = r.verifyBatch(batch, position)
			}
		}
		if err != nil {
			return position, fmt.Errorf("%s at byte %d: %w", segment.Path(), position, err)
		}
		if !visit(batch, position) {
			break
		}
		position += int64(batch.Size())
	}
	return position, nil
}
