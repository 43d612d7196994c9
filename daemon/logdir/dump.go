package logdir

import (
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// Dump visits the contents of a segment, an index or a snapshot, until visit fails. With records set, each batch
// is followed by its records. For any other kind of file the error matches errors.ErrUnsupported.
func Dump(path string, records bool, visit func(Entry) error) (err error) {
	suffix := filepath.Ext(path)
	base, _, numbered := logformat.ParseFileName(filepath.Base(path))
	if suffix != logformat.LogSuffix && suffix != logformat.SnapshotSuffix && !slices.Contains(indexSuffixes, suffix) {
		return fmt.Errorf("%s is no segment, index or snapshot: %w", path, errors.ErrUnsupported)
	}
	if suffix == logformat.SnapshotSuffix {
		return dumpSnapshot(path, visit)
	}
	file, err := vfs.OS.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	sizeBytes, err := file.Size()
	switch {
	case err != nil:
		return err
	case suffix == logformat.LogSuffix:
		walk := logformat.Walk{File: file, SizeBytes: sizeBytes, Base: meta.NoOffset, NextBase: meta.NoOffset}
		return walk.Run(func(piece logformat.Piece) error { return dumpPiece(&walk, piece, records, visit) })
	case !numbered:
		return fmt.Errorf("%s is not named after its segment's first offset, which its entries are relative to; restore its name", path)
	}
	return dumpIndex(logformat.NewIndexReader(io.NewSectionReader(file, 0, math.MaxInt64), base, suffix), suffix, sizeBytes, visit)
}

func dumpPiece(walk *logformat.Walk, piece logformat.Piece, records bool, visit func(Entry) error) error {
	invalid := &InvalidBytes{Position: piece.Position, SizeBytes: piece.SizeBytes, AtEnd: piece.Position+piece.SizeBytes == walk.SizeBytes}
	if piece.Kind > logformat.Misplaced {
		return visit(Entry{Invalid: invalid})
	}
	if err := visit(Entry{Batch: describeBatch(piece)}); err != nil || !records {
		return err
	}
	batch := make(record.Batch, piece.SizeBytes)
	if _, err := walk.File.ReadAt(batch, piece.Position); err != nil {
		return err
	}
	for decoded, err := range batch.Records() {
		if err != nil {
			invalid.Reason = err.Error()
			return visit(Entry{Invalid: invalid})
		}
		shown := &Record{
			Offset: int64(decoded.Offset), Timestamp: int64(decoded.Timestamp), Sequence: batch.SequenceAt(decoded.Offset),
			Key: decoded.Key, Value: decoded.Value, Headers: []Header{},
		}
		for _, header := range decoded.Headers {
			shown.Headers = append(shown.Headers, Header(header))
		}
		if marker, err := batch.Marker(); err == nil {
			shown.Marker = new(Marker(marker))
		}
		if err := visit(Entry{Record: shown}); err != nil {
			return err
		}
	}
	return nil
}

func timestampType(b record.Batch) string {
	switch {
	case b.Magic() == 0:
		return "NoTimestampType"
	case b.LogAppendTime():
		return "LogAppendTime"
	}
	return "CreateTime"
}

func describeBatch(piece logformat.Piece) *Batch {
	b := piece.Batch
	horizon, decided := b.DeleteHorizon()
	if !decided {
		horizon = meta.NoTimestamp
	}
	described := &Batch{
		BaseOffset: int64(b.BaseOffset()), LastOffset: int64(b.LastOffset()), Count: b.Count(),
		BaseSequence: b.BaseSequence(), LastSequence: b.LastSequence(),
		ProducerID: int64(b.ProducerID()), ProducerEpoch: int16(b.ProducerEpoch()), LeaderEpoch: int32(b.LeaderEpoch()),
		Transactional: b.Transactional(), Control: b.Control(), DeleteHorizon: int64(horizon),
		Position: piece.Position, TimestampType: timestampType(b), MaxTimestamp: int64(b.MaxTimestamp()),
		SizeBytes: piece.SizeBytes, Magic: b.Magic(), Codec: b.Codec().String(), CRC: b.CRC(), Valid: piece.Kind != logformat.BadChecksum,
	}
	if b.IsLegacy() {
		described.BaseOffset, described.Count = -1, -1
	}
	return described
}

func dumpIndex(reader *logformat.IndexReader, suffix string, sizeBytes int64, visit func(Entry) error) error {
	for {
		var shown Entry
		switch entry, err := reader.Next(); {
		case errors.Is(err, logformat.ErrRagged):
			return visit(Entry{Invalid: &InvalidBytes{Position: entry.At, SizeBytes: sizeBytes - entry.At, AtEnd: true}})
		case errors.Is(err, io.EOF) || entry.Blank && entry.At > 0: // The rest is preallocated.
			return nil
		case err != nil:
			return err
		case entry.Blank:
			continue
		case suffix == logformat.OffsetIndexSuffix:
			shown.Index = &IndexEntry{int64(entry.Offset), entry.Position}
		case suffix == logformat.TimeIndexSuffix:
			shown.Time = &TimeEntry{int64(entry.Timestamp), int64(entry.Offset)}
		default:
			shown.Aborted = &AbortedEntry{entry.Version, int64(entry.Producer), int64(entry.First), int64(entry.Offset), int64(entry.Stable)}
		}
		if err := visit(shown); err != nil {
			return err
		}
	}
}

func dumpSnapshot(path string, visit func(Entry) error) error {
	data, err := vfs.ReadFile(vfs.OS, path)
	if err != nil {
		return err
	}
	entries, damage := logformat.DecodeSnapshot(data)
	if damage != nil {
		return visit(Entry{Invalid: &InvalidBytes{SizeBytes: int64(len(data)), AtEnd: true, Reason: "the snapshot is unreadable: " + damage.Error()}})
	}
	for _, e := range entries {
		err := visit(Entry{Producer: &Producer{
			int64(e.Producer), int16(e.Epoch), e.CoordinatorEpoch, int64(e.TransactionStart), int64(e.Timestamp), e.LastSequence, int64(e.LastOffset), e.OffsetDelta,
		}})
		if err != nil {
			return err
		}
	}
	return nil
}
