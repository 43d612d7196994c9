package storage

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
)

// The log of a deleted topic awaits deletion under Kafka's name for that, so a Kafka broker clears it away. Klamm leaves it
// for as long as the file KeptName in it says. It is synced in the background, and does not return if a crash has shortened it first.

const keptFormat = 1

// keptRecord is the contents of logformat.KeptName.
type keptRecord struct {
	Version         int                   `json:"version"`
	Partition       string                `json:"partition"` // which the folder's name may have shortened
	Until           time.Time             `json:"until"`
	LastEpoch       meta.LeaderEpoch      `json:"last_epoch"`
	End             meta.Offset           `json:"end_offset"`
	SizeBytes       int64                 `json:"size_bytes"`
	OpenTransaction bool                  `json:"open_transaction"`
	Log             logformat.AsideRecord `json:"log"`
}

// LogSummary is how a log ends, and how large it is.
type LogSummary struct {
	ID              meta.PartitionID
	TopicID         meta.TopicID
	LastEpoch       meta.LeaderEpoch
	End             meta.Offset
	SizeBytes       int64
	OpenTransaction bool
}

// Summary describes the log as it is now.
func (l *Log) Summary() LogSummary {
	return LogSummary{l.id, l.TopicID(), l.LatestEpoch(), l.LogEndOffset(), l.SizeBytes(), l.unstable.any.Load()}
}

type deletedKey struct {
	id      meta.PartitionID
	topicID meta.TopicID
}

type deletedLog struct {
	keptLog
	record keptRecord
}

// deletedLogs is the logs of deleted topics that can return. Its mutex is a leaf.
type deletedLogs struct {
	mutex    sync.Mutex
	logs     map[deletedKey]*deletedLog
	unsynced map[*logDir][]string // folders
}

func (x *deletedLogs) all() []*deletedLog { return x.where(func(*deletedLog) bool { return true }) }

func (x *deletedLogs) where(wanted func(*deletedLog) bool) (found []*deletedLog) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	for _, kept := range x.logs {
		if wanted(kept) {
			found = append(found, kept)
		}
	}
	return found
}

// take hands a log to one caller only, so that it is never both brought back and removed.
func (x *deletedLogs) take(key deletedKey) (*deletedLog, bool) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	kept, found := x.logs[key]
	delete(x.logs, key)
	return kept, found
}

func (k *deletedLog) key() deletedKey { return deletedKey{k.Partition, k.TopicID} }

// keep lists a log. Of two for one partition of one topic, the one that was deleted last is the later.
func (s *Store) keep(kept *deletedLog) {
	s.deleted.mutex.Lock()
	other, twice := s.deleted.logs[kept.key()]
	if twice && other.record.Until.After(kept.record.Until) {
		kept, other = other, kept
	}
	s.deleted.logs[kept.key()] = kept
	s.deleted.mutex.Unlock()
	if twice {
		s.discard(discarded{dir: other.dir, path: other.Path, kept: true})
	}
}

// DeleteAndKeep is Delete for a partition of a deleted topic. Undelete can bring the log back within
// klamm.deleted.topic.retention.ms, unless its disk runs short first.
func (s *Store) DeleteAndKeep(id meta.PartitionID) error {
	defer s.lockName(id)()
	l, retention := s.Log(id), s.settings.Broker().DeletedTopicRetention()
	if l == nil {
		return nil
	}
	if err := l.dropFuture(); err != nil {
		return err
	}
	topicID := l.TopicID()
	if retention == 0 || topicID.IsZero() || l.Failure() != nil {
		return l.delete()
	}
	path := l.dir.root.Join(deletedName(id))
	if err := l.leave(func() error { return l.folder.MoveTo(path) }); err != nil {
		return err
	}
	l.eachFile((*filecache.File).Release)
	summary, due := l.Summary(), time.Now().Add(l.settings().FileDeleteDelay)
	record := keptRecord{
		Version: keptFormat, Partition: id.String(), Until: time.Now().Add(retention).UTC(), LastEpoch: summary.LastEpoch, End: summary.End,
		SizeBytes: summary.SizeBytes, OpenTransaction: summary.OpenTransaction,
		Log: logformat.NewAsideRecord(logformat.AsideDisplaced, "its topic was deleted", topicID, l.checkpointed()),
	}
	data, err := json.Marshal(record)
	if err == nil {
		err = l.folder.Write(logformat.KeptName, append(data, '\n'), false)
	}
	if err != nil {
		s.logger.Warn("this replica of a deleted topic cannot be kept for --undelete", "partition", id, "error", err)
		s.discard(discarded{dir: l.dir, path: path, log: l, due: due, kept: true})
		return nil
	}
	s.discard(discarded{dir: l.dir, log: l, due: due})
	s.keep(&deletedLog{keptLog{record.Log.Describe(id, path), l.dir}, record})
	s.deleted.mutex.Lock()
	defer s.deleted.mutex.Unlock()
	s.deleted.unsynced[l.dir] = append(s.deleted.unsynced[l.dir], path)
	return nil
}

