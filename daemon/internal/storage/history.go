package storage

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

// An empty mount point looks like a new disk, and a disk that missed a run looks like one that did not.
// So each start, called a run, gets a random id, and each directory records the runs that it took part in.
const (
	// missingLogsName counts by being there, so that a full disk can have it too.
	missingLogsName = "klamm-missing-logs.properties"

	historyFormat = 1
	// runsKept covers the starts that fail before they tell ZooKeeper of their run.
	runsKept = 8
)

type (
	runID       string
	directoryID string
)

// dirHistory is the contents of HistoryName. A directory without one has the zero value.
type dirHistory struct {
	Version   int         `json:"version"`
	Directory directoryID `json:"directory"`
	Runs      []runID     `json:"runs"` // the latest is last
	// Members are the directories that the next start expects: those of the last run, and those that had failed.
	Members []directoryID `json:"members"`
	// Absent has, for each directory that this one has gone on without, the last run of that directory.
	// No log that is in both was in this one during that run, or the run would not have started.
	Absent map[directoryID]runID `json:"absent,omitempty"`
}

func (h dirHistory) lastRun() runID {
	if len(h.Runs) == 0 {
		return ""
	}
	return h.Runs[len(h.Runs)-1]
}

// supersedes reports whether, of a log that both directories have, this one's copy is proved to be the later:
// it was made in the other's absence, and the other has not been used since.
func (h dirHistory) supersedes(other dirHistory) bool {
	run, absent := h.Absent[other.Directory]
	return absent && run == other.lastRun()
}

// runHistory is what the directories record about the broker's earlier runs.
type runHistory struct {
	run         runID
	earlier     map[*logDir]dirHistory // as this run found them
	mayLackLogs atomic.Bool
	incarnation string // empty until it is asked for, and once it has ended; guarded by identityMutex
}

// MayLackLogs reports whether logs that the broker once had may be absent: a directory was blank, was dropped from
// log.dirs or is out of date, or a checkpoint lists a log that is gone. Restarts keep it true until AllLogsAccountedFor.
func (s *Store) MayLackLogs() bool { return s.runs.mayLackLogs.Load() }

// AllLogsAccountedFor durably ends MayLackLogs.
func (s *Store) AllLogsAccountedFor() error {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	if !s.MayLackLogs() {
		return nil
	}
	if err := s.checkOpen(); err != nil {
		return err
	}
	err := s.writeToEach(func(d *logDir) error {
		if err := d.root.Remove(missingLogsName); err != nil {
			return err
		}
		return d.syncEntries()
	})
	s.runs.mayLackLogs.Store(err != nil)
	return err
}

// RunID names this start. Once it is recorded away from the disks, the next start can give it to CheckLastRun.
func (s *Store) RunID() string { return string(s.runs.run) }

// CheckLastRun takes the RunID that was last recorded for this broker, or "". Directories that took no part in that
// run are out of date, however sound they look: they are a snapshot, or the broker has since run on their mount points.
// Call it after Load, and then Incarnation.
func (s *Store) CheckLastRun(recorded string) error {
	run := runID(recorded)
	if run == "" || run == s.runs.run {
		return nil
	}
	for _, h := range s.runs.earlier {
		if slices.Contains(h.Runs, run) {
			return nil
		}
	}
	s.logger.Warn("the log directories are not those that this broker last ran on; check that every disk is mounted")
	return s.admitMissingLogs()
}

// admitMissingLogs durably begins MayLackLogs and ends the incarnation.
func (s *Store) admitMissingLogs() error {
	if err := s.markMissingLogs(); err != nil {
		return err
	}
	return s.writeToEach((*logDir).endIncarnation)
}

// markMissingLogs marks every directory, since any of them may be gone at the next start.
func (s *Store) markMissingLogs() error {
	s.runs.mayLackLogs.Store(true)
	return s.writeToEach(func(d *logDir) error {
		if err := d.root.Write(missingLogsName, []byte("version=1\n"), true); err != nil && !outOfRoom(err) {
			return err
		}
		return d.syncEntries()
	})
}

