package logformat

import (
	"fmt"
	"sync"

	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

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
	r := reader{file: file, limit: limit, data: buffer[:0], readAheadBytes: headerWindowBytes, oldMessageBytesMax: limit}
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
