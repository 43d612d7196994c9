package storage

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// This file, walk.go and derive.go lend the formats to the tools that work with no broker running.

// The names in a log directory and in a partition's folder.
const (
	LogSuffix          = logSuffix
	OffsetIndexSuffix  = offsetIndexSuffix
	TimeIndexSuffix    = timeIndexSuffix
	AbortedIndexSuffix = abortedIndexSuffix
	SnapshotSuffix     = snapshotSuffix
	SwapSuffix         = swapSuffix
	EpochsName         = epochsName
	TopicIDName        = topicIDName
	IdentityName       = identityName
	LockName           = lockName
	CleanStopName      = cleanStopName

	RecoveryPointsName = "recovery-point-offset-checkpoint"
	HighWatermarksName = "replication-offset-checkpoint"
	StartsName         = "log-start-offset-checkpoint"
	CleanedUpToName    = "cleaner-offset-checkpoint"
)

// FileName is the name of a segment, index or snapshot.
func FileName(offset meta.Offset, suffix string) string { return fileName(offset, suffix) }

// ParseFileName reads the form that FileName writes.
func ParseFileName(name string) (offset meta.Offset, suffix string, ok bool) {
	return parseFileName(name)
}

// NewAsidePath names a folder in the log directory that neither Klamm nor Kafka would load or delete.
func NewAsidePath(dir string) string { return filepath.Join(dir, asideFolderName, stamp()) }

// KindOf says what a file or folder is that holds no live log: awaiting-deletion, future, stray,
// set-aside, unfinished or foreign. It is "" for what every log directory may have.
func KindOf(name string) string {
	_, suffix, numbered := parseFileName(name)
	switch {
	case name == historyName || name == "lost+found",
		strings.HasPrefix(name, "klamm-") && strings.HasSuffix(name, ".properties"):
		return ""
	case isMarked(name, deleteSuffix) || numbered && strings.HasSuffix(suffix, deletedSuffix):
		return "awaiting-deletion"
	case isMarked(name, futureSuffix):
		return "future"
	case isMarked(name, straySuffix):
		return "stray"
	case name == asideFolderName || strings.HasPrefix(name, "aside."):
		return "set-aside"
	case strings.HasSuffix(name, ".tmp") || entry{suffix: suffix}.leftover():
		return "unfinished"
	}
	return "foreign"
}

// ErrKRaft means that a log directory belongs to a KRaft cluster.
var ErrKRaft = errors.New("the log directory belongs to a KRaft cluster")

// ReadIdentity reads meta.properties.
func ReadIdentity(fsys vfs.FS, dir string) (Identity, error) {
	d := &logDir{root: &folder{fs: fsys, path: dir}}
	identity, err := d.readIdentity()
	if err == nil {
		return identity, nil
	}
	if properties, unreadable := d.readProperties(identityName); unreadable == nil && d.belongsToKRaft(properties) {
		err = ErrKRaft
	}
	return identity, err
}

// DecodeTopicID reads partition.metadata.
func DecodeTopicID(data []byte) (meta.TopicID, error) {
	if allZero(data) { // A crash came before its first sync.
		return meta.TopicID{}, nil
	}
	return decodeTopicID(data)
}

// DecodeCheckpoint reads a file that has an offset for each log. Kafka creates it empty.
func DecodeCheckpoint(data []byte) (map[meta.PartitionID]meta.Offset, error) {
	if len(data) == 0 {
		return map[meta.PartitionID]meta.Offset{}, nil
	}
	return decodeOffsets(data)
}

// Epoch is the first offset that a leader wrote.
type Epoch struct {
	Epoch meta.LeaderEpoch
	Start meta.Offset
}

// DecodeEpochs reads leader-epoch-checkpoint. Kafka 2.8 leaves it empty until the first epoch.
func DecodeEpochs(data []byte) (list []Epoch, err error) {
	if len(data) == 0 {
		return nil, nil
	}
	decoded, err := decodeEpochs(data)
	for _, entry := range decoded.entries {
		list = append(list, Epoch{entry.epoch, entry.start})
	}
	return list, err
}

