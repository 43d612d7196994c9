package logdir

import (
	"errors"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
)

func (p *partitionPlan) execute(meter *meter) error {
	d := p.dir
	// An empty index is slow, but right for the old segment and for the new, should a broker start halfway.
	for _, s := range p.segments {
		if index := s.path(storage.OffsetIndexSuffix); p.rebuild[index] {
			if err := errors.Join(s.sync(), vfs.ReplaceFile(d.fs, index, nil)); err != nil {
				return err
			}
		}
	}
	for _, s := range p.rewrite {
		meter.totalBytes += s.sizeBytes
		if err := d.replace(s.path(storage.LogSuffix), func(target vfs.File) error { return s.salvageInto(target, meter) }); err != nil {
			return err
		}
	}
	if err := p.derive(meter); err != nil {
		return err
	}
	if err := p.store(p.join(storage.EpochsName), storage.EncodeEpochs(p.epochs)); err != nil {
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
	file, err := s.partition.dir.fs.OpenWritable(s.path(storage.LogSuffix))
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
	return s.walk(meter, false, func(source vfs.File, piece storage.Piece) error {
		if piece.Kind != storage.Intact {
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

// derive rebuilds indexes and snapshots from the batches.
func (p *partitionPlan) derive(meter *meter) error {
	needed := slices.DeleteFunc(slices.Clone(p.segments), func(s *segment) bool {
		return !p.producers && !p.rebuild[s.path(storage.OffsetIndexSuffix)]
	})
	for _, s := range needed {
		meter.totalBytes += s.sizeBytes
	}
	deriver := storage.NewDeriver()
	var snapshots []meta.Offset
	if p.producers {
		snapshots = slices.DeleteFunc(slices.Clone(p.snapshots), func(offset meta.Offset) bool { return offset >= p.end })
		snapshots = append(snapshots, p.end)
	}
	passSnapshots := func(upTo meta.Offset) error {
		for ; len(snapshots) > 0 && snapshots[0] <= upTo; snapshots = snapshots[1:] {
			if err := p.passSnapshot(deriver, snapshots[0]); err != nil {
				return err
			}
		}
		return nil
	}
	for _, s := range needed {
		deriver.BeginSegment(s.base)
		err := s.walk(meter, true, func(_ vfs.File, piece storage.Piece) error {
			if piece.Kind != storage.Intact { // The unfinished write at the end of a killed broker's log.
				return nil
			}
			err := passSnapshots(piece.Batch.BaseOffset())
			deriver.Add(piece.Batch, piece.Position)
			return err
		})
		if err != nil {
			return err
		}
		indexes := deriver.Indexes()
		for _, suffix := range indexSuffixes {
			if err := p.store(s.path(suffix), indexes[suffix]); err != nil {
				return err
			}
		}
	}
	return passSnapshots(p.end)
}

// passSnapshot writes a snapshot that is to be rebuilt. A sound one is believed, as it remembers records that are gone.
func (p *partitionPlan) passSnapshot(deriver *storage.Deriver, offset meta.Offset) error {
	path := p.join(storage.FileName(offset, storage.SnapshotSuffix))
	if p.rebuild[path] {
		return p.store(path, deriver.Snapshot())
	}
	data, _, err := p.dir.read(path)
	if err != nil || len(data) == 0 || !p.atRest() && offset > p.recoveryPoint() { // Those were not checked.
		return err
	}
	return deriver.Restore(data)
}
