package logdir

import (
	"cmp"
	"errors"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// segment is a .log file, and what one pass over it and its indexes has shown.
type segment struct {
	remarks
	partition      *partition
	base, nextBase meta.Offset
	sizeBytes      int64

	end                        meta.Offset
	minTimestamp, maxTimestamp meta.Timestamp
	runs                       []*epochRun
	restamp                    []*epochRun
	transactions               map[meta.ProducerID]*transaction
	oldFormat                  bool

	damaged          bool
	damagedTail      bool        // no intact batch follows the last damage
	claimedEnd       meta.Offset // where the damaged tail's headers say that it ends, or NoOffset
	holes            []hole
	contiguousFrom   meta.Offset // there is no gap after this offset
	indexedBeyondEnd bool

	offsets, times, aborted index
}

// hole is the offsets that damage has taken from between two intact batches.
type hole struct{ first, end meta.Offset }

func (s *segment) path(suffix string) string {
	return s.partition.join(logformat.FileName(s.base, suffix))
}

// isDurable reports whether a broker would trust the segment and its indexes rather than recover them.
func (s *segment) isDurable() bool {
	return s.partition.atRest() || s.nextBase != meta.NoOffset && s.nextBase <= s.partition.recoveryPoint()
}

// walk visits the pieces of the file as it is now.
func (s *segment) walk(meter *meter, headersOnly bool, visit func(vfs.File, logformat.Piece) error) (err error) {
	file, err := s.partition.dir.fs.Open(s.path(logformat.LogSuffix))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	walk := logformat.Walk{File: file, Base: s.base, NextBase: s.nextBase, HeadersOnly: headersOnly}
	if walk.SizeBytes, err = file.Size(); err != nil {
		return err
	}
	var unreportedBytes int64
	err = walk.Run(func(piece logformat.Piece) error {
		if err := visit(file, piece); err != nil {
			return err
		}
		if unreportedBytes += piece.SizeBytes; unreportedBytes < meterStepBytes {
			return nil
		}
		defer func() { unreportedBytes = 0 }()
		return meter.advance(unreportedBytes)
	})
	return cmp.Or(err, meter.advance(unreportedBytes))
}

// examine reads the segment. With headersOnly it checks neither checksums nor indexes.
func (s *segment) examine(meter *meter, headersOnly bool) (err error) {
	s.end, s.minTimestamp, s.maxTimestamp = s.base, meta.NoTimestamp, meta.NoTimestamp
	defer func() { err = errors.Join(err, s.closeIndexes()) }()
	if !headersOnly && (s.isDurable() || s.partition.narrowed) {
		if err := s.openIndexes(); err != nil {
			return err
		}
	}
	err = s.walk(meter, headersOnly, func(_ vfs.File, piece logformat.Piece) error {
		if piece.Kind == logformat.Intact {
			s.takeBatch(piece.Batch, piece.Position)
		} else {
			s.takeDamage(piece)
		}
		s.end = piece.End
		return nil
	})
	if err == nil && s.isDurable() {
		s.finishIndexes()
	}
	return err
}

func (s *segment) takeBatch(batch record.Batch, position int64) {
	first := batch.BaseOffset()
	if batch.IsLegacy() {
		s.takeLegacy(position)
	}
	if s.damagedTail {
		s.holes, s.damagedTail = append(s.holes, hole{s.end, first}), false
	}
	if first != s.end {
		s.contiguousFrom = first
	}
	if timestamp := batch.MaxTimestamp(); timestamp >= 0 {
		earliest := timestamp
		if _, replaced := batch.DeleteHorizon(); !replaced && !batch.LogAppendTime() && batch.FirstTimestamp() >= 0 {
			earliest = min(earliest, batch.FirstTimestamp())
		}
		if s.minTimestamp < 0 || earliest < s.minTimestamp {
			s.minTimestamp = earliest
		}
		s.maxTimestamp = max(s.maxTimestamp, timestamp)
	}
	s.noteEpoch(batch, position)
	s.checkOffsetIndex(batch, position)
	s.checkTimeIndex(batch)
	s.followTransaction(batch)
}

// noteEpoch passes over what has none: legacy messages, and the batches that compaction has made of them.
func (s *segment) noteEpoch(batch record.Batch, position int64) {
	if batch.LeaderEpoch() == meta.NoLeaderEpoch {
		return
	}
	if count := len(s.runs); count == 0 || s.runs[count-1].epoch != batch.LeaderEpoch() {
		s.runs = append(s.runs, &epochRun{segment: s, position: position, epoch: batch.LeaderEpoch(), first: batch.BaseOffset()})
	}
	run := s.runs[len(s.runs)-1]
	run.last = batch.LastOffset()
	run.batches++
}

// takeLegacy gives up on the indexes, whose rules differed in those releases.
func (s *segment) takeLegacy(position int64) {
	if !s.oldFormat {
		s.note(codeOldFormat, s.path(logformat.LogSuffix), position,
			"the segment has records in the old format v0 or v1; they are sound, and its indexes are not checked")
	}
	s.oldFormat = true
	s.offsets.abandon()
	s.times.abandon()
}

func (s *segment) takeDamage(piece logformat.Piece) {
	path, p := s.path(logformat.LogSuffix), s.partition
	// A broker that is killed leaves its last write unfinished, or the zeros of log.preallocate.
	if !s.isDurable() && s.nextBase == meta.NoOffset && s.end >= p.recoveryPoint() && (piece.Kind == logformat.Torn || piece.Kind == logformat.Zeros) {
		s.note(codeTornTail, path, piece.Position, "the last %d bytes hold no whole batch; the next start cuts them off", piece.SizeBytes)
		return
	}
	if !s.damagedTail {
		s.claimedEnd = s.end
	}
	s.damaged, s.damagedTail = true, true
	if batch := piece.Batch; batch != nil && s.claimedEnd != meta.NoOffset && batch.LastOffset()-batch.BaseOffset()+1 == meta.Offset(batch.Count()) {
		s.claimedEnd += meta.Offset(batch.Count())
	} else if piece.Kind != logformat.Zeros {
		s.claimedEnd = meta.NoOffset
	}
	// The repair rebuilds these two in any case, and each would only repeat the finding.
	s.offsets.abandon()
	s.times.abandon()
	switch piece.Kind {
	case logformat.BadChecksum:
		s.find(codeChecksum, path, piece.Position, "the batch of %d bytes at offset %d does not match its checksum", piece.SizeBytes, piece.Batch.BaseOffset())
	case logformat.Misplaced:
		s.find(codeOffsetOrder, path, piece.Position, "the batch claims offsets %d to %d, which do not fit after offset %d and before what follows",
			piece.Batch.BaseOffset(), piece.Batch.LastOffset(), s.end-1)
	case logformat.Torn:
		s.find(codeTruncated, path, piece.Position, "the file ends %d bytes into the batch at offset %d", piece.SizeBytes, s.end)
	case logformat.Zeros:
		s.find(codeUnreadable, path, piece.Position, "the last %d bytes are zeros", piece.SizeBytes)
	default:
		s.find(codeUnreadable, path, piece.Position, "%d bytes where offset %d should begin hold no sound batch", piece.SizeBytes, s.end)
	}
}
