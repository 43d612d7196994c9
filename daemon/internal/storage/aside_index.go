package storage

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// Each folder in asideFolderName is named TIME-CAUSE, and holds a record and one partition's folder.
// Earlier releases named it TIME and gave it only a reason. A repair's folder has neither, and is no log.
const (
	asideRecordName = "aside.json"
	asideReasonName = "reason.txt"
	// unfinishedSuffix marks a folder that is being filled or deleted. The next start removes it.
	unfinishedSuffix = ".tmp"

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
}

// asideRecord keeps what the directory's checkpoints forget when a log leaves.
type asideRecord struct {
	Version       int         `json:"version"`
	Cause         AsideCause  `json:"cause"`
	Reason        string      `json:"reason"`
	TopicID       string      `json:"topic_id"` // empty if unknown
	StartOffset   meta.Offset `json:"start_offset"`
	HighWatermark meta.Offset `json:"high_watermark"`
	RecoveryPoint meta.Offset `json:"recovery_point"`
	CleanedEnd    meta.Offset `json:"cleaned_end"`
}

func newAsideRecord(cause AsideCause, reason string, topicID meta.TopicID, offsets saved) asideRecord {
	record := asideRecord{
		Version: asideFormat, Cause: cause, Reason: reason,
		StartOffset: offsets.start, HighWatermark: offsets.highWatermark, RecoveryPoint: offsets.recoveryPoint, CleanedEnd: offsets.cleanedEnd,
	}
	if !topicID.IsZero() {
		record.TopicID = topicID.String()
	}
	return record
}

func (r asideRecord) topicID() meta.TopicID {
	id, err := meta.ParseTopicID(r.TopicID)
	if err != nil {
		return meta.TopicID{}
	}
	return id
}

func (r asideRecord) saved() saved {
	return saved{recoveryPoint: r.RecoveryPoint, highWatermark: r.HighWatermark, start: r.StartOffset, cleanedEnd: r.CleanedEnd}
}

func (r asideRecord) describe(id meta.PartitionID, path string) Aside {
	return Aside{Partition: id, TopicID: r.topicID(), Cause: r.Cause, Reason: cmp.Or(r.Reason, "no reason was recorded"), Path: path}
}

// keptLog is an Aside with what it takes to restore it.
type keptLog struct {
	Aside
	dir     *logDir // nil for the offline tools
	offsets saved
}

// asideIndex lists what is set aside in the log directories.
type asideIndex struct {
	folderMutex sync.Mutex // spans the making and removing of folders that all partitions share

	mutex       sync.Mutex
	byPartition map[meta.PartitionID][]keptLog
}

func (x *asideIndex) add(kept keptLog) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if x.byPartition == nil {
		x.byPartition = map[meta.PartitionID][]keptLog{}
	}
	x.byPartition[kept.Partition] = append(x.byPartition[kept.Partition], kept)
}

func (x *asideIndex) remove(kept keptLog) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	rest := slices.DeleteFunc(x.byPartition[kept.Partition], func(k keptLog) bool { return k.Path == kept.Path })
	if len(rest) == 0 {
		delete(x.byPartition, kept.Partition)
	} else {
		x.byPartition[kept.Partition] = rest
	}
}

func (x *asideIndex) of(id meta.PartitionID) []keptLog {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return slices.Clone(x.byPartition[id])
}

func (x *asideIndex) online() (all []keptLog) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	for _, kept := range x.byPartition {
		all = append(all, kept...)
	}
	return slices.DeleteFunc(all, func(k keptLog) bool { return k.dir.err() != nil })
}

// Asides lists what is set aside in the directories that are online, in order of partition. It does no I/O.
func (s *Store) Asides() []Aside { return inOrder(s.asides.online()) }

func inOrder(kept []keptLog) (asides []Aside) {
	for _, k := range kept {
		asides = append(asides, k.Aside)
	}
	slices.SortFunc(asides, func(a, b Aside) int { return cmp.Or(a.Partition.Compare(b.Partition), cmp.Compare(a.Path, b.Path)) })
	return asides
}

// forgetRemovedAsides notices the folders that an operator has removed.
func (s *Store) forgetRemovedAsides() {
	for _, kept := range s.asides.online() {
		if kept.dir.lacks(kept.Path) {
			s.asides.remove(kept)
		}
	}
}

// ListAsides is Store.Asides for a log directory with no broker running. It lists what it can read, even with an error.
func ListAsides(fsys vfs.FS, dir string) ([]Aside, error) {
	kept, _, err := readAsides(fsys, dir)
	return inOrder(kept), err
}