// syncKept makes the logs that were kept since the last call durable. One that has gone since is no fault.
func (d *logDir) syncKept() error {
	x := &d.store.deleted
	x.mutex.Lock()
	folders := x.unsynced[d]
	delete(x.unsynced, d)
	x.mutex.Unlock()
	if len(folders) >= bulkLogsMin {
		if err := d.root.FS.SyncVolume(d.root.Path()); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	for _, folder := range folders {
		if err := syncFolder(d.root.FS, folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if len(folders) == 0 {
		return nil
	}
	return d.syncEntries()
}

// syncFolder leaves out the indexes, which recovery rebuilds.
func syncFolder(fsys vfs.FS, folder string) error {
	entries, err := fsys.ReadDir(folder)
	for _, entry := range entries {
		if _, suffix, numbered := logformat.ParseFileName(entry.Name()); err == nil && (!numbered || suffix == logformat.LogSuffix) {
			var file vfs.File
			if file, err = fsys.Open(filepath.Join(folder, entry.Name())); err == nil {
				err = errors.Join(file.Sync(), file.Close())
			}
		}
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(folder)
}

// keepOrDiscard takes a folder that awaits deletion, as found at the start.
func (d *logDir) keepOrDiscard(path string) error {
	data, err := vfs.ReadFile(d.root.FS, filepath.Join(path, logformat.KeptName))
	if blamesDisk(err) && d.brokenBy(err) {
		return err
	}
	var record keptRecord
	if err == nil && json.Unmarshal(data, &record) == nil && record.Version == keptFormat && record.Until.After(time.Now()) {
		if id, named := meta.ParsePartitionID(record.Partition); named && checkName(id) == nil {
			d.store.keep(&deletedLog{keptLog{record.Log.Describe(id, path), d}, record})
			return nil
		}
	}
	d.store.discard(discarded{dir: d, path: path, kept: !errors.Is(err, fs.ErrNotExist)})
	return nil
}

// DeletedLogs lists the logs that Undelete could bring back.
func (s *Store) DeletedLogs() (logs []LogSummary) {
	for _, kept := range s.deleted.all() {
		if r := kept.record; kept.dir.err() == nil {
			logs = append(logs, LogSummary{kept.Partition, kept.TopicID, r.LastEpoch, r.End, r.SizeBytes, r.OpenTransaction})
		}
	}
	return logs
}

// Undelete makes a kept log the partition's again, if it still holds all that it did. The partition must have no log here.
func (s *Store) Undelete(id meta.PartitionID, topicID meta.TopicID) error {
	defer s.lockName(id)()
	if err := s.checkOpen(); err != nil {
		return err
	}
	if s.Log(id) != nil {
		return storageError(fmt.Errorf("undelete %s: the partition has another log here", id))
	}
	kept, found := s.deleted.take(deletedKey{id, topicID})
	if !found {
		return storageError(fmt.Errorf("undelete %s: its log is kept no longer", id))
	}
	l, err := s.bringBack(kept.keptLog, nil, kept.record.End)
	if err != nil {
		s.keep(kept)
		return storageError(fmt.Errorf("undelete %s from %s: %w", id, kept.Path, err))
	}
	// Left there, it would outlast a later, ordinary deletion.
	return storageError(unkeep(l.folder.FS, l.folder.Path()))
}

// Purge ends the keeping of a topic's logs.
func (s *Store) Purge(topicID meta.TopicID) {
	for _, kept := range s.deleted.where(func(kept *deletedLog) bool { return kept.TopicID == topicID }) {
		s.stopKeeping(kept)
	}
}

func (s *Store) stopKeeping(listed *deletedLog) {
	if kept, found := s.deleted.take(listed.key()); found {
		s.discard(discarded{dir: kept.dir, path: kept.Path, kept: true})
	}
}

// purgeDue gives up the logs whose time is over, and in a directory that runs short as many more as it needs, oldest first.
func (s *Store) purgeDue(now time.Time) {
	neededBytes := map[*logDir]int64{}
	for _, d := range s.dirs {
		if d.shortOfRoom() {
			neededBytes[d] = max(2*d.resumeBytes()-d.space.usableBytes.Load(), d.resumeBytes(), 1)
		}
	}
	logs := s.deleted.where(func(kept *deletedLog) bool { return !kept.record.Until.After(now) || neededBytes[kept.dir] > 0 })
	slices.SortFunc(logs, func(a, b *deletedLog) int { return cmp.Or(a.record.Until.Compare(b.record.Until), a.Compare(b.Aside)) })
	for _, kept := range logs {
		if early := kept.record.Until.After(now); early && neededBytes[kept.dir] <= 0 {
			continue
		} else if early {
			s.logger.Warn("purging a deleted topic's log early, because its disk runs short", "partition", kept.Partition, "directory", kept.dir.root.Path())
		}
		neededBytes[kept.dir] -= kept.record.SizeBytes
		s.stopKeeping(kept)
	}
}

// unkeep comes before any other file of the folder is removed, or a crash could leave part of a log that passes for the whole.
func unkeep(fsys vfs.FS, folder string) error {
	err := fsys.Remove(filepath.Join(folder, logformat.KeptName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, fsys.SyncDir(folder))
}
