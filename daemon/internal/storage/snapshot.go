package storage

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
)

// The producers' state at any offset is the newest snapshot up to there, and a replay of the batches after it.
// So the oldest snapshot must lie where the log is still whole. The others only shorten the replay.

// snapshot is the producers' state after every batch below offset, encoded.
type snapshot struct {
	offset meta.Offset
	data   []byte
}

// logBytesPerSnapshotByte keeps snapshots in proportion. Each lists every producer, so with many
// producers and small segments, one for each segment would be several times the size of the log.
const logBytesPerSnapshotByte = 10

// storeSnapshot writes a snapshot whose batches are durable, unless one is too close before it. The one before
// goes if it is not at the start of a segment, where a truncation may want it. The caller holds flushMutex.
func (l *Log) storeSnapshot(taken *snapshot) error {
	at, stored := slices.BinarySearch(l.snapshots, taken.offset)
	if stored {
		return nil
	}
	replaces := at > 0 && l.segmentsFrom(l.snapshots[at-1])[0].Base != l.snapshots[at-1]
	// A clean start should replay nothing, and the last snapshot of a move knows more than the future's batches do.
	required := at == 0 || l.closed.Load() || l.isFuture
	if !required && !replaces && !l.worthSnapshot(l.snapshots[at-1], taken.offset, int64(len(taken.data))) {
		return nil
	}
	if err := l.insertSnapshot(taken); err != nil || !replaces {
		return err
	}
	return l.removeSnapshot(at - 1)
}

// worthSnapshot reports whether enough of the log lies between a snapshot and the one before it.
func (l *Log) worthSnapshot(previous, offset meta.Offset, sizeBytes int64) bool {
	var logBytes int64
	for _, s := range l.segmentsFrom(previous) {
		if s.Base >= offset {
			break
		}
		logBytes += s.sizeBytes.Load()
	}
	return logBytes >= sizeBytes*logBytesPerSnapshotByte
}

func (l *Log) insertSnapshot(taken *snapshot) error {
	if err := l.folder.Replace(logformat.FileName(taken.offset, logformat.SnapshotSuffix), taken.data); err != nil {
		return err
	}
	at, _ := slices.BinarySearch(l.snapshots, taken.offset)
	l.snapshots = slices.Insert(l.snapshots, at, taken.offset)
	return nil
}

func (l *Log) removeSnapshot(at int) error {
	if err := l.folder.Remove(logformat.FileName(l.snapshots[at], logformat.SnapshotSuffix)); err != nil {
		return err
	}
	l.snapshots = slices.Delete(l.snapshots, at, at+1)
	return nil
}

