package storage

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// segment is one .log file with its indexes.
//
// A segment gets its index files only once every segment before it is durable. That is how
// recovery tells a gap left by compaction from the lost tail of the segment before.
type segment struct {
	base                    meta.Offset
	data                    *file
	offsets, times, aborted index

	// Readers use these without a lock.
	sizeBytes    atomic.Int64
	maxTimestamp atomic.Int64

	// The rest belongs to the writer.
	offsetOfMax      meta.Offset
	firstTimestamp   meta.Timestamp
	indexedTimestamp meta.Timestamp // in the time index's last entry
	indexedPosition  int64          // in the offset index's last entry
	opened           time.Time
	jitter           float64 // this segment's share of segment.jitter.ms
	settled          bool    // rolled, and durable in every part
}

func newSegment(folder *folder, base meta.Offset) *segment {
	s := &segment{base: base, data: folder.file(fileName(base, logSuffix)), opened: time.Now(), jitter: rand.Float64()}
	name := func(x *index, suffix string, entryBytes int) {
		x.folder, x.name, x.entryBytes = folder, fileName(base, suffix), entryBytes
	}
	name(&s.offsets, offsetIndexSuffix, offsetEntryBytes)
	name(&s.times, timeIndexSuffix, timeEntryBytes)
	name(&s.aborted, abortedIndexSuffix, abortedEntryBytes)
	s.noteLastEntries(nil, nil)
	return s
}

func (s *segment) indexes() [3]*index { return [3]*index{&s.offsets, &s.times, &s.aborted} }

func (s *segment) files() [4]*file {
	return [4]*file{s.data, &s.offsets.file, &s.times.file, &s.aborted.file}
}

func (s *segment) offsetAt(entry []byte, at int) meta.Offset {
	return s.base + meta.Offset(uint32At(entry, at))
}

// noteLastEntries takes up from the last entry of each index, which is nil if it has none.
func (s *segment) noteLastEntries(offsetEntry, timeEntry []byte) {
	s.indexedPosition, s.indexedTimestamp, s.offsetOfMax = 0, meta.NoTimestamp, s.base
	if offsetEntry != nil {
		s.indexedPosition = uint32At(offsetEntry, 4)
	}
	if timeEntry != nil {
		s.indexedTimestamp, s.offsetOfMax = meta.Timestamp(int64At(timeEntry, 0)), s.offsetAt(timeEntry, 8)
	}
	s.maxTimestamp.Store(int64(s.indexedTimestamp))
}

// reaches reports whether the indexes can express the offset.
func (s *segment) reaches(offset meta.Offset) bool { return offset-s.base <= math.MaxInt32 }

// fits reports whether the batch may be written at the position.
func (s *segment) fits(batch record.Batch, position int64, settings *config.Topic) bool {
	if !s.reaches(batch.LastOffset()) {
		return false
	}
	return position == 0 || position+int64(batch.Size()) <= min(settings.SegmentBytes, math.MaxInt32)
}

// indexesFull keeps the time index's last slot for the largest timestamp.
func (s *segment) indexesFull(settings *config.Topic) bool {
	return s.offsets.count() >= settings.SegmentIndexBytes/offsetEntryBytes ||
		s.times.count() >= settings.SegmentIndexBytes/timeEntryBytes-1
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
	ageMillis := int64(batch.MaxTimestamp() - s.firstTimestamp)
	if s.firstTimestamp < 0 {
		ageMillis = time.Since(s.opened).Milliseconds()
	}
	jitterMillis := int64(s.jitter * float64(min(settings.SegmentJitter, settings.SegmentAge).Milliseconds()))
	return ageMillis > settings.SegmentAge.Milliseconds()-jitterMillis || s.indexesFull(settings)
}

// noteTimestamp accounts for a batch's time, without indexing it.
func (s *segment) noteTimestamp(batch record.Batch, position int64) {
	if position == 0 {
		s.firstTimestamp = batch.MaxTimestamp()
	}
	if timestamp := int64(batch.MaxTimestamp()); timestamp > s.maxTimestamp.Load() {
		s.maxTimestamp.Store(timestamp)
		s.offsetOfMax = batch.LastOffset()
	}
}

// note indexes a batch that is in the file at the position.
func (s *segment) note(batch record.Batch, position int64, settings *config.Topic) {
	s.noteTimestamp(batch, position)
	if position-s.indexedPosition <= int64(settings.IndexIntervalBytes) || s.indexesFull(settings) || !s.reaches(batch.LastOffset()) {
		return
	}
	var entry [offsetEntryBytes]byte
	binary.BigEndian.PutUint32(entry[0:], uint32(batch.LastOffset()-s.base))
	binary.BigEndian.PutUint32(entry[4:], uint32(position))
	s.offsets.add(entry[:])
	s.indexedPosition = position
	s.indexMaxTimestamp()
}

// indexMaxTimestamp ends the time index with the segment's largest timestamp, where a restart looks for it.
func (s *segment) indexMaxTimestamp() {
	timestamp := meta.Timestamp(s.maxTimestamp.Load())
	if timestamp <= s.indexedTimestamp {
		return
	}
	var entry [timeEntryBytes]byte
	binary.BigEndian.PutUint64(entry[0:], uint64(timestamp))
	binary.BigEndian.PutUint32(entry[8:], uint32(min(s.offsetOfMax-s.base, math.MaxInt32)))
	s.times.add(entry[:])
	s.indexedTimestamp = timestamp
}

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
		if err := f.sync(); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the data first. Indexes that a crash leaves without it are cleared away at the next start.
func (s *segment) remove() error {
	for _, f := range s.files() {
		if err := f.remove(); err != nil {
			return err
		}
	}
	return nil
}

// resume reads the batches from the last index entry on, and returns the offset that follows them.
func (s *segment) resume(depth depth) (meta.Offset, error) {
	end, ordered := s.base, true
	_, err := s.data.scan(s.indexedPosition, s.sizeBytes.Load(), depth, func(batch record.Batch, position int64) bool {
		s.noteTimestamp(batch, position)
		ordered, end = batch.BaseOffset() >= end, batch.LastOffset()+1
		return ordered
	})
	if err == nil && !ordered {
		err = errDamaged
	}
	return end, err
}

// stop is where a seek ended, with the batch found there. At the end of the segment sizeBytes is 0.
type stop struct {
	position   int64
	sizeBytes  int64
	lastOffset meta.Offset
}

// seek finds the first batch that reaches the offset or ends beyond positionMax.
func (s *segment) seek(offset meta.Offset, positionMax int64) (stop, error) {
	sizeBytes := s.sizeBytes.Load()
	_, entry, err := s.offsets.search(func(entry []byte) bool {
		return s.offsetAt(entry, 0) <= offset && uint32At(entry, 4) <= min(positionMax, sizeBytes-1)
	})
	if err != nil {
		return stop{}, err
	}
	walk := func(from int64) (found stop, err error) {
		misled := false
		found.position, err = s.data.scan(from, sizeBytes, headers, func(batch record.Batch, position int64) bool {
			misled = position == from && from > 0 && batch.BaseOffset() > offset
			if batch.LastOffset() < offset && position+int64(batch.Size()) <= positionMax {
				return true
			}
			found.sizeBytes, found.lastOffset = int64(batch.Size()), batch.LastOffset()
			return false
		})
		if misled {
			err = errDamaged
		}
		return found, err
	}
	// The index has no checksum, so it is only a hint: if it leads astray, the log itself decides.
	if entry != nil {
		if found, err := walk(uint32At(entry, 4)); !errors.Is(err, errDamaged) {
			return found, err
		}
	}
	return walk(0)
}
