package storage

import (
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// defaultIndexing is how indexes are built where the topic's settings are out of reach.
var defaultIndexing = &config.Topic{IndexIntervalBytes: 4 << 10, SegmentIndexBytes: 10 << 20}

// Deriver builds from a log's batches, taken in order, the files that a broker derives from them.
type Deriver struct {
	segment   *segment
	producers producers
}

// NewDeriver starts with no producers.
func NewDeriver() *Deriver { return &Deriver{producers: producers{}} }

// BeginSegment starts new indexes. The producers carry over.
func (d *Deriver) BeginSegment(base meta.Offset) { d.segment = newSegment(&folder{}, base) }

// Add takes in the batch at a position of the current segment.
func (d *Deriver) Add(batch record.Batch, position int64) {
	d.segment.note(batch, position, defaultIndexing)
	if entry := d.producers.apply(batch); entry != nil {
		d.segment.aborted.add(entry)
	}
}

// Indexes returns the contents of the current segment's indexes, by suffix.
func (d *Deriver) Indexes() map[string][]byte {
	s := d.segment
	s.indexMaxTimestamp()
	return map[string][]byte{offsetIndexSuffix: s.offsets.buffered, timeIndexSuffix: s.times.buffered, abortedIndexSuffix: s.aborted.buffered}
}

// Snapshot returns the contents of a .snapshot file for the batches so far.
func (d *Deriver) Snapshot() []byte { return d.producers.encode() }

// Restore replaces the producers' state with that of a .snapshot file.
func (d *Deriver) Restore(snapshot []byte) error {
	state, err := decodeProducers(snapshot)
	if err == nil {
		d.producers = state
	}
	return err
}
