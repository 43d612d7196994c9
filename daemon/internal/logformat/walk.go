package logformat

import (
	"errors"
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
	Corrupt               // everything up to the next sound batch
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

	reader reader
	header [record.HeaderSize]byte
	end    meta.Offset
}

// walkWindowBytes fits the processor's cache, so a checksum reads what the kernel has just copied.
const walkWindowBytes = 256 << 10

var walkWindows = sync.Pool{New: func() any { return new([walkWindowBytes]byte) }}

// Run visits every piece in order. The pieces cover the file. It stops at visit's first error.
func (w *Walk) Run(visit func(Piece) error) error {
	defer w.begin()()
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

// DamageAt says what the damage at a position amounts to: Zeros or Torn if nothing sound follows it, and else Garbage.
// A batch whose length is damaged, which no checksum covers, looks torn until the batches after it are found.
func (w *Walk) DamageAt(position int64, torn bool) (PieceKind, error) {
	defer w.begin()()
	piece, err := w.skipDamage(position, torn)
	return piece.Kind, err
}

func (w *Walk) begin() (end func()) {
	buffer, _ := walkWindows.Get().(*[walkWindowBytes]byte)
	w.reader = reader{file: w.File, limit: w.SizeBytes, data: buffer[:0], readAheadBytes: walkWindowBytes, legacyBytesMax: 32 << 20}
	if w.HeadersOnly {
		w.reader.readAheadBytes = headerWindowBytes
	}
	w.end = max(w.Base, 0)
	return func() { walkWindows.Put(buffer) }
}

func (w *Walk) pieceAt(position int64) (Piece, error) {
	header, err := w.reader.headerAt(position)
	switch {
	case errors.Is(err, ErrDamaged):
		return w.skipDamage(position, errors.Is(err, ErrTorn))
	case err != nil:
		return Piece{}, err
	}
	piece := Piece{SizeBytes: int64(header.Size()), Batch: append(w.header[:0], header...)}
	batch, after := piece.Batch, position+piece.SizeBytes
	if !w.HeadersOnly || batch.Control() {
		err = w.reader.verifyBatch(batch, position)
	}
	if errors.Is(err, ErrDamaged) {
		piece.Kind = BadChecksum
		if next, err := w.offsetAt(after); err != nil || after == w.SizeBytes || next == batch.LastOffset()+1 {
			return piece, err
		}
		return w.skipDamage(position, false)
	} else if err != nil {
		return piece, err
	}
	if fits, err := w.fits(batch, after); err != nil || !fits {
		piece.Kind = Misplaced
		return piece, err
	}
	w.end = batch.LastOffset() + 1
	if batch.Control() {
		piece.Batch, err = w.reader.bytesAt(position, piece.SizeBytes)
		return piece, err
	}
	return piece, nil
}

// offsetAt is the offset that a batch at the position claims, or NoOffset.
func (w *Walk) offsetAt(position int64) (meta.Offset, error) {
	prefix, err := w.reader.bytesAt(position, magicAt+1)
	switch {
	case errors.Is(err, ErrTorn):
		return meta.NoOffset, nil
	case err != nil || prefix[magicAt] > 2 || uint32At(prefix, lengthAt) == 0:
		return meta.NoOffset, err
	}
	return meta.Offset(int64At(prefix, 0)), nil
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

// skipDamage returns the piece from the position up to the next sound batch that could follow in the log.
func (w *Walk) skipDamage(position int64, torn bool) (Piece, error) {
	zeros := true
	for at := position; at < w.SizeBytes; {
		chunk, err := w.reader.bytesAt(at, min(headerWindowBytes, w.SizeBytes-at))
		if err != nil {
			return Piece{}, err
		}
		zeros = zeros && AllZero(chunk)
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
				return Piece{Kind: Corrupt, SizeBytes: at - position}, err
			}
		}
		at++
	}
	piece := Piece{Kind: Corrupt, SizeBytes: w.SizeBytes - position}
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
	header, err := w.reader.headerAt(position)
	if err == nil {
		err = w.reader.verifyBatch(header, position)
	}
	if err == nil || errors.Is(err, ErrDamaged) {
		return !errors.Is(err, ErrDamaged), nil
	}
	return false, err
}
