package logformat

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// End is how a log that is not loaded ends.
type End struct {
	LastEpoch  meta.LeaderEpoch
	EpochStart meta.Offset // the first offset of that epoch, as far as the last segment and the epoch file show
	Offset     meta.Offset
	Producer   meta.ProducerID // the highest in the last segment and the last snapshot
	WrittenAt  time.Time       // of the last segment
}

// ReadEnd reads the last segment that has a batch, up to any damage. It changes nothing.
func ReadEnd(fsys vfs.FS, folder string, depth Depth) (End, error) {
	end := End{LastEpoch: meta.NoLeaderEpoch, Producer: meta.NoProducer}
	entries, err := fsys.ReadDir(folder)
	if err != nil {
		return end, err
	}
	found, hasSnapshot := false, false
	for _, entry := range slices.Backward(entries) {
		path := filepath.Join(folder, entry.Name())
		switch base, suffix, _ := ParseFileName(entry.Name()); {
		case suffix == LogSuffix && !found:
			end.Offset = max(end.Offset, base)
			found, err = end.scan(fsys, path, depth)
		case suffix == SnapshotSuffix && !hasSnapshot:
			hasSnapshot, err = end.readSnapshot(fsys, path)
		}
		if err != nil {
			return end, err
		}
	}
	data, err := vfs.ReadFile(fsys, filepath.Join(folder, EpochsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return end, err
	}
	history, _ := DecodeEpochs(data) // The batches stand in for a damaged one.
	for _, entry := range history.Entries {
		if !found || entry.Epoch == end.LastEpoch { // Retention may have left no batch to tell the epoch.
			end.LastEpoch, end.EpochStart = entry.Epoch, entry.Start
		}
	}
	return end, nil
}

func (e *End) scan(fsys vfs.FS, path string, depth Depth) (found bool, err error) {
	info, err := fsys.Stat(path)
	if err != nil {
		return false, err
	}
	file, err := fsys.Open(path)
	if err != nil {
		return false, err
	}
	e.WrittenAt = cmp.Or(e.WrittenAt, info.ModTime().UTC())
	_, err = Scan(openSegment{file, path}, 0, info.Size(), depth, func(batch record.Batch, _ int64) bool {
		if batch.LeaderEpoch() != e.LastEpoch {
			e.LastEpoch, e.EpochStart = batch.LeaderEpoch(), batch.BaseOffset()
		}
		e.Offset, e.Producer, found = max(e.Offset, batch.LastOffset()+1), max(e.Producer, batch.ProducerID()), true
		return true
	})
	if errors.Is(err, ErrDamaged) {
		err = nil
	}
	return found, errors.Join(err, file.Close())
}

func (e *End) readSnapshot(fsys vfs.FS, path string) (sound bool, _ error) {
	data, err := vfs.ReadFile(fsys, path)
	producers, damage := DecodeSnapshot(data)
	for _, entry := range producers {
		e.Producer = max(e.Producer, entry.Producer)
	}
	return damage == nil, err
}

// openSegment is a Segment that is open already.
type openSegment struct {
	file vfs.File
	path string
}

func (s openSegment) Borrow() (vfs.File, error) { return s.file, nil }
func (openSegment) Return()                     {}
func (s openSegment) Path() string              { return s.path }
