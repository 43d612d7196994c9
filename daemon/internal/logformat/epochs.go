package logformat

import (
	"fmt"
	"sort"
	"strconv"

	"klamm/daemon/internal/meta"
)

// EpochStart is the first offset that a leader wrote.
type EpochStart struct {
	Epoch meta.LeaderEpoch
	Start meta.Offset
}

// LeaderEpochCache says where each leader's records begin (KIP-101). Both fields of its entries rise.
//
// The file is trusted only below the recovery point; above it the batches themselves are read.
// So beginning an epoch needs no I/O, and the file is written before the recovery point moves.
type LeaderEpochCache struct {
	Entries []EpochStart
	Changed bool // the file differs
}

// Latest is the last entry, or NoLeaderEpoch and NoOffset.
func (e *LeaderEpochCache) Latest() EpochStart {
	if len(e.Entries) == 0 {
		return EpochStart{meta.NoLeaderEpoch, meta.NoOffset}
	}
	return e.Entries[len(e.Entries)-1]
}

// Note records that the epoch is in force at the offset. An epoch that wrote nothing is forgotten.
func (e *LeaderEpochCache) Note(epoch meta.LeaderEpoch, offset meta.Offset) {
	if epoch < 0 || epoch == e.Latest().Epoch {
		return
	}
	for len(e.Entries) > 0 && (e.Latest().Start >= offset || e.Latest().Epoch > epoch) {
		e.Entries = e.Entries[:len(e.Entries)-1]
	}
	if epoch != e.Latest().Epoch {
		e.Entries = append(e.Entries, EpochStart{epoch, offset})
	}
	e.Changed = true
}

// CountBelow counts the epochs that start before the offset.
func (e *LeaderEpochCache) CountBelow(offset meta.Offset) int {
	return sort.Search(len(e.Entries), func(i int) bool { return e.Entries[i].Start >= offset })
}

// DropFrom forgets the epochs that start at the offset or later.
func (e *LeaderEpochCache) DropFrom(offset meta.Offset) {
	if count := e.CountBelow(offset); count < len(e.Entries) {
		e.Entries, e.Changed = e.Entries[:count], true
	}
}

// DropBefore makes the history begin no earlier than the offset.
func (e *LeaderEpochCache) DropBefore(offset meta.Offset) {
	if e.CountBelow(offset) > 0 {
		e.Entries, e.Changed = e.Entries[e.CountBelow(offset+1)-1:], true
		e.Entries[0].Start = offset
	}
}

// Encode makes leader-epoch-checkpoint.
func (e *LeaderEpochCache) Encode() []byte {
	data := TableHeader(len(e.Entries))
	for _, entry := range e.Entries {
		data = fmt.Appendf(data, "%d %d\n", entry.Epoch, entry.Start)
	}
	return data
}

// DecodeEpochs reads leader-epoch-checkpoint.
func DecodeEpochs(data []byte) (LeaderEpochCache, error) {
	rows, err := decodeTable(data, 2)
	if err != nil {
		return LeaderEpochCache{}, err
	}
	var decoded LeaderEpochCache
	for _, row := range rows {
		epoch, epochErr := strconv.ParseUint(row[0], 10, 31)
		start, startErr := strconv.ParseUint(row[1], 10, 63)
		entry, latest := EpochStart{meta.LeaderEpoch(epoch), meta.Offset(start)}, decoded.Latest()
		if epochErr != nil || startErr != nil || entry.Epoch <= latest.Epoch || entry.Start < latest.Start {
			return LeaderEpochCache{}, fmt.Errorf("%q is not a later epoch and its first offset", row)
		}
		decoded.Entries = append(decoded.Entries, entry)
	}
	return decoded, nil
}