// EncodeEpochs makes the leader-epoch-checkpoint of a log whose epoch changes at these offsets.
func EncodeEpochs(changes []Epoch) []byte {
	var history epochs
	for _, change := range changes {
		history.note(change.Epoch, change.Start)
	}
	return history.encode()
}

// SnapshotEntry is one producer in a .snapshot file.
type SnapshotEntry struct {
	Producer                                    meta.ProducerID
	Epoch                                       meta.ProducerEpoch
	CoordinatorEpoch, LastSequence, OffsetDelta int32
	LastOffset, TransactionStart                meta.Offset
	Timestamp                                   meta.Timestamp
}

// DecodeSnapshot reads a .snapshot file.
func DecodeSnapshot(data []byte) (entries []SnapshotEntry, err error) {
	state, err := decodeProducers(data)
	for _, id := range slices.Sorted(maps.Keys(state)) {
		p := state[id]
		for _, batch := range p.remembered() {
			entries = append(entries, SnapshotEntry{
				Producer: id, Epoch: p.epoch, CoordinatorEpoch: p.coordinatorEpoch, LastSequence: batch.lastSequence,
				OffsetDelta: batch.offsetDelta, LastOffset: batch.lastOffset, TransactionStart: p.transactionStart, Timestamp: p.lastTimestamp,
			})
		}
	}
	return entries, err
}

// IndexEntry is an entry of any of the three indexes.
type IndexEntry struct {
	At     int64       // where the entry is in its file
	Blank  bool        // all zeros, as in a preallocated file
	Offset meta.Offset // in a .txnindex, that of the marker

	Position int64 // .index

	Timestamp meta.Timestamp // .timeindex

	Version       int16 // .txnindex
	Producer      meta.ProducerID
	First, Stable meta.Offset
}

// ErrRagged means that an index ends inside an entry.
var ErrRagged = errors.New("the file ends inside an entry")

// IndexReader reads an index from its start.
type IndexReader struct {
	source *bufio.Reader
	base   meta.Offset
	entry  []byte
	at     int64
}

// NewIndexReader reads the kind of index that the suffix names.
func NewIndexReader(source io.Reader, base meta.Offset, suffix string) *IndexReader {
	entryBytes := abortedEntryBytes
	switch suffix {
	case offsetIndexSuffix:
		entryBytes = offsetEntryBytes
	case timeIndexSuffix:
		entryBytes = timeEntryBytes
	}
	return &IndexReader{source: bufio.NewReaderSize(source, indexBufferBytes), base: base, entry: make([]byte, entryBytes)}
}

// Next returns an entry, or else io.EOF, ErrRagged or a failure to read, with At set.
func (r *IndexReader) Next() (IndexEntry, error) {
	next, data := IndexEntry{At: r.at}, r.entry
	if _, err := io.ReadFull(r.source, data); errors.Is(err, io.ErrUnexpectedEOF) {
		return next, ErrRagged
	} else if err != nil {
		return next, err
	}
	r.at += int64(len(data))
	next.Blank = allZero(data)
	switch len(data) {
	case offsetEntryBytes:
		next.Offset, next.Position = r.base+meta.Offset(uint32At(data, 0)), uint32At(data, 4)
	case timeEntryBytes:
		next.Timestamp, next.Offset = meta.Timestamp(int64At(data, 0)), r.base+meta.Offset(uint32At(data, 8))
	default:
		next.Version, next.Producer = int16(binary.BigEndian.Uint16(data)), meta.ProducerID(int64At(data, 2))
		next.First, next.Offset, next.Stable = meta.Offset(int64At(data, 10)), abortedAt(data), meta.Offset(int64At(data, 26))
	}
	return next, nil
}

// EncodeCheckpoint writes what DecodeCheckpoint reads.
func EncodeCheckpoint(offsets map[meta.PartitionID]meta.Offset) []byte {
	data := tableHeader(len(offsets))
	for _, id := range slices.SortedFunc(maps.Keys(offsets), meta.PartitionID.Compare) {
		data = appendOffsetRow(data, id, offsets[id])
	}
	return data
}
