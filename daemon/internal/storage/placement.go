package storage

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"klamm/daemon/internal/meta"
)

const (
	// newLogSpell is how long a log that shows no sign of being copied still counts as one of unknown size.
	newLogSpell = 30 * time.Second
	// evenShare is how near to the roomiest a directory must come to be its equal. Equals go by their number of logs.
	evenShare = 0.9
)

// reserve chooses the directory for a new log. Nothing says how large that will be, so it goes where its share of
// the room is largest. One replica thus finds the roomiest disk, and a new topic is spread in proportion to room.
func (s *Store) reserve(id meta.PartitionID) (*logDir, error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	online := s.onlineDirs()
	if len(online) == 0 {
		return nil, s.dirs[0].err()
	}
	// A replica that is assigned here must go somewhere, so a cordon yields once the other directories have failed.
	if open := slices.DeleteFunc(slices.Clone(online), (*logDir).cordoned); len(open) > 0 {
		online = open
	}
	chosen := s.preferred[id]
	if !slices.Contains(online, chosen) {
		chosen = roomiest(online)
		chosen.newLogs[id] = time.Now()
	}
	delete(s.preferred, id)
	chosen.creating++
	return chosen, nil
}

func (d *logDir) cordoned() bool {
	return slices.Contains(d.store.settings.Broker().CordonedLogDirs, d.root.Path())
}

// roomiest needs the store's mutex.
func roomiest(dirs []*logDir) *logDir {
	shares, best := make(map[*logDir]float64, len(dirs)), 0.0
	for _, d := range dirs {
		if !d.full.Load() { // One that is overbooked still beats one that is full.
			shares[d] = float64(max(d.unclaimedBytes(), 1)) / float64(len(d.newLogs)+1)
		}
		best = max(best, shares[d])
	}
	equals := slices.DeleteFunc(dirs, func(d *logDir) bool { return shares[d] < evenShare*best })
	return slices.MinFunc(equals, func(a, b *logDir) int { return cmp.Compare(a.held.Len()+a.creating, b.held.Len()+b.creating) })
}

// unclaimedBytes is the room that will be left once the replicas that are being copied are whole. It may be negative.
func (d *logDir) unclaimedBytes() int64 {
	return d.space.usableBytes.Load() - d.space.reserveBytes.Load() - d.awaitedBytes.Load()
}

// awaitedBytes estimates what a replica has yet to copy, taking those records to be like the ones that it has.
func (l *Log) awaitedBytes() int64 {
	end := l.LogEndOffset()
	held, lacking := end-l.firstBase.load(), l.leaderHighWatermark.load()-end
	if held <= 0 || lacking <= 0 || l.future.Load() != nil || l.Failure() != nil {
		return 0
	}
	return int64(min(float64(l.SizeBytes())/float64(held)*float64(lacking), math.MaxInt64>>20))
}

// reviewNewLogs adds up what is on its way to the directory. If that will not fit, it moves a new replica to a
// directory where it does: the plan that brought it here was checked against all of the broker's disks together.
func (d *logDir) reviewNewLogs(now time.Time) {
	s := d.store
	if len(s.dirs) == 1 {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		clear(d.newLogs)
		return
	}
	var totalBytes int64
	for _, l := range d.logs() {
		totalBytes += l.awaitedBytes()
	}
	d.awaitedBytes.Store(totalBytes)
	copying := d.newLogsBeingCopied(now)
	if d.err() != nil || d.unclaimedBytes() >= 0 && !d.full.Load() || len(copying) == 0 {
		return
	}
	// The largest first, since it relieves the most.
	slices.SortFunc(copying, func(a, b *Log) int { return cmp.Compare(b.awaitedBytes(), a.awaitedBytes()) })
	for _, l := range copying {
		neededBytes := l.SizeBytes() + l.awaitedBytes()
		fitting := slices.DeleteFunc(s.onlineDirs(), func(to *logDir) bool {
			return to == d || to.full.Load() || to.cordoned() || to.unclaimedBytes() < neededBytes
		})
		if len(fitting) == 0 {
			continue
		}
		to := slices.MaxFunc(fitting, func(a, b *logDir) int { return cmp.Compare(a.unclaimedBytes(), b.unclaimedBytes()) })
		s.logger.Info("a new replica will not fit into its log directory", "partition", l.id, "directory", d.root.Path(), "estimatedBytes", neededBytes)
		if err := s.Move(l.id, to.root.Path()); err != nil {
			s.logger.Warn("could not move a new replica to a directory with more room", "partition", l.id, "error", err)
		}
		to.awaitedBytes.Add(neededBytes)
		return
	}
}

// newLogsBeingCopied also forgets the logs that are no longer new.
func (d *logDir) newLogsBeingCopied(now time.Time) (copying []*Log) {
	d.store.mutex.Lock()
	defer d.store.mutex.Unlock()
	maps.DeleteFunc(d.newLogs, func(id meta.PartitionID, created time.Time) bool {
		if l := d.held.Get(id); l != nil && !l.isFuture && l.awaitedBytes() > 0 {
			copying = append(copying, l)
			return false
		}
		return now.Sub(created) > newLogSpell
	})
	return copying
}
