package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/textfile"
)

// A tombstone or a transaction marker changes the meaning of earlier records, and compaction removes it in
// the end. A replica that holds those records and then copies across the gap would bring a deleted key back,
// or keep a transaction open for ever. So each log records how far it may lack tombstones and markers, which
// is this file, and a leader lets no follower cross such a gap with records from before it, which is followers.go.

const removalsName = "klamm-compaction.properties"

// CopyID tells a replica's log from the others that the same broker has had, or has on another disk.
type CopyID int64

// NoCopyID is that of a follower which names none.
const NoCopyID CopyID = 0

func newCopyID() CopyID { return CopyID(rand.Int64N(math.MaxInt64) + 1) }

// removalState is the contents of the file.
type removalState struct {
	// removedBelow follows the last tombstone or marker that the log has removed, or has never been sent.
	// It is beyond the end of a log that is being copied or was cut, and is corrected before the next append.
	removedBelow meta.Offset
	// cleanedBelow is how far Klamm has compacted. A higher cleaner checkpoint is another program's work.
	cleanedBelow meta.Offset
	copyID       CopyID
}

// removals is what a log knows of the tombstones and markers that it lacks, and of who may still need the others.
type removals struct {
	fileMutex sync.Mutex // spans a change of state; taken after all of the log's locks

	mutex     sync.Mutex // a leaf
	state     removalState
	removing  meta.Offset      // what removedBelow is being raised to by a swap in progress, or 0
	followers *followerTracker // nil unless this replica leads
}

func (s removalState) encode() []byte {
	return fmt.Appendf(nil, "version=1\nremoved.below=%d\ncleaned.below=%d\ncopy.id=%d\n", s.removedBelow, s.cleanedBelow, s.copyID)
}

func decodeRemovals(data []byte) (removalState, error) {
	properties, err := textfile.Properties(data)
	if err != nil {
		return removalState{}, err
	}
	if properties["version"] != "1" {
		return removalState{}, errors.New("its version is unknown")
	}
	var numbers [3]int64
	for i, key := range []string{"removed.below", "cleaned.below", "copy.id"} {
		if numbers[i], err = strconv.ParseInt(properties[key], 10, 64); err != nil || numbers[i] < 0 {
			return removalState{}, fmt.Errorf("%s is not a number from 0 up", key)
		}
	}
	return removalState{meta.Offset(numbers[0]), meta.Offset(numbers[1]), CopyID(numbers[2])}, nil
}

// loadRemovals assumes the worst of whatever the file does not account for. That costs a follower a needless copy at most.
func (l *Log) loadRemovals(cleanedEnd meta.Offset) error {
	var state removalState
	data, err := l.folder.Read(removalsName)
	if err == nil {
		if state, err = decodeRemovals(data); err != nil {
			l.store.logger.Warn("ignoring an unreadable file; followers that are behind this replica will copy it afresh",
				"file", l.folder.Join(removalsName), "reason", err)
			state.removedBelow = l.HighWatermark()
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if cleanedEnd > state.cleanedBelow {
		state.removedBelow = max(state.removedBelow, min(cleanedEnd, l.LogEndOffset()))
	}
	l.removals.state = state
	return nil
}

func (r *removals) current() removalState {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.state.copyID == NoCopyID {
		r.state.copyID = newCopyID()
	}
	return r.state
}

// changeRemovals makes a change durable before it takes effect. The caller holds one of the log's locks, so that the folder stays put.
func (l *Log) changeRemovals(change func(*removalState)) error {
	r := &l.removals
	r.fileMutex.Lock()
	defer r.fileMutex.Unlock()
	before := r.current()
	after := before
	if change(&after); after == before {
		return nil
	}
	if err := after.storeIn(l.folder); err != nil {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.state = after
	return nil
}

func (s removalState) storeIn(folder *filecache.Folder) error {
	return vfs.ReplaceFile(folder.FS, folder.Join(removalsName), s.encode())
}

// changeRemovalsAsWriter is changeRemovals for a caller that holds no lock.
func (l *Log) changeRemovalsAsWriter(change func(*removalState)) error {
	return l.changing(func() error {
		if err := l.changeRemovals(change); err != nil {
			return l.writeFailed(err)
		}
		return nil
	})
}

// capRemovals precedes leading. What the log writes from its end on has no gaps, and
// an offset left beyond it would have followers that are in sync start again. The caller is the writer.
func (l *Log) capRemovals() error {
	end := l.LogEndOffset()
	if l.removals.current().removedBelow <= end {
		return nil
	}
	if err := l.changeRemovals(func(s *removalState) { s.removedBelow = min(s.removedBelow, end) }); err != nil {
		return l.writeFailed(err)
	}
	return nil
}

// CopyID is what a follower names in a fetch, so that its leader knows a log that it has filled from empty.
// It is NoCopyID once that no longer matters.
func (l *Log) CopyID() CopyID {
	if state, end := l.removals.current(), l.LogEndOffset(); end == l.LogStartOffset() || end < state.removedBelow {
		return state.copyID
	}
	return NoCopyID
}

// InheritRemovals must precede AppendAsFollower of the same data: what the leader has removed, this log never gets.
// If the leader does not say, leaderRemovedBelow is NoOffset, and any gap among committed offsets may have been a tombstone.
func (l *Log) InheritRemovals(data []byte, leaderRemovedBelow, leaderHighWatermark meta.Offset) error {
	end, before := l.LogEndOffset(), l.removals.current().removedBelow
	// Beyond its end the log will lack only what this leader does, whatever an earlier one said.
	after := min(before, end)
	switch {
	case leaderRemovedBelow > end:
		after = leaderRemovedBelow
		// The leader takes a log that starts where it ends for empty, so no transaction may be open in it.
		if end == l.LogStartOffset() && (l.SizeBytes() > 0 || l.unstable.any.Load()) {
			if err := l.ResetTo(end); err != nil {
				return err
			}
		}
	case leaderRemovedBelow == meta.NoOffset && leaderHighWatermark > end:
		if after = min(before, leaderHighWatermark); endOfLastGap(data, end) > after {
			after = leaderHighWatermark
		}
	}
	if after == before {
		return nil
	}
	return l.changeRemovalsAsWriter(func(s *removalState) {
		s.removedBelow = max(after, min(s.removedBelow, end)) // The cleaner may have raised it meanwhile.
	})
}

// endOfLastGap follows the last offset, from the given one on, for which the batches may have no record. It is 0 if there is none.
func endOfLastGap(data []byte, from meta.Offset) (end meta.Offset) {
	for {
		batch, rest, err := record.Next(data)
		if err != nil { // The data is used up, or else AppendAsFollower will say what is wrong with it.
			return end
		}
		switch next := batch.LastOffset() + 1; {
		case meta.Offset(batch.Count()) < next-batch.BaseOffset():
			end = next
		case batch.BaseOffset() > from:
			end = batch.BaseOffset()
		}
		data, from = rest, batch.LastOffset()+1
	}
}

// StartAfresh empties a follower's log whose leader cannot send it all the tombstones and markers that it needs.
func (l *Log) StartAfresh() error {
	defer l.store.lockName(l.id)()
	// A future has the same records, and would pass for a part of the new copy.
	if f := l.future.Load(); f != nil {
		if err := f.ResetTo(0); err != nil {
			return err
		}
	}
	if err := l.ResetTo(0); err != nil {
		return err
	}
	return l.changeRemovalsAsWriter(func(s *removalState) { *s = removalState{copyID: newCopyID()} })
}
