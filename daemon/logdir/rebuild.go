package logdir

import (
	"errors"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

func (p *partitionPlan) execute(meter *meter) error {
	d := p.dir
	// An empty index is slow, but right for the old segment and for the new, should a broker start halfway.
	for _, s := range p.segments {
		if index := s.path(logformat.OffsetIndexSuffix); p.rebuild[index] {
			if err := errors.Join(s.sync(), vfs.ReplaceFile(d.fs, index, nil)); err != nil {
				return err
			}
		}
	}
	for _, s := range p.rewrite {
		meter.totalBytes += s.sizeBytes
		if err := d.replace(s.path(logformat.LogSuffix), func(target vfs.File) error { return s.salvageInto(target, meter) }); err != nil {
			return err
		}
	}
	if err := p.derive(meter); err != nil {
		return err
	}
	var epochs logformat.LeaderEpochCache
	for _, change := range p.epochs {
		epochs.Note(change.Epoch, change.Start)
	}
	if err := p.store(p.join(logformat.EpochsName), epochs.Encode()); err != nil {
		return err
	}
	for _, path := range p.remove {
		if err := d.remove(path); err != nil {
			return err
		}
	}
	return nil
}

// store writes a file if the plan rebuilds it.
func (p *partitionPlan) store(path string, data []byte) error {
	if !p.rebuild[path] {
		return nil
	}
	return vfs.ReplaceFile(p.dir.fs, path, data)
}

// sync makes durable what a killed broker left in the page cache, as the next segment's index will claim it is.
func (s *segment) sync() error {
	file, err := s.partition.dir.fs.OpenWritable(s.path(logformat.LogSuffix))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// salvageInto copies the intact batches, which keep their offsets.
func (s *segment) salvageInto(target vfs.File, meter *meter) error {
	var written, stretchAt, stretchBytes int64 // Neighbouring batches are copied together.
	flush := func(source vfs.File) error {
		err := copyRange(target, written, source, stretchAt, stretchBytes)
		written, stretchAt, stretchBytes = written+stretchBytes, stretchAt+stretchBytes, 0
		return err
	}
	return s.walk(meter, false, func(source vfs.File, piece logformat.Piece) error {
		if piece.Kind != logformat.Intact {
			err := flush(source)
			stretchAt += piece.SizeBytes
			return err
		}
		stretchBytes += piece.SizeBytes
		stray := slices.IndexFunc(s.restamp, func(run *epochRun) bool { return run.position == piece.Position })
		if stray < 0 && stretchBytes < meterStepBytes && piece.Position+piece.SizeBytes < s.sizeBytes {
			return nil
		}
		if err := flush(source); err != nil || stray < 0 {
			return err
		}
		header := slices.Clone(piece.Batch[:record.HeaderSize])
		header.SetLeaderEpoch(s.restamp[stray].epoch)
		_, err := target.WriteAt(header, written-piece.SizeBytes)
		return err
	})
}

// indexIntervalBytes is Kafka's default. The topic's own setting is in ZooKeeper, out of reach.
const indexIntervalBytes = 4 << 10

// derive rebuilds indexes and snapshots from the batches.
func (p *partitionPlan) derive(meter *meter) error {
	needed := slices.DeleteFunc(slices.Clone(p.segments), func(s *segment) bool {
		return !p.producers && !p.rebuild[s.path(logformat.OffsetIndexSuffix)]
	})
	for _, s := range needed {
		meter.totalBytes += s.sizeBytes
	}
	producers := producerstate.Producers{}
	var snapshots []meta.Offset
	if p.producers {
		snapshots = slices.DeleteFunc(slices.Clone(p.snapshots), func(offset meta.Offset) bool { return offset >= p.end })
		snapshots = append(snapshots, p.end)
	}
	passSnapshots := func(upTo meta.Offset) error {
		for ; len(snapshots) > 0 && snapshots[0] <= upTo; snapshots = snapshots[1:] {
			if err := p.passSnapshot(&producers, snapshots[0]); err != nil {
				return err
			}
		}
		return nil
	}
	for _, s := range needed {
		var offsets, times, aborted []byte
		indexer := logformat.Indexer{Base: s.base}
		indexer.Resume(nil, nil)
		err := s.walk(meter, true, func(_ vfs.File, piece logformat.Piece) error {
			if piece.Kind != logformat.Intact { // The unfinished write at the end of a killed broker's log.
				return nil
			}
			err := passSnapshots(piece.Batch.BaseOffset())
			indexer.NoteTimestamp(piece.Batch, piece.Position)
			if entry := indexer.NextOffsetEntry(piece.Batch, piece.Position, indexIntervalBytes); entry != nil {
				offsets = append(offsets, entry...)
				times = append(times, indexer.NextTimeEntry()...)
			}
			aborted = append(aborted, producers.Apply(piece.Batch)...)
			return err
		})
		if err != nil {
			return err
		}
		for i, index := range [][]byte{offsets, append(times, indexer.NextTimeEntry()...), aborted} {
			if err := p.store(s.path(indexSuffixes[i]), index); err != nil {
				return err
			}
		}
	}
	return passSnapshots(p.end)
}

// passSnapshot writes a snapshot that is to be rebuilt. A sound one is believed, as it remembers records that are gone.
func (p *partitionPlan) passSnapshot(producers *producerstate.Producers, offset meta.Offset) error {
	path := p.join(logformat.FileName(offset, logformat.SnapshotSuffix))
	if p.rebuild[path] {
		return p.store(path, producers.Encode())
	}
	data, _, err := p.dir.read(path)
	if err != nil || len(data) == 0 || !p.atRest() && offset > p.recoveryPoint() { // Those were not checked.
		return err
	}
	*producers, err = producerstate.Decode(data)
	return err
}