// loadAsides fills the index, and clears away what a crash left half made or half deleted.
func (d *logDir) loadAsides() error {
	kept, leftovers, err := readAsides(d.root.fs, d.root.path)
	for _, k := range kept {
		k.dir = d
		d.store.asides.add(k)
	}
	for _, path := range leftovers {
		if err := d.removeAsideFolder(path); err != nil {
			d.store.logger.Warn("could not remove an unfinished folder; the next start will try again", "folder", path, "error", err)
		}
	}
	return err
}

func readAsides(fsys vfs.FS, dir string) (kept []keptLog, leftovers []string, err error) {
	top := filepath.Join(dir, asideFolderName)
	entries, err := fsys.ReadDir(top)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	for _, entry := range entries {
		parent := filepath.Join(top, entry.Name())
		if !entry.IsDir() { // Kafka keeps an empty log here.
			continue
		}
		if strings.HasSuffix(parent, unfinishedSuffix) {
			leftovers = append(leftovers, parent)
			continue
		}
		found, leftover, readErr := readAside(fsys, parent)
		if kept, err = append(kept, found...), errors.Join(err, readErr); leftover {
			leftovers = append(leftovers, parent)
		}
	}
	return kept, leftovers, err
}

// readAside returns the log in a folder, if it has one. A leftover is a folder with nothing but a record.
func readAside(fsys vfs.FS, parent string) (found []keptLog, leftover bool, err error) {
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
		return slices.Contains([]string{asideRecordName, asideRecordName + unfinishedSuffix, asideReasonName}, e.Name())
	})
	var id meta.PartitionID
	at := slices.IndexFunc(entries, func(e fs.DirEntry) (ok bool) {
		name := e.Name()
		if isMarked(name, futureSuffix) {
			name = name[:strings.LastIndexByte(name, '.')]
		}
		id, ok = meta.ParsePartitionID(name)
		return ok && e.IsDir() && name != asideFolderName // A repair of this log has put its originals there.
	})
	if at < 0 {
		return nil, len(entries) == 0, nil
	}
	path := filepath.Join(parent, entries[at].Name())
	var record asideRecord
	if earlier {
		record, err = readEarlierAside(fsys, path)
	} else {
		record, err = readAsideRecord(fsys, path, AsideCause(cause))
	}
	if err != nil {
		return nil, false, err
	}
	aside := record.describe(id, path)
	aside.SizeBytes = sizeOfFiles(fsys, path)
	return []keptLog{{Aside: aside, offsets: record.saved()}}, false, nil
}

// readAsideRecord does without a record that a full disk had no room for, or that is damaged.
func readAsideRecord(fsys vfs.FS, path string, cause AsideCause) (asideRecord, error) {
	recordPath := filepath.Join(filepath.Dir(path), asideRecordName)
	data, err := vfs.ReadFile(fsys, recordPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return asideRecord{}, err
	}
	var record asideRecord
	if json.Unmarshal(data, &record) != nil || record.Version < asideFormat {
		record = newAsideRecord(cause, "", topicIDIn(fsys, path), saved{})
	}
	if record.Version > asideFormat {
		return asideRecord{}, fmt.Errorf("%s has version %d, which only a later release of Klamm reads", recordPath, record.Version)
	}
	return record, nil
}

// readEarlierAside reads the form that has only a reason. Such a log was flushed before it was moved.
func readEarlierAside(fsys vfs.FS, path string) (asideRecord, error) {
	reason, err := vfs.ReadFile(fsys, filepath.Join(filepath.Dir(path), asideReasonName))
	if err != nil {
		return asideRecord{}, err
	}
	entries, err := fsys.ReadDir(path)
	cause, offsets := AsideDisplaced, saved{}
	for _, entry := range entries {
		if base, suffix, ok := parseFileName(entry.Name()); ok && suffix == logSuffix {
			offsets.recoveryPoint = base
		} else if entry.Name() == arrivingName {
			cause = AsideIncomplete
		}
	}
	if isMarked(filepath.Base(path), futureSuffix) {
		cause = AsideIncomplete
	}
	return newAsideRecord(cause, strings.TrimSpace(string(reason)), topicIDIn(fsys, path), offsets), err
}

// topicIDIn is zero if the folder's partition.metadata is absent or unreadable. Such a log is neither restored nor taken for garbage.
func topicIDIn(fsys vfs.FS, path string) meta.TopicID {
	if data, err := vfs.ReadFile(fsys, filepath.Join(path, topicIDName)); err == nil {
		if id, err := decodeTopicID(data); err == nil {
			return id
		}
	}
	return meta.TopicID{}
}

// sizeOfFiles counts what can be read. A log may be set aside for the very reason that its folder cannot.
func sizeOfFiles(fsys vfs.FS, path string) (sizeBytes int64) {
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