// thinSnapshots deletes those that are out of proportion, as Kafka's may be. The newest stays,
// and so does the first from which retention and compaction have left the log whole.
func (l *Log) thinSnapshots() error {
	firstWhole, _ := slices.BinarySearch(l.snapshots, max(l.firstBase.load(), l.cleaning.end.load()))
	for at := firstWhole + 1; at < len(l.snapshots)-1; {
		info, err := l.folder.FS.Stat(l.folder.Join(logformat.FileName(l.snapshots[at], logformat.SnapshotSuffix)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err == nil && l.worthSnapshot(l.snapshots[at-1], l.snapshots[at], info.Size()) {
			at++
		} else if err := l.removeSnapshot(at); err != nil {
			return err
		}
	}
	return nil
}

// ensureSnapshotAt precedes the loss of batches below the base of a segment. With no snapshot there, a truncation or a crash
// could forget the producers that wrote only those. The caller holds flushMutex and the right to cleanup.
func (l *Log) ensureSnapshotAt(base meta.Offset) error {
	if slices.Contains(l.snapshots, base) {
		return nil
	}
	state, err := l.producersAt(base)
	if errors.Is(err, logformat.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		return nil // No snapshot is better than one that has missed a marker, and retention is how such a segment goes.
	}
	if err != nil {
		return err
	}
	l.writeMutex.Lock()
	maps.DeleteFunc(state, func(id meta.ProducerID, p *producerstate.Producer) bool { // Those that have expired since.
		return l.producers[id] == nil && p.TransactionStart == meta.NoOffset
	})
	l.writeMutex.Unlock()
	// On a full disk the deletion goes ahead without it, since nothing else will make room.
	if err := l.dir.unlessOutOfRoom(l.insertSnapshot(&snapshot{offset: base, data: state.Encode()})); err != nil {
		return err
	}
	return l.folder.Sync()
}

// producersAt is the state at the base of a segment. Unlike replay it passes over no damage, and appends may go on.
func (l *Log) producersAt(base meta.Offset) (producerstate.Producers, error) {
	state, from, err := l.readSnapshot(base)
	if err != nil {
		return nil, err
	}
	for _, s := range l.segmentsFrom(from) {
		if s.Base >= base {
			break
		}
		_, err := logformat.Scan(s.data, 0, s.sizeBytes.Load(), logformat.Headers, func(batch record.Batch, _ int64) bool {
			if batch.LastOffset() >= from {
				state.Apply(batch)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return state, nil
}

// dropSnapshotsAbove deletes the snapshots that include batches from the offset on.
func (l *Log) dropSnapshotsAbove(offset meta.Offset) error {
	if l.rolledSnapshot != nil && l.rolledSnapshot.offset > offset {
		l.rolledSnapshot = nil
	}
	for last := len(l.snapshots) - 1; last >= 0 && l.snapshots[last] > offset; last-- {
		if err := l.removeSnapshot(last); err != nil {
			return err
		}
	}
	return nil
}

// readSnapshot returns the newest sound snapshot up to the offset, or else the state of an empty log.
func (l *Log) readSnapshot(offsetMax meta.Offset) (producerstate.Producers, meta.Offset, error) {
	for i := len(l.snapshots) - 1; i >= 0; i-- {
		offset := l.snapshots[i]
		if offset > offsetMax {
			continue
		}
		name := logformat.FileName(offset, logformat.SnapshotSuffix)
		data, err := l.folder.Read(name)
		if errors.Is(err, fs.ErrNotExist) { // Something else has removed it, and an earlier one will do.
			l.snapshots = slices.Delete(l.snapshots, i, i+1)
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		state, damage := producerstate.Decode(data)
		if damage == nil {
			return state, offset, nil
		}
		if err := l.dir.setAsideGarbage(l.folder, name, damage); err != nil {
			return nil, 0, err
		}
		l.snapshots = slices.Delete(l.snapshots, i, i+1)
	}
	return producerstate.Producers{}, 0, nil
}

// restoreProducers rebuilds the producers' state from a snapshot no later than trusted and the batches
// after it. Transactions aborted from trusted on are added to the .txnindex if it lacks them.
func (l *Log) restoreProducers(trusted meta.Offset) error {
	state, from, err := l.readSnapshot(trusted)
	if err != nil {
		return err
	}
	err = l.replay(from, func(s *segment, batch record.Batch) error {
		entry := state.Apply(batch)
		if entry == nil || batch.BaseOffset() < trusted {
			return nil
		}
		last, err := s.aborted.last()
		if err == nil && (last == nil || abortedAt(last) < batch.BaseOffset()) {
			s.aborted.add(entry)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := l.restoreLastSeen(state); err != nil {
		return err
	}
	l.producers = state
	if err := l.restoreUnstable(trusted); err != nil {
		return err
	}
	state.Expire(l.dir.store.settings.Broker().ProducerIDExpiration)
	return l.thinSnapshots()
}

// restoreLastSeen says of restored producers when this broker last saw them. Kafka's snapshot has no place for that. Unless it is
// still in memory, the time at which the segment with a producer's last batch was last written stands in, and errs on the late side.
func (l *Log) restoreLastSeen(restored producerstate.Producers) error {
	now, written := meta.Timestamp(time.Now().UnixMilli()), map[*segment]meta.Timestamp{}
	for id, p := range restored {
		if known := l.producers[id]; known != nil {
			p.LastSeen = known.LastSeen
			continue
		}
		s := l.segmentsFrom(max(p.Newest().LastOffset, p.LastMarker))[0]
		if _, asked := written[s]; !asked {
			info, err := s.data.Stat()
			if err != nil {
				return err
			}
			written[s] = meta.Timestamp(info.ModTime().UnixMilli())
		}
		p.LastSeen = written[s]
		if p.CoordinatorEpoch >= 0 { // A snapshot does not say where a marker is, but it was a broker that stamped it.
			p.LastSeen = max(p.LastSeen, p.LastTimestamp)
		}
		p.LastSeen = min(p.LastSeen, now)
	}
	return nil
}
