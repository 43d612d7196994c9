package storage

import (
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unique"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage/filecache"
)

// segment is one .log file with its indexes.
//
// A segment gets its index files only once every segment before it is durable. That is how
// recovery tells a gap left by compaction from the lost tail of the segment before.
type segment struct {
	logformat.Indexer
	data                    *filecache.File
	offsets, times, aborted index
	sizeBytes               atomic.Int64 // readers use it without a lock

	// The rest belongs to the writer.
	opened  time.Time
	jitter  float64 // this segment's share of segment.jitter.ms
	durable bool    // rolled, and synced in every part
}

func newSegment(folder *filecache.Folder, base meta.Offset) *segment {
	// Logs share the strings of their files' names, since in a large cluster most have a segment that starts at 0.
	name := func(suffix string) string { return unique.Make(logformat.FileName(base, suffix)).Value() }
	files := folder.Files(name(logformat.LogSuffix), name(logformat.OffsetIndexSuffix), name(logformat.TimeIndexSuffix), name(logformat.AbortedIndexSuffix))
	s := &segment{Indexer: logformat.Indexer{Base: base}, data: &files[0], opened: time.Now(), jitter: rand.Float64()}
	s.offsets.File, s.offsets.entryBytes = &files[1], logformat.OffsetEntryBytes
	s.times.File, s.times.entryBytes = &files[2], logformat.TimeEntryBytes
	s.aborted.File, s.aborted.entryBytes = &files[3], logformat.AbortedEntryBytes
	s.Resume(nil, nil)
	return s
}

func (s *segment) indexes() [3]*index { return [3]*index{&s.offsets, &s.times, &s.aborted} }

func (s *segment) files() [4]*filecache.File {
	return [4]*filecache.File{s.data, s.offsets.File, s.times.File, s.aborted.File}
}

// fits reports whether the batch may be written at the position.
func (s *segment) fits(batch record.Batch, position int64, settings *config.Topic) bool {
	if !s.Reaches(batch.LastOffset()) {
		return false
	}
	return position == 0 || position+int64(batch.Size()) <= min(settings.SegmentBytes, math.MaxInt32)
}

// indexesFull keeps the time index's last slot for the largest timestamp.
func (s *segment) indexesFull(settings *config.Topic) bool {
	return s.offsets.count() >= settings.SegmentIndexBytes/logformat.OffsetEntryBytes ||
		s.times.count() >= settings.SegmentIndexBytes/logformat.TimeEntryBytes-1
}

// mustRoll reports whether the batch belongs in a new segment.
func (s *segment) mustRoll(batch record.Batch, settings *config.Topic) bool {
	sizeBytes := s.sizeBytes.Load()
	if !s.fits(batch, sizeBytes, settings) {
		return true
	}
	if sizeBytes == 0 {
		return false
	}
	ageMillis := int64(batch.MaxTimestamp() - s.FirstTimestamp)
	if s.FirstTimestamp < 0 {
		ageMillis = time.Since(s.opened).Milliseconds()
	}
	jitterMillis := int64(s.jitter * float64(min(settings.SegmentJitter, settings.SegmentAge).Milliseconds()))
	return ageMillis > settings.SegmentAge.Milliseconds()-jitterMillis || s.indexesFull(settings)
}

// note indexes a batch that is in the file at the position.
func (s *segment) note(batch record.Batch, position int64, settings *config.Topic) {
	s.NoteTimestamp(batch, position)
	if s.indexesFull(settings) {
		return
	}
	if entry := s.NextOffsetEntry(batch, position, settings.IndexIntervalBytes); entry != nil {
		s.offsets.add(entry)
		s.indexMaxTimestamp()
	}
}

// indexMaxTimestamp ends the time index with the segment's largest timestamp, where a restart looks for it.
func (s *segment) indexMaxTimestamp() { s.times.add(s.NextTimeEntry()) }

// storeIndexes writes out what is buffered. Most segments never need a .txnindex.
func (s *segment) storeIndexes() error {
	for _, x := range s.indexes() {
		if x == &s.aborted && !x.exists && x.count() == 0 {
			continue
		}
		if err := x.store(); err != nil {
			return err
		}
	}
	return nil
}

// spillIndexes keeps the buffers small, as soon as the segment may have index files.
func (s *segment) spillIndexes() error {
	if !s.offsets.exists || len(s.offsets.buffered) < indexBufferBytes && len(s.aborted.buffered) < indexBufferBytes {
		return nil
	}
	return s.storeIndexes()
}

func (s *segment) sync() error {
	for _, f := range s.files() {
		if err := f.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the data first. Indexes that a crash leaves without it are cleared away at the next start.
func (s *segment) remove() error {
	for _, f := range s.files() {
		if err := f.Remove(); err != nil {
			return err
		}
	}
	return nil
}

// resume reads the batches from the last index entry on, and returns the offset that follows them.
func (s *segment) resume(depth logformat.Depth) (meta.Offset, error) {
	end, ordered := s.Base, true
	_, err := logformat.Scan(s.data, s.IndexedPosition, s.sizeBytes.Load(), depth, func(batch record.Batch, position int64) bool {
		s.NoteTimestamp(batch, position)
		ordered, end = batch.BaseOffset() >= end, batch.LastOffset()+1
		return ordered
	})
	if err == nil && !ordered {
		err = logformat.ErrDamaged
	}
	return end, err
}

// stop is where a seek ended, with the batch found there. At the end of the segment sizeBytes is 0.
type stop struct {
	position   int64
	sizeBytes  int64
	lastOffset meta.Offset
	offset     meta.Offset // the batches before position end here, or earlier
}

// seek finds the first batch that reaches the offset or ends beyond positionMax.
func (s *segment) seek(offset meta.Offset, positionMax int64) (stop, error) {
	sizeBytes := s.sizeBytes.Load()
	_, entry, err := s.offsets.search(func(entry []byte) bool {
		return logformat.OffsetEntry(entry).Offset(s.Base) <= offset && logformat.OffsetEntry(entry).Position() <= min(positionMax, sizeBytes-1)
	})
	if err != nil {
		return stop{}, err
	}
	walk := func(from int64) (found stop, err error) {
		misled := false
		found.position, err = logformat.Scan(s.data, from, sizeBytes, logformat.Headers, func(batch record.Batch, position int64) bool {
			misled = position == from && from > 0 && batch.BaseOffset() > offset
			if batch.LastOffset() < offset && position+int64(batch.Size()) <= positionMax {
				found.offset = batch.LastOffset() + 1
				return true
			}
			found.sizeBytes, found.lastOffset, found.offset = int64(batch.Size()), batch.LastOffset(), batch.BaseOffset()
			return false
		})
		if misled {
			err = logformat.ErrDamaged
		}
		return found, err
	}
	// The index has no checksum, so it is only a hint: if it leads astray, the log itself decides.
	if entry != nil {
		if found, err := walk(logformat.OffsetEntry(entry).Position()); !errors.Is(err, logformat.ErrDamaged) {
			return found, err
		}
	}
	return walk(0)
}
