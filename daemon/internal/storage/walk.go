package storage

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"sync"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// PieceKind is what a stretch of a segment holds.
type PieceKind int

// The kinds up to Misplaced have a batch header.
const (
	Intact      PieceKind = iota
	BadChecksum           // a batch whose neighbours confirm its length
	Misplaced             // a sound batch whose offset, which no checksum covers, does not fit its neighbours
	OldFormat             // a sound message in format v0 or v1
	Garbage               // everything up to the next sound batch
	Torn                  // the start of a batch, and then the end of the file
	Zeros                 // zeros to the end of the file
)

// Piece is a stretch of a segment.
type Piece struct {
	Kind                PieceKind
	Position, SizeBytes int64
	// Batch is a batch's header, or all of an intact control batch. It is valid until the next piece.
	Batch record.Batch
	// End follows the last intact offset up to and including this piece.
	End meta.Offset
}

// Walk reads a segment to its end. Unlike a scan it carries on after damage, from the next sound batch.
type Walk struct {
	File      vfs.File
	SizeBytes int64
	// Base is the offset in the segment's name and NextBase that in the next one's. Either may be NoOffset.
	Base, NextBase meta.Offset
	// HeadersOnly trusts every batch that is framed well.
	HeadersOnly bool

	window window
	header [record.HeaderSize]byte
	end    meta.Offset
}

const (
	// walkWindowBytes fits the processor's cache, so a checksum reads what the kernel has just copied.
	walkWindowBytes = 256 << 10
	// wholeBytesMax bounds what a damaged length can make a walk allocate.
	wholeBytesMax = 32 << 20
	// checkedFrom is where the part of a batch begins that its checksum covers.
	checkedFrom = 21
)

var walkWindows = sync.Pool{New: func() any { return new([walkWindowBytes]byte) }}

// Run visits every piece in order. The pieces cover the file. It stops at visit's first error.
func (w *Walk) Run(visit func(Piece) error) error {
	buffer, _ := walkWindows.Get().(*[walkWindowBytes]byte)
	defer walkWindows.Put(buffer)
	w.window = window{handle: w.File, limit: w.SizeBytes, data: buffer[:0], readAheadBytes: walkWindowBytes}
	if w.HeadersOnly {
		w.window.readAheadBytes = headerWindowBytes
	}
	w.end = max(w.Base, 0)
	for position := int64(0); position < w.SizeBytes; {
		piece, err := w.pieceAt(position)
		if err == nil {
			piece.Position, piece.End = position, w.end
			err = visit(piece)
		}
		if err != nil {
			return err
		}
		position += piece.SizeBytes
	}
	return nil
}

func (w *Walk) pieceAt(position int64) (Piece, error) {
	header, err := w.headerAt(position)
	switch {
	case errors.Is(err, record.ErrOldFormat):
		return w.oldMessageAt(position)
	case errors.Is(err, record.ErrTruncated):
		return w.skipDamage(position, true)
	case errors.Is(err, record.ErrCorrupt):
		return w.skipDamage(position, false)
	case err != nil:
		return Piece{}, err
	}
	piece := Piece{SizeBytes: int64(header.Size()), Batch: append(w.header[:0], header...)}
	batch, after := piece.Batch, position+piece.SizeBytes
	if !w.HeadersOnly || batch.Control() {
		sound, err := w.checksumHolds(batch, position)
		if err != nil {
			return piece, err
		}
		if !sound {
			piece.Kind = BadChecksum
			next, err := w.offsetAt(after)
			if err != nil || after == w.SizeBytes || next == batch.LastOffset()+1 {
				return piece, err
			}
			return w.skipDamage(position, false)
		}
	}
	if fits, err := w.fits(batch, after); err != nil || !fits {
		piece.Kind = Misplaced
		return piece, err
	}
	w.end = batch.LastOffset() + 1
	if batch.Control() {
		piece.Batch, err = w.window.bytesAt(position, piece.SizeBytes)
		return piece, err
	}
	return piece, nil
}

// headerAt fails with one of record's errors unless the position has the header of a batch that ends within the file.
func (w *Walk) headerAt(position int64) (record.Batch, error) {
	data, err := w.window.bytesAt(position, min(record.HeaderSize, w.SizeBytes-position))
	if err != nil {
		return nil, err
	}
	header, err := record.Peek(data)
	if err == nil && position+int64(header.Size()) > w.SizeBytes {
		err = record.ErrTruncated
	}
	return header, err
}

// offsetAt is the offset that a batch at the position claims, or NoOffset.
func (w *Walk) offsetAt(position int64) (meta.Offset, error) {
	prefix, err := w.window.bytesAt(position, magicAt+1)
	switch {
	case errors.Is(err, errTorn):
		return meta.NoOffset, nil
	case err != nil || prefix[magicAt] != 2:
		return meta.NoOffset, err
	}
	return meta.Offset(int64At(prefix, 0)), nil
}

