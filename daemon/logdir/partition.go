package logdir

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

var indexSuffixes = []string{logformat.OffsetIndexSuffix, logformat.TimeIndexSuffix, logformat.AbortedIndexSuffix}

// partition is one log's folder.
type partition struct {
	remarks
	dir  *directory
	id   meta.PartitionID // zero if the folder is not named like a partition
	name string

	files      map[string]bool
	segments   []*segment
	snapshots  []meta.Offset
	orphans    []meta.Offset // indexes without their segment
	swapping   bool          // a compaction was cut short
	unfinished bool          // and so was a repair
	narrowed   bool          // to one segment

	// What check makes of the segments.
	start, end   meta.Offset
	topicID      meta.TopicID
	runs         []*epochRun
	epochs       []logformat.EpochStart // as the file should have them
	open         map[meta.ProducerID]meta.Offset
	losses       []Loss
	badSnapshots []meta.Offset
	badEpochs    bool
	badTopicID   bool
	obstacle     string // why a repair must leave the partition alone
}

func (d *directory) openPartition(name string) (*partition, error) {
	p := &partition{dir: d, name: name, files: map[string]bool{}}
	if id, ok := partitionNamed(name); ok {
		p.id = id
	}
	entries, err := d.fs.ReadDir(d.join(name))
	if err != nil {
		return nil, err
	}
	var indexed []meta.Offset
	for _, entry := range entries {
		file := entry.Name()
		p.files[file] = true
		switch offset, suffix, numbered := logformat.ParseFileName(file); {
		case numbered && suffix == logformat.LogSuffix:
			info, err := d.fs.Stat(p.join(file))
			if err != nil {
				return nil, err
			}
			if count := len(p.segments); count > 0 {
				p.segments[count-1].nextBase = offset
			}
			p.segments = append(p.segments, &segment{partition: p, base: offset, nextBase: meta.NoOffset, sizeBytes: info.Size()})
		case numbered && suffix == logformat.SnapshotSuffix:
			p.snapshots = append(p.snapshots, offset)
		case numbered && slices.Contains(indexSuffixes, suffix):
			indexed = append(indexed, offset)
		case file == unfinishedName:
			p.unfinished = true
		case file != logformat.EpochsName && file != logformat.TopicIDName:
			p.swapping = p.swapping || strings.HasSuffix(file, logformat.SwapSuffix)
			d.noteOther(p.join(file))
		}
	}
	p.orphans = slices.DeleteFunc(slices.Compact(indexed), func(base meta.Offset) bool { return p.has(base, logformat.LogSuffix) })
	return p, nil
}

func (p *partition) narrowTo(base meta.Offset) {
	p.narrowed = true
	p.segments = slices.DeleteFunc(p.segments, func(s *segment) bool { return s.base != base })
}

func (p *partition) join(name string) string { return filepath.Join(p.dir.path, p.name, name) }

func (p *partition) has(offset meta.Offset, suffix string) bool {
	return p.files[logformat.FileName(offset, suffix)]
}

// atRest reports whether every file should be up to date. After a crash, those from the recovery point
// on may lag behind the log, and the next start rebuilds them.
func (p *partition) atRest() bool { return p.dir.cleanStop || p.dir.standalone || p.unfinished }

// checkpoint is 0 for a log that the file does not list.
func (p *partition) checkpoint(name string) meta.Offset { return p.dir.checkpoints[name][p.id] }

func (p *partition) recoveryPoint() meta.Offset { return p.checkpoint(logformat.RecoveryPointsName) }

// check joins up what was read from the segments, and holds the small files against it.
func (p *partition) check() error {
	p.open = map[meta.ProducerID]meta.Offset{}
	p.start = p.checkpoint(logformat.StartsName)
	p.end = p.start
	if count := len(p.segments); count > 0 {
		p.end = p.segments[count-1].end
		p.start = min(max(p.start, p.segments[0].base), p.end)
	}
	for _, s := range p.segments {
		p.followTransactions(s)
		p.add(s.remarks)
		p.runs = append(p.runs, s.runs...)
		p.checkJoin(s)
	}
	if p.narrowed {
		return nil
	}
	if p.swapping {
		p.obstacle = "a compaction was cut short here; start the broker once to finish it"
	}
	if p.unfinished {
		p.find(codeUnfinished, p.join(unfinishedName), 0, "a repair was interrupted; run it again")
	}
	p.checkEnd()
	return cmp.Or(p.checkEpochs(), p.checkSnapshots(), p.checkTopicID())
}

func (p *partition) lose(first, end meta.Offset) {
	if first >= end {
		return
	}
	if last := len(p.losses) - 1; last >= 0 && p.losses[last].LastOffset+1 >= int64(first) {
		p.losses[last].LastOffset = max(p.losses[last].LastOffset, int64(end-1))
		return
	}
	p.losses = append(p.losses, Loss{p.name, int64(first), int64(end - 1)})
}

