package storage

import (
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// Appended says where a leader's batch is.
type Appended struct {
	BaseOffset, EndOffset meta.Offset
	AppendTime            meta.Timestamp // NoTimestamp unless the topic uses LogAppendTime
	Duplicate             bool           // the batch is a retry, and the offsets are the original's
}

// AppendAsLeader stamps a batch that passed record.Admit with its offset and epoch, in place, and writes it.
// It checks the producer's epoch and sequence; a retry of one of its last five batches is not written again.
func (l *Log) AppendAsLeader(batch record.Batch, epoch meta.LeaderEpoch) (Appended, error) {
	settings := l.settings()
	var appended Appended
	err := l.changing(func() (err error) {
		appended, err = l.appendAsLeader(batch, epoch, settings)
		return err
	})
	if err == nil {
		err = l.flushIfRequired(settings)
	}
	return appended, err
}

func (l *Log) appendAsLeader(batch record.Batch, epoch meta.LeaderEpoch, settings *config.Topic) (Appended, error) {
	if int64(len(batch)) > settings.SegmentBytes {
		return Appended{}, meta.Refuse(kerr.RecordListTooLarge,
			"A batch of %d bytes exceeds segment.bytes (%d) of %s; send smaller batches or raise it.", len(batch), settings.SegmentBytes, l.id.Topic)
	}
	original, err := l.producers.Check(batch)
	if err != nil {
		return Appended{}, err
	}
	appended := Appended{AppendTime: batch.MaxTimestamp()}
	if original != nil {
		appended = Appended{
			BaseOffset: original.LastOffset - meta.Offset(original.OffsetDelta), EndOffset: original.LastOffset + 1,
			AppendTime: original.Timestamp, Duplicate: true,
		}
	} else {
		if err := l.takeRoom(batch); err != nil {
			return Appended{}, err
		}
		batch.SetBaseOffset(l.LogEndOffset())
		batch.SetLeaderEpoch(epoch)
		if err := l.write(batch, settings); err != nil {
			return Appended{}, l.writeFailed(err)
		}
		appended.BaseOffset, appended.EndOffset = batch.BaseOffset(), batch.LastOffset()+1
	}
	if !batch.LogAppendTime() {
		appended.AppendTime = meta.NoTimestamp
	}
	return appended, nil
}

// AppendAsFollower stores a leader's batches unchanged. It ignores a partial last batch, and stops at
// one of an epoch above leaderEpoch. If a checksum fails or the offsets go back, nothing is stored.
func (l *Log) AppendAsFollower(data []byte, leaderEpoch meta.LeaderEpoch) error {
	data, err := l.acceptable(data, leaderEpoch)
	if err != nil || len(data) == 0 {
		return err
	}
	// The leader's log can start inside a batch. A follower that starts there too takes the whole of it.
	first, end := record.Batch(data), l.LogEndOffset()
	if first.BaseOffset() < end && end <= first.LastOffset() && end == l.LogStartOffset() {
		if err := l.ResetTo(first.BaseOffset()); err != nil {
			return err
		}
	}
	settings := l.settings()
	if err := l.changing(func() error { return l.appendAsFollower(data, settings) }); err != nil {
		return err
	}
	return l.flushIfRequired(settings)
}

func (l *Log) appendAsFollower(data []byte, settings *config.Topic) error {
	if first := record.Batch(data); first.BaseOffset() < l.LogEndOffset() {
		return l.offsetsGoBack(first, l.LogEndOffset())
	}
	if err := l.takeRoom(data); err != nil {
		return err
	}
	if err := l.write(data, settings); err != nil {
		return l.writeFailed(err)
	}
	return nil
}

// takeRoom lets the coordinators' records and transaction markers into a full directory.
// Without those no group could join to read from it, and an open transaction would hold readers up.
func (l *Log) takeRoom(batches []byte) error {
	first := record.Batch(batches)
	essential := meta.IsInternalTopic(l.id.Topic) || first.Control() && first.Size() == len(batches)
	return l.dir.takeRoom(len(batches), essential && !l.isFuture)
}

// acceptable returns the leading part of data that a follower stores.
func (l *Log) acceptable(data []byte, leaderEpoch meta.LeaderEpoch) ([]byte, error) {
	rest, end := data, meta.Offset(0)
	for len(rest) > 0 {
		batch, after, err := record.Next(rest)
		if errors.Is(err, record.ErrTruncated) || err == nil && batch.LeaderEpoch() > leaderEpoch {
			break
		}
		if err == nil {
			err = batch.VerifyChecksum()
		}
		switch {
		case err != nil:
			return nil, meta.Refuse(kerr.CorruptMessage, "The leader of %s sent a damaged batch: %v", l.id, err)
		case batch.BaseOffset() < end || batch.LastOffset() < batch.BaseOffset():
			return nil, l.offsetsGoBack(batch, end)
		}
		rest, end = after, batch.LastOffset()+1
	}
	return data[:len(data)-len(rest)], nil
}

func (l *Log) offsetsGoBack(batch record.Batch, end meta.Offset) error {
	return meta.Refuse(kerr.InvalidRecord, "The leader of %s sent offsets %d to %d where %d or later comes next.",
		l.id, batch.BaseOffset(), batch.LastOffset(), end)
}

// write appends whole, valid batches, with one write for each segment that they go into.
// If it fails, the log ends after the last write that succeeded.
func (l *Log) write(data []byte, settings *config.Topic) error {
	for len(data) > 0 {
		if first := record.Batch(data); l.active().mustRoll(first, settings) {
			if err := l.roll(first); err != nil {
				return err
			}
		}
		active := l.active()
		position, length := active.sizeBytes.Load(), record.Batch(data).Size()
		for length < len(data) && active.fits(data[length:], position+int64(length), settings) {
			length += record.Batch(data[length:]).Size()
		}
		if err := active.spillIndexes(); err != nil {
			return err
		}
		if err := active.data.WriteAt(data[:length], position); err != nil {
			if outOfRoom(err) {
				if undoErr := active.data.UndoWrite(position); undoErr != nil {
					return l.fail(errors.Join(err, undoErr))
				}
			}
			return err
		}
		l.publish(data[:length], settings)
		l.scheduleFlush(settings, active.Base == 0 && position == 0)
		data = data[length:]
	}
	return nil
}

// scheduleFlush follows every append.
func (l *Log) scheduleFlush(settings *config.Topic, firstWrite bool) {
	l.appended = true
	if firstWrite {
		l.store.flushWhenQuiet(l)
	} else if l.epochs.Changed {
		l.store.flushSoon(l)
	}
	if l.flushTimer == nil && settings.FlushInterval != config.Forever {
		l.flushTimer = time.AfterFunc(settings.FlushInterval, l.flushIntervalPassed)
	}
}

// publish shows readers the batches that were just written to the active segment.
func (l *Log) publish(data []byte, settings *config.Topic) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	active := l.active()
	next := boundary{l.LogEndOffset(), active.sizeBytes.Load()}
	if l.tail == nil {
		l.tail = &tail{}
		l.tail.add(next)
	}
	l.sizeBytes.Add(int64(len(data)))
	active.sizeBytes.Add(int64(len(data)))
	for len(data) > 0 {
		batch := record.Batch(data[:record.Batch(data).Size()])
		active.note(batch, next.position, settings)
		l.epochs.Note(batch.LeaderEpoch(), batch.BaseOffset())
		l.unstable.note(batch, l.HighWatermark())
		if entry := l.producers.Apply(batch); entry != nil {
			active.aborted.add(entry)
		}
		next = boundary{batch.LastOffset() + 1, next.position + int64(len(batch))}
		l.tail.add(next)
		data = data[len(batch):]
	}
	l.end.store(next.offset)
}

// roll starts a new segment for the batch.
func (l *Log) roll(batch record.Batch) error {
	if end := l.LogEndOffset(); batch.LastOffset()-end <= math.MaxInt32 {
		return l.rollAt(end)
	}
	return l.rollAt(batch.BaseOffset())
}

// rollAt leaves the old segment to be synced in the background.
func (l *Log) rollAt(base meta.Offset) error {
	next := newSegment(l.folder, base)
	if err := next.data.Create(); err != nil {
		return err
	}
	l.active().indexMaxTimestamp()
	l.rolledSnapshot = &snapshot{offset: next.Base, data: l.producers.Encode()}
	l.setSegments(append(l.segments, next), next.Base)
	l.store.flushSoon(l)
	return nil
}
