package logdir

import (
	"errors"
	"io"
	"io/fs"
	"math"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// index is read in step with its segment, and only as far as its first fault.
type index struct {
	segment *segment
	suffix  string
	file    vfs.File
	reader  *logformat.IndexReader
	err     error

	checking       bool // it is to be held against the log, and has had no fault
	faulty         bool
	pending        bool // entry has not met its batch yet
	entered        bool // an offset index's entry has met its position, but not yet its offset
	entry, earlier logformat.IndexEntry
}

func (s *segment) indexes() [3]*index { return [3]*index{&s.offsets, &s.times, &s.aborted} }

func (s *segment) openIndexes() error {
	for i, x := range s.indexes() {
		x.segment, x.suffix, x.checking = s, indexSuffixes[i], true
		file, err := s.partition.dir.fs.Open(s.path(x.suffix))
		switch {
		case err == nil:
			x.file, x.reader = file, logformat.NewIndexReader(io.NewSectionReader(file, 0, math.MaxInt64), s.base, x.suffix)
			x.advance()
		case !errors.Is(err, fs.ErrNotExist):
			return err
		case !s.partition.dir.cleanStop: // A crash can come between the renamings of a segment's files.
			x.abandon()
		case x != &s.aborted && s.sizeBytes > 0:
			x.fault(0, "the index is missing")
		}
	}
	if !s.isDurable() { // The other two may lag behind the log, but the entries that they have must be right.
		s.aborted.abandon()
	}
	return nil
}

func (s *segment) closeIndexes() (err error) {
	for _, x := range s.indexes() {
		if x.file != nil {
			err = errors.Join(err, x.err, x.file.Close())
		}
		x.file, x.reader = nil, nil
	}
	return err
}

func (x *index) abandon() { x.checking, x.pending = false, false }

func (x *index) fault(position int64, format string, args ...any) {
	if x.checking {
		x.segment.find(codeIndex, x.segment.path(x.suffix), position, format, args...)
		x.faulty = true
		x.abandon()
	}
}

// advance moves to the next entry. Zeros may fill the rest of the file, as Kafka preallocates it.
func (x *index) advance() {
	x.earlier, x.pending, x.entered = x.entry, false, false
	for blanks := false; x.checking; {
		entry, err := x.reader.Next()
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, logformat.ErrRagged) && !x.segment.isDurable():
			return
		case errors.Is(err, logformat.ErrRagged):
			x.fault(entry.At, "%v", err)
		case err != nil:
			x.err = err
			x.abandon()
		case entry.Blank:
			blanks = entry.At > 0 // A first entry can be all zeros by right.
		case blanks:
			x.fault(entry.At, "an entry follows a run of zeros")
		default:
			x.entry, x.pending = entry, true
			return
		}
	}
}

// checkOffsetIndex expects an entry's position to start a batch, and its offset to end that batch or, as
// Kafka indexes a follower's whole fetch at once, a later one before the next entry.
func (s *segment) checkOffsetIndex(batch record.Batch, position int64) {
	x := &s.offsets
	if !x.pending || x.entry.Position > position {
		return
	}
	x.entered = x.entered || x.entry.Position == position
	switch {
	case !x.entered:
		x.fault(x.entry.At, "the entry for offset %d points at byte %d, which is out of order or starts no batch", x.entry.Offset, x.entry.Position)
	case x.entry.Offset < batch.LastOffset():
		x.fault(x.entry.At, "the entry for offset %d points at byte %d, from where no batch ends at that offset", x.entry.Offset, x.entry.Position)
	case x.entry.Offset == batch.LastOffset():
		x.advance()
	}
}

func (s *segment) checkTimeIndex(batch record.Batch) {
	for x := &s.times; x.pending && x.entry.Offset <= batch.LastOffset(); {
		switch entry := x.entry; {
		case entry.Timestamp <= x.earlier.Timestamp:
			x.fault(entry.At, "timestamp %d follows %d", entry.Timestamp, x.earlier.Timestamp)
		case entry.Timestamp != batch.MaxTimestamp():
			x.fault(entry.At, "it has timestamp %d for offset %d, whose batch has %d", entry.Timestamp, entry.Offset, batch.MaxTimestamp())
		default:
			x.advance()
		}
	}
}

// finishIndexes looks at what is left once the segment has ended.
func (s *segment) finishIndexes() {
	for s.aborted.pending && s.aborted.entry.Offset < s.nextBase { // Compaction or a repair has taken the marker.
		s.aborted.advance()
	}
	x := &s.offsets
	s.indexedBeyondEnd = x.pending && x.entry.Position >= s.sizeBytes && s.end <= x.entry.Offset && x.entry.Offset < s.nextBase
	for _, x := range s.indexes() {
		if x.pending {
			x.fault(x.entry.At, "the entry for offset %d lies beyond the end of the segment", x.entry.Offset)
		}
	}
	// Retention goes by a rolled segment's last time entry.
	if x = &s.times; s.partition.dir.cleanStop && s.nextBase != meta.NoOffset && x.entry.Timestamp < s.maxTimestamp {
		x.fault(x.entry.At, "it stops short of the segment's largest timestamp, %d", s.maxTimestamp)
	}
}