func (w *Walk) checksumHolds(header record.Batch, position int64) (bool, error) {
	stated, end, sum := header.CRC(), position+int64(header.Size()), uint32(0)
	for position += checkedFrom; position < end; {
		chunk, err := w.rest(position)
		if err != nil {
			return false, err
		}
		chunk = chunk[:min(int64(len(chunk)), end-position)]
		sum, position = crc32.Update(sum, castagnoli, chunk), position+int64(len(chunk))
	}
	return sum == stated, nil
}

// rest returns what the window holds from the position on, which is at least a byte.
func (w *Walk) rest(position int64) ([]byte, error) {
	if _, err := w.window.bytesAt(position, 1); err != nil {
		return nil, err
	}
	return w.window.data[position-w.window.position:], nil
}

func (w *Walk) couldFollow(offset meta.Offset) bool {
	return offset >= w.end && (w.Base == meta.NoOffset || offset-w.Base <= math.MaxInt32)
}

// fits reports whether a batch's offsets are in order. After a gap, the batch is blamed for any conflict with
// what follows: to believe an offset that damage has raised would condemn every later batch.
func (w *Walk) fits(batch record.Batch, after int64) (bool, error) {
	first, last := batch.BaseOffset(), batch.LastOffset()
	switch {
	case !w.couldFollow(first) || last < first:
		return false, nil
	case first == w.end:
		return true, nil
	case w.NextBase != meta.NoOffset && last >= w.NextBase:
		return false, nil
	}
	next, err := w.offsetAt(after)
	return next > last || next <= w.end+last-first, err
}

func (w *Walk) oldMessageAt(position int64) (Piece, error) {
	offset, sizeBytes, err := w.soundOldMessageAt(position)
	switch {
	case err != nil:
		return Piece{}, err
	case sizeBytes == 0:
		return w.skipDamage(position, false)
	}
	w.end = max(w.end, offset+1)
	return Piece{Kind: OldFormat, SizeBytes: sizeBytes}, nil
}

// soundOldMessageAt returns the size 0 if there is none.
func (w *Walk) soundOldMessageAt(position int64) (offset meta.Offset, sizeBytes int64, err error) {
	prefix, err := w.window.bytesAt(position, prefixBytes)
	if err != nil {
		return 0, 0, err
	}
	offset, sizeBytes = meta.Offset(int64At(prefix, 0)), prefixBytes+int64(binary.BigEndian.Uint32(prefix[lengthAt:]))
	if sizeBytes > wholeBytesMax {
		return 0, 0, nil
	}
	switch err := w.window.explainOldMagic(position, sizeBytes); {
	case errors.Is(err, errOldFormat):
		return offset, sizeBytes, nil
	case errors.Is(err, errDamaged):
		return 0, 0, nil
	default:
		return 0, 0, err
	}
}

// skipDamage returns the piece from the position up to the next sound batch that could follow in the log.
func (w *Walk) skipDamage(position int64, torn bool) (Piece, error) {
	zeros := true
	for at := position; at < w.SizeBytes; {
		chunk, err := w.window.bytesAt(at, min(headerWindowBytes, w.SizeBytes-at))
		if err != nil {
			return Piece{}, err
		}
		zeros = zeros && allZero(chunk)
		candidate := w.firstCandidate(chunk)
		if candidate < 0 {
			if at+int64(len(chunk)) == w.SizeBytes {
				break
			}
			at += int64(len(chunk) - magicAt)
			continue
		}
		if at += int64(candidate); at > position {
			if sound, err := w.soundAt(at); err != nil || sound {
				return Piece{Kind: Garbage, SizeBytes: at - position}, err
			}
		}
		at++
	}
	piece := Piece{Kind: Garbage, SizeBytes: w.SizeBytes - position}
	if zeros {
		piece.Kind = Zeros
	} else if torn {
		piece.Kind = Torn
	}
	return piece, nil
}

// firstCandidate finds where a batch or an old message might begin, or returns -1.
func (w *Walk) firstCandidate(chunk []byte) int {
	for at := 0; at+magicAt < len(chunk); at++ {
		if chunk[at+magicAt] <= 2 && uint32At(chunk, at+lengthAt) != 0 && w.couldFollow(meta.Offset(int64At(chunk, at))) {
			return at
		}
	}
	return -1
}

func (w *Walk) soundAt(position int64) (bool, error) {
	header, err := w.headerAt(position)
	switch {
	case errors.Is(err, record.ErrOldFormat):
		_, sizeBytes, err := w.soundOldMessageAt(position)
		return sizeBytes > 0, err
	case errors.Is(err, record.ErrTruncated) || errors.Is(err, record.ErrCorrupt):
		return false, nil
	case err != nil:
		return false, err
	}
	return w.checksumHolds(header, position)
}
