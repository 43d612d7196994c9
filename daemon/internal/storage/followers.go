package storage

import (
	"errors"
	"math"
	"slices"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// A leader keeps the tombstones and markers that a follower has yet to fetch, so that a slow copy
// ends. These say for how long after its last fetch. They decide who must start again, and never what is safe.
const (
	liveFollowerHoldMax = time.Hour        // a throttle can leave long pauses
	deadFollowerHoldMax = 10 * time.Minute // enough for a restart; never more than delete.retention.ms
)

// ErrStartAfresh says that a follower may hold records whose tombstone or marker its leader has removed.
var ErrStartAfresh = errors.New("the leader has compacted away tombstones or transaction markers that the follower lacks")

// errHeld gives up a compacted segment that lacks what a follower has come to need since the pass began.
var errHeld = errors.New("a follower has yet to fetch a tombstone or marker")

// Follower is a replica that fetches from this log, and where it stands.
type Follower struct {
	Broker     meta.BrokerID
	CopyID     CopyID
	Start, End meta.Offset
}

// followerTracker is what a leader's log knows of its followers. The mutex of removals guards it.
type followerTracker struct {
	epoch  meta.LeaderEpoch
	alive  func(meta.BrokerID) bool
	copies []followerCopy // a map for each log would be a twentieth of a large broker's memory
}

type followerCopy struct {
	broker    meta.BrokerID
	id        CopyID
	end       meta.Offset
	fetchedAt time.Time
	// safeFrom is the lowest end from which the follower may go on. It leaves out what was removed before the
	// follower was last empty, since the records that those tombstones and markers concerned had gone first.
	safeFrom meta.Offset
}

// TrackFollowers follows BeginEpoch. What is known of the followers is kept only from the epoch just before,
// since in any other they may have copied records from another leader. alive must take no lock.
func (l *Log) TrackFollowers(epoch meta.LeaderEpoch, replicas []meta.BrokerID, alive func(meta.BrokerID) bool) {
	r := &l.removals
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.followers == nil || epoch > r.followers.epoch+1 {
		r.followers = &followerTracker{alive: alive}
	}
	r.followers.epoch = epoch
	r.followers.copies = slices.DeleteFunc(r.followers.copies, func(c followerCopy) bool { return !slices.Contains(replicas, c.broker) })
}

// find returns nil if nothing is known of the broker's copy.
func (t *followerTracker) find(id meta.BrokerID) *followerCopy {
	for i := range t.copies {
		if t.copies[i].broker == id {
			return &t.copies[i]
		}
	}
	return nil
}

func (t *followerTracker) forget(id meta.BrokerID) {
	t.copies = slices.DeleteFunc(t.copies, func(c followerCopy) bool { return c.broker == id })
}

// ForgetFollowers is for a replica that no longer leads.
func (l *Log) ForgetFollowers() {
	l.removals.mutex.Lock()
	defer l.removals.mutex.Unlock()
	l.removals.followers = nil
}

// NoteFollower takes a fetch by a follower whose log agrees with this one as far as it goes.
// It fails with ErrStartAfresh if the follower must not go on. It does no I/O.
func (l *Log) NoteFollower(f Follower, now time.Time) error {
	r := &l.removals
	r.mutex.Lock()
	defer r.mutex.Unlock()
	tracker, empty := r.followers, f.End <= f.Start
	if tracker == nil {
		return nil
	}
	known := tracker.find(f.Broker)
	// With no id, only an end that goes back shows that this is another log.
	if known == nil || known.id != f.CopyID || f.CopyID == NoCopyID && (empty || f.End < known.end) {
		tracker.forget(f.Broker)
		if empty && f.End < r.removing {
			return nil // It could still read the outgoing segment, so it gets nothing until the swap is over.
		}
		tracker.copies = append(tracker.copies, followerCopy{broker: f.Broker, id: f.CopyID})
		if known = tracker.find(f.Broker); !empty {
			known.safeFrom = max(r.state.removedBelow, r.removing)
		}
	}
	if f.End < known.safeFrom {
		tracker.forget(f.Broker)
		return ErrStartAfresh
	}
	known.end, known.fetchedAt = f.End, now
	return nil
}

// ReadForFollower is Read from the end of a follower that NoteFollower has let go on, with the offset for its InheritRemovals.
// It checks again after the read: a follower that lost its hold in between could otherwise leap the gap unnoticed.
func (l *Log) ReadForFollower(f Follower, before meta.Offset, bytesMax int, atLeastOneBatch bool) (_ vfs.Range, removedBelow meta.Offset, _ error) {
	records, err := l.Read(f.End, before, bytesMax, atLeastOneBatch)
	r := &l.removals
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var known *followerCopy
	if r.followers != nil {
		known = r.followers.find(f.Broker)
	}
	if known == nil || known.id != f.CopyID || f.End < known.safeFrom {
		records = Batches{}
	}
	return records.Range, r.state.removedBelow, err
}

// heldFrom is the offset from which followers need tombstones and markers to be kept.
func (l *Log) heldFrom(now time.Time) meta.Offset {
	retention := l.settings().TombstoneRetention
	l.removals.mutex.Lock()
	defer l.removals.mutex.Unlock()
	return l.removals.followers.heldFrom(now, retention)
}

func (t *followerTracker) heldFrom(now time.Time, tombstoneRetention time.Duration) meta.Offset {
	lowest := meta.Offset(math.MaxInt64)
	if t == nil {
		return lowest
	}
	for _, known := range t.copies {
		holdMax := liveFollowerHoldMax
		if !t.alive(known.broker) {
			holdMax = min(tombstoneRetention, deadFollowerHoldMax)
		}
		if now.Sub(known.fetchedAt) <= holdMax && known.end >= known.safeFrom {
			lowest = min(lowest, known.end)
		}
	}
	return lowest
}

// beginRemoval precedes a swap that removes tombstones or markers below the offset, and endRemoval follows it, whether
// or not this succeeds. It fails with errHeld if a follower needs them. The caller holds the right to cleanup.
func (l *Log) beginRemoval(below meta.Offset, now time.Time) error {
	r, retention := &l.removals, l.settings().TombstoneRetention
	err := holding(&r.mutex, func() error {
		if r.followers.heldFrom(now, retention) < below {
			return errHeld
		}
		if r.removing = below; r.followers != nil {
			for i, known := range r.followers.copies {
				r.followers.copies[i].safeFrom = max(known.safeFrom, below)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.changeRemovals(func(s *removalState) { s.removedBelow = max(s.removedBelow, below) })
}

func (l *Log) endRemoval() {
	l.removals.mutex.Lock()
	defer l.removals.mutex.Unlock()
	l.removals.removing = 0
}
