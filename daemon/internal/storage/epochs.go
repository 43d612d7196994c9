package storage

import (
	"fmt"
	"sort"
	"strconv"

	"klamm/daemon/internal/meta"
)

type epochStart struct {
	epoch meta.LeaderEpoch
	start meta.Offset
}

// epochs says where each leader's records begin. Both fields of its entries rise.
//
// The file is trusted only below the recovery point; above it the batches themselves are read.
// So beginning an epoch needs no I/O, and the file is written before the recovery point moves.
type epochs struct {
	entries []epochStart
	changed bool // the file differs
}

func (e *epochs) latest() epochStart {
	if len(e.entries) == 0 {
		return epochStart{meta.NoLeaderEpoch, meta.NoOffset}
	}
	return e.entries[len(e.entries)-1]
}

// note records that the epoch is in force at the offset. An epoch that wrote nothing is forgotten.
func (e *epochs) note(epoch meta.LeaderEpoch, offset meta.Offset) {
	if epoch < 0 || epoch == e.latest().epoch {
		return
	}
	for len(e.entries) > 0 && (e.latest().start >= offset || e.latest().epoch > epoch) {
		e.entries = e.entries[:len(e.entries)-1]
	}
	if epoch != e.latest().epoch {
		e.entries = append(e.entries, epochStart{epoch, offset})
	}
	e.changed = true
}

// countBelow counts the epochs that start before the offset.
func (e *epochs) countBelow(offset meta.Offset) int {
	return sort.Search(len(e.entries), func(i int) bool { return e.entries[i].start >= offset })
}

// dropFrom forgets the epochs that start at the offset or later.
func (e *epochs) dropFrom(offset meta.Offset) {
	if count := e.countBelow(offset); count < len(e.entries) {
		e.entries, e.changed = e.entries[:count], true
	}
}

// dropBefore makes the history begin no earlier than the offset.
func (e *epochs) dropBefore(offset meta.Offset) {
	if e.countBelow(offset) > 0 {
		e.entries, e.changed = e.entries[e.countBelow(offset+1)-1:], true
		e.entries[0].start = offset
	}
}

func (e *epochs) encode() []byte {
	data := tableHeader(len(e.entries))
	for _, entry := range e.entries {
		data = fmt.Appendf(data, "%d %d\n", entry.epoch, entry.start)
	}
	return data
}

func decodeEpochs(data []byte) (epochs, error) {
	rows, err := decodeTable(data, 2)
	if err != nil {
		return epochs{}, err
	}
	var decoded epochs
	for _, row := range rows {
		epoch, epochErr := strconv.ParseUint(row[0], 10, 31)
		start, startErr := strconv.ParseUint(row[1], 10, 63)
		entry, latest := epochStart{meta.LeaderEpoch(epoch), meta.Offset(start)}, decoded.latest()
		if epochErr != nil || startErr != nil || entry.epoch <= latest.epoch || entry.start < latest.start {
			return epochs{}, fmt.Errorf("%q is not a later epoch and its first offset", row)
		}
		decoded.entries = append(decoded.entries, entry)
	}
	return decoded, nil
}

// BeginEpoch records that this broker leads from the end of the log, and returns where the epoch starts.
func (l *Log) BeginEpoch(epoch meta.LeaderEpoch) (meta.Offset, error) {
	start := meta.NoOffset
	err := l.changing(func() error {
		if err := l.capRemovals(); err != nil {
			return err
		}
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.epochs.note(epoch, l.EndOffset())
		start = l.epochs.latest().start
		return nil
	})
	return start, err
}

// LatestEpoch is the last epoch begun or appended, or NoLeaderEpoch.
func (l *Log) LatestEpoch() meta.LeaderEpoch {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.epochs.latest().epoch
}

// EpochAt is the epoch in force at the offset, or NoLeaderEpoch.
func (l *Log) EpochAt(offset meta.Offset) meta.LeaderEpoch {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if count := l.epochs.countBelow(min(offset, l.EndOffset()) + 1); count > 0 {
		return l.epochs.entries[count-1].epoch
	}
	return meta.NoLeaderEpoch
}

// EndOfEpoch answers OffsetForLeaderEpoch: the latest epoch up to the one asked for, and the offset
// that follows it. For an epoch later than any known the answer is NoLeaderEpoch and NoOffset.
func (l *Log) EndOfEpoch(epoch meta.LeaderEpoch) (meta.LeaderEpoch, meta.Offset) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	entries, latest := l.epochs.entries, l.epochs.latest().epoch
	if epoch < 0 || epoch > latest {
		return meta.NoLeaderEpoch, meta.NoOffset
	}
	if epoch == latest {
		return epoch, l.EndOffset()
	}
	next := sort.Search(len(entries), func(i int) bool { return entries[i].epoch > epoch })
	if next > 0 {
		epoch = entries[next-1].epoch
	}
	return epoch, entries[next].start
}