// readHistory follows the survey of the directories, and comes before anything in them is changed: it draws its
// conclusions durably before this run overwrites the evidence. It returns the logs less those that were outdated.
func (s *Store) readHistory(found []*Log) ([]*Log, error) {
	s.runs.run, s.runs.earlier = runID(rand.Text()), map[*logDir]dirHistory{}
	var doubts []error
	for _, d := range s.onlineDirs() {
		doubt, err := d.readHistory(found)
		if blamesDisk(err) {
			d.failUnread(err)
			continue
		} else if err != nil {
			return nil, storageError(fmt.Errorf("load log directory %s: %w", d.root.Path(), err))
		}
		doubts = append(doubts, doubt)
		if err := d.loadAsides(); err != nil {
			s.logger.Warn("cannot read all that was set aside, so no log is replaced by an empty one without proof", "error", err)
			s.runs.mayLackLogs.Store(true)
		}
	}
	outdated, err := s.findOutdated(found)
	if err != nil {
		return nil, err
	}
	if doubt := errors.Join(append(doubts, s.checkMembers(), s.checkListedLogs(found))...); doubt != nil {
		if len(found) > 0 { // Or else it is most likely a new broker.
			s.logger.Warn("logs that this broker had may be missing; none is replaced by an empty one without proof", "reason", doubt)
		}
		err = s.admitMissingLogs()
	} else if s.MayLackLogs() { // Nothing more has been lost since an earlier start found out.
		err = s.markMissingLogs()
	}
	if err != nil {
		return nil, err
	}
	for l, current := range outdated {
		reason := fmt.Sprintf("it was copied afresh to %s while this directory was missing", current.dir.root.Path())
		err := l.dir.writeNow(func() error {
			if err := l.dir.endIncarnation(); err != nil {
				return err
			}
			if err := l.moveAsideAs(logformat.AsideDisplaced, reason, l.dir.saved(l.id)); err != nil {
				return err
			}
			return l.dir.syncEntries()
		})
		if err != nil && l.dir.err() == nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(found, func(l *Log) bool { return outdated[l] != nil }), nil
}

func holdsLogs(d *logDir, found []*Log) bool {
	return slices.ContainsFunc(found, func(l *Log) bool { return l.dir == d })
}

// readHistory returns the reason, if the directory by itself gives one, why logs may be missing.
func (d *logDir) readHistory(found []*Log) (doubt, err error) {
	entries, err := d.root.FS.ReadDir(d.root.Path())
	if err != nil {
		return nil, err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	var history dirHistory
	switch {
	case has(logformat.HistoryName):
		data, err := d.root.Read(logformat.HistoryName)
		if err != nil {
			return nil, err
		}
		if json.Unmarshal(data, &history) != nil || history.Version != historyFormat || history.Directory == "" || len(history.Runs) == 0 {
			history, doubt = dirHistory{}, fmt.Errorf("%s is unreadable", d.root.Join(logformat.HistoryName))
		}
	case has(incarnationName): // Earlier releases recorded only how many directories there were.
		properties, unreadable := d.readProperties(incarnationName)
		if count, err := strconv.Atoi(properties["directories"]); cmp.Or(unreadable, err) == nil && count > len(d.store.dirs) {
			doubt = errors.New("a directory was dropped from log.dirs")
		}
	}
	d.store.runs.earlier[d] = history
	if has(missingLogsName) {
		d.store.runs.mayLackLogs.Store(true)
	}
	if !holdsLogs(d, found) && !has(d.recoveryPoints.name) {
		doubt = fmt.Errorf("%s is blank: new, wiped or not mounted", d.root.Path())
	}
	return doubt, nil
}

// expectedButAbsent lists the members of earlier runs that this start has not read.
func (s *Store) expectedButAbsent() []directoryID {
	absent := map[directoryID]bool{}
	for _, h := range s.runs.earlier {
		for _, member := range h.Members {
			absent[member] = true
		}
	}
	for _, h := range s.runs.earlier {
		delete(absent, h.Directory)
	}
	return slices.Sorted(maps.Keys(absent))
}

// checkMembers fails unless the directories are those of the last run. It allows for those that have failed, since
// CheckOnline answers for their logs, and for their return.
func (s *Store) checkMembers() error {
	if len(s.expectedButAbsent()) > len(s.dirs)-len(s.runs.earlier) {
		return errors.New("a directory of the last run is not mounted, or was dropped from log.dirs")
	}
	for _, d := range s.dirs {
		for _, other := range s.dirs {
			a, b := s.runs.earlier[d], s.runs.earlier[other]
			if len(a.Runs) > 0 && len(b.Runs) > 0 && a.lastRun() != b.lastRun() && !a.supersedes(b) && !b.supersedes(a) {
				return fmt.Errorf("%s and %s were not last used together", d.root.Path(), other.root.Path())
			}
		}
	}
	return nil
}

// checkListedLogs fails if a checkpoint lists a log that is nowhere.
func (s *Store) checkListedLogs(found []*Log) error {
	present := make(map[meta.PartitionID]bool, len(found))
	for _, l := range found {
		// A future under the partition's own name is complete, and is about to become its log.
		present[l.id] = present[l.id] || !l.isFuture || filepath.Base(l.folder.Path()) == l.id.String()
	}
	deleted := s.deletedPartitions()
	missing := map[meta.PartitionID]bool{}
	for d := range s.runs.earlier {
		note := func(c *checkpoint) {
			for id := range c.stored.All() {
				// A crash may have come between a deletion and the next checkpoint. Kafka lists the top folder of set-aside logs.
				if !present[id] && (d.cleanStop || !deleted[id]) && id.String() != logformat.AsideFolderName {
					missing[id] = true
				}
			}
		}
		if note(&d.recoveryPoints); !d.cleanStop {
			note(&d.highWatermarks) // It is written more often.
		}
	}
	if len(missing) == 0 {
		return nil
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(missing)), meta.PartitionID.Compare)
	s.logger.Error("logs that were here at the last stop are gone", "logs", len(missing), "first", first)
	return fmt.Errorf("the checkpoints list logs that are gone, such as %s", first)
}

// deletedPartitions names the *-delete folders that the survey found.
func (s *Store) deletedPartitions() map[meta.PartitionID]bool {
	deleted := map[meta.PartitionID]bool{}
	for _, kept := range s.deleted.all() {
		deleted[kept.Partition] = true
	}
	s.queuesMutex.Lock()
	defer s.queuesMutex.Unlock()
	for _, trash := range s.discarded {
		name := filepath.Base(trash.path)
		if id, ok := meta.ParsePartitionID(name[:max(strings.LastIndexByte(name, '.'), 0)]); ok {
			deleted[id] = true
		}
	}
	return deleted
}

// findOutdated maps each outdated copy of a partition to the current one. Without proof, the operator must choose.
func (s *Store) findOutdated(found []*Log) (map[*Log]*Log, error) {
	copies := make(map[meta.PartitionID][]*Log, len(found))
	for _, l := range found {
		if !l.isFuture {
			copies[l.id] = append(copies[l.id], l)
		}
	}
	supersedes := func(a, b *Log) bool { return s.runs.earlier[a.dir].supersedes(s.runs.earlier[b.dir]) }
	outdated := map[*Log]*Log{}
	for _, l := range found {
		all := copies[l.id]
		if len(all) < 2 || l != all[0] {
			continue
		}
		current := slices.IndexFunc(all, func(a *Log) bool {
			return !slices.ContainsFunc(all, func(b *Log) bool { return a != b && (!supersedes(a, b) || supersedes(b, a)) })
		})
		if current < 0 {
			return nil, fmt.Errorf("partition %s is in both %s and %s; move the outdated folder out of log.dirs", l.id, l.dir.root.Path(), all[1].dir.root.Path())
		}
		for i, other := range all {
			if i != current {
				outdated[other] = all[current]
			}
		}
	}
	return outdated, nil
}

// recordRun writes this run into the history of every directory that takes part in it. It follows the removal of the
// clean-stop markers, so that a snapshot that has this run's id cannot pass for the state in which the run ended.
func (s *Store) recordRun(found []*Log) error {
	online, ids := s.onlineDirs(), map[*logDir]directoryID{}
	var members []directoryID
	for _, d := range online {
		id := s.runs.earlier[d].Directory
		if id == "" || slices.Contains(members, id) { // It may have been set up from a copy of another's files.
			id = directoryID(rand.Text())
		}
		ids[d], members = id, append(members, id)
	}
	// A directory that has no logs gets only such as are made from now on, so it knows what any other does.
	absentFor, absentForNew := map[*logDir]map[directoryID]runID{}, map[directoryID]runID{}
	for _, d := range online {
		absentFor[d] = s.runs.earlier[d].absentFrom(members)
		maps.Copy(absentForNew, absentFor[d])
	}
	if failed := len(s.dirs) - len(online); failed > 0 {
		expected := s.expectedButAbsent()
		for d, h := range s.runs.earlier {
			if d.err() != nil && h.Directory != "" {
				expected = append(expected, h.Directory)
			}
		}
		members = append(members, expected...)
	}
	return s.writeToEach(func(d *logDir) error {
		earlier := s.runs.earlier[d]
		runs := slices.Concat(earlier.Runs[max(len(earlier.Runs)-runsKept+1, 0):], []runID{s.runs.run})
		next := dirHistory{Version: historyFormat, Directory: ids[d], Runs: runs, Members: members, Absent: absentFor[d]}
		if !holdsLogs(d, found) {
			next.Absent = absentForNew
		}
		data, err := json.Marshal(next)
		if err != nil {
			return err
		}
		return d.replaceOrRemove(logformat.HistoryName, append(data, '\n'))
	})
}

// absentFrom is what Absent becomes in a run of these directories.
func (h dirHistory) absentFrom(present []directoryID) map[directoryID]runID {
	absent := map[directoryID]runID{}
	for _, member := range h.Members {
		absent[member] = h.lastRun()
	}
	maps.Copy(absent, h.Absent)
	for _, member := range present {
		delete(absent, member)
	}
	return absent
}
