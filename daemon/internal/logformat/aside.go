package logformat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// AsideCause says why records were set aside.
type AsideCause string

// The causes.
const (
	AsideDisplaced  AsideCause = "displaced"  // a whole, sound log whose name was needed; it may return
	AsideDamaged    AsideCause = "damaged"    // a log that had failed
	AsideTruncated  AsideCause = "truncated"  // the batches that a truncation cut
	AsideIncomplete AsideCause = "incomplete" // the copy of a move between directories that could not go on
)

// Each folder in AsideFolderName is named TIME-CAUSE, and holds a record and one partition's folder.
// Earlier releases named it TIME and gave it only a reason. A repair's folder has neither, and is no log.
const (
	AsideRecordName = "aside.json"
	asideReasonName = "reason.txt"

	asideFormat = 1
)

// Aside is a log, or the end of one, that was set aside.
type Aside struct {
	Partition meta.PartitionID
	TopicID   meta.TopicID // zero if unknown
	Cause     AsideCause
	Reason    string
	Path      string // the folder with the segments
	SizeBytes int64
	Offsets   Checkpointed // what it takes to restore it
}

// AsideRecord keeps what the directory's checkpoints forget when a log leaves.
type AsideRecord struct {
	Version       int         `json:"version"`
	Cause         AsideCause  `json:"cause"`
	Reason        string      `json:"reason"`
	TopicID       string      `json:"topic_id"` // empty if unknown
	StartOffset   meta.Offset `json:"start_offset"`
	HighWatermark meta.Offset `json:"high_watermark"`
	RecoveryPoint meta.Offset `json:"recovery_point"`
	CleanedEnd    meta.Offset `json:"cleaned_end"`
}

// NewAsideRecord makes the record in the current format.
func NewAsideRecord(cause AsideCause, reason string, topicID meta.TopicID, offsets Checkpointed) AsideRecord {
	record := AsideRecord{
		Version: asideFormat, Cause: cause, Reason: reason,
		StartOffset: offsets.Start, HighWatermark: offsets.HighWatermark, RecoveryPoint: offsets.RecoveryPoint, CleanedEnd: offsets.CleanedEnd,
	}
	if !topicID.IsZero() {
		record.TopicID = topicID.String()
	}
	return record
}

// Describe gives the log in the folder at the path, without its size.
func (r AsideRecord) Describe(id meta.PartitionID, path string) Aside {
	topicID, _ := meta.ParseTopicID(r.TopicID) // zero if unknown
	return Aside{
		Partition: id, TopicID: topicID, Cause: r.Cause, Reason: cmp.Or(r.Reason, "no reason was recorded"), Path: path,
		Offsets: Checkpointed{RecoveryPoint: r.RecoveryPoint, HighWatermark: r.HighWatermark, Start: r.StartOffset, CleanedEnd: r.CleanedEnd},
	}
}

// Compare orders by partition, and then by age.
func (a Aside) Compare(b Aside) int {
	return cmp.Or(a.Partition.Compare(b.Partition), cmp.Compare(a.Path, b.Path))
}

// ReadAsides lists what is set aside in a log directory, and the folders that a crash left half made or half deleted.
// It lists what it can read, even with an error.
func ReadAsides(fsys vfs.FS, dir string) (asides []Aside, leftovers []string, err error) {
	top := filepath.Join(dir, AsideFolderName)
	entries, err := fsys.ReadDir(top)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	for _, entry := range entries {
		parent := filepath.Join(top, entry.Name())
		if !entry.IsDir() { // Kafka keeps an empty log here.
			continue
		}
		if strings.HasSuffix(parent, UnfinishedSuffix) {
			leftovers = append(leftovers, parent)
			continue
		}
		found, leftover, readErr := readAside(fsys, parent)
		if asides, err = append(asides, found...), errors.Join(err, readErr); leftover {
			leftovers = append(leftovers, parent)
		}
	}
	slices.SortFunc(asides, Aside.Compare)
	return asides, leftovers, err
}

// readAside returns the log in a folder, if it has one. A leftover is a folder with nothing but a record.
func readAside(fsys vfs.FS, parent string) (found []Aside, leftover bool, err error) {
	entries, err := fsys.ReadDir(parent)
	if err != nil {
		return nil, false, err
	}
	_, cause, _ := strings.Cut(filepath.Base(parent), "-")
	earlier := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == asideReasonName })
	if !earlier && !slices.Contains([]AsideCause{AsideDisplaced, AsideDamaged, AsideTruncated, AsideIncomplete}, AsideCause(cause)) {
		return nil, false, nil
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return slices.Contains([]string{AsideRecordName, AsideRecordName + UnfinishedSuffix, asideReasonName}, e.Name())
	})
	var id meta.PartitionID
	at := slices.IndexFunc(entries, func(e fs.DirEntry) (ok bool) {
		name := e.Name()
		if IsMarked(name, FutureSuffix) {
			name = name[:strings.LastIndexByte(name, '.')]
		}
		id, ok = meta.ParsePartitionID(name)
		return ok && e.IsDir() && name != AsideFolderName // A repair of this log has put its originals there.
	})
	if at < 0 {
		return nil, len(entries) == 0, nil
	}
	path := filepath.Join(parent, entries[at].Name())
	var record AsideRecord
	if earlier {
		record, err = readEarlierAside(fsys, path)
	} else {
		record, err = readAsideRecord(fsys, path, AsideCause(cause))
	}
	if err != nil {
		return nil, false, err
	}
	aside := record.Describe(id, path)
	aside.SizeBytes = SizeOfFiles(fsys, path)
	return []Aside{aside}, false, nil
}

// readAsideRecord does without a record that a full disk had no room for, or that is damaged.
func readAsideRecord(fsys vfs.FS, path string, cause AsideCause) (AsideRecord, error) {
	recordPath := filepath.Join(filepath.Dir(path), AsideRecordName)
	data, err := vfs.ReadFile(fsys, recordPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return AsideRecord{}, err
	}
	var record AsideRecord
	if json.Unmarshal(data, &record) != nil || record.Version < asideFormat {
		record = NewAsideRecord(cause, "", TopicIDIn(fsys, path), Checkpointed{})
	}
	if record.Version > asideFormat {
		return AsideRecord{}, fmt.Errorf("%s has version %d, which only a later release of Klamm reads", recordPath, record.Version)
	}
	return record, nil
}

// readEarlierAside reads the form that has only a reason. Such a log was flushed before it was moved.
func readEarlierAside(fsys vfs.FS, path string) (AsideRecord, error) {
	reason, err := vfs.ReadFile(fsys, filepath.Join(filepath.Dir(path), asideReasonName))
	if err != nil {
		return AsideRecord{}, err
	}
	entries, err := fsys.ReadDir(path)
	cause, offsets := AsideDisplaced, Checkpointed{}
	for _, entry := range entries {
		if base, suffix, ok := ParseFileName(entry.Name()); ok && suffix == LogSuffix {
			offsets.RecoveryPoint = base
		} else if entry.Name() == ArrivingName {
			cause = AsideIncomplete
		}
	}
	if IsMarked(filepath.Base(path), FutureSuffix) {
		cause = AsideIncomplete
	}
	return NewAsideRecord(cause, strings.TrimSpace(string(reason)), TopicIDIn(fsys, path), offsets), err
}

// SizeOfFiles counts what can be read. A log may be set aside for the very reason that its folder cannot.
func SizeOfFiles(fsys vfs.FS, path string) (sizeBytes int64) {
	entries, err := fsys.ReadDir(path)
	if err != nil {
		return 0
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			sizeBytes += info.Size()
		}
	}
	return sizeBytes
}
