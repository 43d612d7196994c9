package logdir

import (
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/vfs"
)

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
