package storage

import (
	"sort"

	"klamm/daemon/internal/meta"
)

// BeginEpoch records that this broker leads from the end of the log, and returns where the epoch starts.
func (l *Log) BeginEpoch(epoch meta.LeaderEpoch) (meta.Offset, error) {
	start := meta.NoOffset
	err := l.changing(func() error {
		if err := l.capRemovals(); err != nil {
			return err
		}
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.epochs.Note(epoch, l.LogEndOffset())
		start = l.epochs.Latest().Start
		return nil
	})
	return start, err
}

// LatestEpoch is the last epoch begun or appended, or NoLeaderEpoch.
func (l *Log) LatestEpoch() meta.LeaderEpoch {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.epochs.Latest().Epoch
}

// EpochAt is the epoch in force at the offset, or NoLeaderEpoch.
func (l *Log) EpochAt(offset meta.Offset) meta.LeaderEpoch {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if count := l.epochs.CountBelow(min(offset, l.LogEndOffset()) + 1); count > 0 {
		return l.epochs.Entries[count-1].Epoch
	}
	return meta.NoLeaderEpoch
}

// EndOfEpoch answers OffsetForLeaderEpoch: the latest epoch up to the one asked for, and the offset
// that follows it. For an epoch later than any known the answer is NoLeaderEpoch and NoOffset.
func (l *Log) EndOfEpoch(epoch meta.LeaderEpoch) (meta.LeaderEpoch, meta.Offset) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	entries, latest := l.epochs.Entries, l.epochs.Latest().Epoch
	if epoch < 0 || epoch > latest {
		return meta.NoLeaderEpoch, meta.NoOffset
	}
	if epoch == latest {
		return epoch, l.LogEndOffset()
	}
	next := sort.Search(len(entries), func(i int) bool { return entries[i].Epoch > epoch })
	if next > 0 {
		epoch = entries[next-1].Epoch
	}
	return epoch, entries[next].Start
}