// checkJoin accounts for the offsets from a segment's base to the next one's. A gap alone proves nothing,
// since compaction leaves them too.
func (p *partition) checkJoin(s *segment) {
	for _, hole := range s.holes {
		p.lose(hole.first, hole.end)
	}
	lostIndexes := func(base meta.Offset) bool { return s.end <= base && base < s.nextBase }
	switch {
	case s.nextBase == meta.NoOffset || s.end == s.nextBase || p.swapping:
	case s.end > s.nextBase:
		p.obstacle = "two of its segments overlap; move out the one that does not belong"
		p.find(codeOverlap, s.path(logformat.LogSuffix), 0, "the segment runs to offset %d, but the next begins at %d", s.end-1, s.nextBase)
	case s.damagedTail:
		p.lose(s.end, s.nextBase)
	case s.indexedBeyondEnd,
		p.dir.cleanStop && slices.ContainsFunc(p.orphans, lostIndexes),
		// Klamm writes a segment's index only once the segment before it is durable.
		!s.isDurable() && !p.has(s.nextBase, logformat.OffsetIndexSuffix) && !p.has(s.nextBase, logformat.SnapshotSuffix):
		p.find(codeRecordsMissing, s.path(logformat.LogSuffix), s.sizeBytes, "offsets %d to %d should follow, and are in no segment", s.end, s.nextBase-1)
		p.lose(s.end, s.nextBase)
	}
}

// checkEnd holds the end of the log against the checkpoints.
func (p *partition) checkEnd() {
	known := p.end
	for _, name := range checkpointNames {
		// Only the recovery point is lowered at once by a truncation, and only it and the high watermark promise that records exist.
		vouches := name == logformat.RecoveryPointsName || name == logformat.HighWatermarksName && p.atRest()
		if offset := p.checkpoint(name); offset > p.end && vouches {
			known = max(known, offset)
			p.find(codeCheckpoint, p.dir.join(name), 0, "it has offset %d for %s, whose log ends at %d", offset, p.name, p.end)
		}
	}
	if count := len(p.segments); count > 0 && p.segments[count-1].damagedTail {
		last := p.segments[count-1]
		if _, listed := p.dir.checkpoints[logformat.RecoveryPointsName][p.id]; !listed || !p.dir.cleanStop {
			if last.claimedEnd == meta.NoOffset {
				p.losses = append(p.losses, Loss{p.name, int64(p.end), -1})
				return
			}
			known = max(known, last.claimedEnd)
		}
	}
	p.lose(p.end, known)
}

func (p *partition) followTransactions(s *segment) {
	for _, id := range slices.Sorted(maps.Keys(s.transactions)) {
		seen := s.transactions[id]
		if _, open := p.open[id]; open && seen.unlistedAbort != meta.NoOffset {
			s.aborted.fault(0, "it lacks the transaction of producer %d that was aborted at offset %d", id, seen.unlistedAbort)
		}
		if seen.lastMarker != meta.NoOffset {
			delete(p.open, id)
		}
		if _, open := p.open[id]; !open && seen.first != meta.NoOffset {
			p.open[id] = seen.first
		}
	}
}

func (p *partition) checkSnapshots() error {
	for _, offset := range p.snapshots {
		if !p.atRest() && offset > p.recoveryPoint() {
			continue
		}
		path := p.join(logformat.FileName(offset, logformat.SnapshotSuffix))
		data, exists, err := p.dir.read(path)
		if err != nil {
			return err
		}
		producers, damage := logformat.DecodeSnapshot(data)
		switch {
		case !exists || len(data) == 0 && !p.atRest(): // Kafka writes it in place.
			continue
		case damage != nil:
			p.find(codeSnapshot, path, 0, "the snapshot is unreadable: %v", damage)
		case offset > p.end:
			p.find(codeSnapshot, path, 0, "the snapshot is of offset %d, but the log ends at %d", offset, p.end)
		case slices.ContainsFunc(producers, func(e logformat.SnapshotEntry) bool { return max(e.LastOffset, e.TransactionStart) >= offset }):
			p.find(codeSnapshot, path, 0, "the snapshot includes records from after offset %d", offset)
		default:
			continue
		}
		p.badSnapshots = append(p.badSnapshots, offset)
	}
	return nil
}

func (p *partition) checkTopicID() error {
	data, _, err := p.dir.read(p.join(logformat.TopicIDName))
	if err != nil {
		return err
	}
	var damage error
	if p.topicID, damage = logformat.DecodeTopicID(data); damage != nil {
		p.badTopicID = true
		p.find(codeMetadata, p.join(logformat.TopicIDName), 0, "the topic id is unreadable: %v", damage)
	}
	return nil
}
