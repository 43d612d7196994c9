package replica

import (
	"errors"
	"fmt"
	"slices"

	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/wire"
)

// ErrStale says that the partition has moved on since a fetch was sent, and the answer was dropped.
var ErrStale = errors.New("the partition changed while its leader was being asked")

// Source is whom a follower copies.
type Source struct {
	Leader meta.BrokerID
	Epoch  meta.LeaderEpoch
	InSync bool // as the controller last said
}

// FetchPosition is where a follower's log ends. A fetch asks from there, and its answer is applied only there.
type FetchPosition struct {
	Epoch       meta.LeaderEpoch // of the leader being followed
	Offset      meta.Offset
	LastEpoch   meta.LeaderEpoch // of the last record, by which the leader detects divergence
	StartOffset meta.Offset
	CopyID      storage.CopyID
}

// LeaderOffsets is what a leader says of its log along with the records.
type LeaderOffsets struct {
	Start, HighWatermark meta.Offset
	RemovedBelow         meta.Offset // NoOffset if it does not say; see storage.Log.InheritRemovals
}

// Source reports whom the partition follows, if anyone.
func (p *Partition) Source() (Source, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Source{p.state.Leader, p.state.LeaderEpoch, slices.Contains(p.state.ISR, p.manager.Self)}, p.following
}

// Throttled reports whether the topic's settings pace this replica while it catches up.
func (p *Partition) Throttled() bool {
	return p.settings().FollowerThrottled.Contains(p.ID().Index, p.manager.Self)
}

// AcceptsRecords is false while the log has failed or its disk is full.
func (p *Partition) AcceptsRecords() bool { return p.log.Failure() == nil && !p.log.DiskFull() }

// FetchPosition returns what to ask of the leader of the given epoch.
func (p *Partition) FetchPosition(epoch meta.LeaderEpoch) FetchPosition {
	tail := FetchPosition{Epoch: epoch, Offset: p.log.LogEndOffset(), LastEpoch: meta.NoLeaderEpoch, StartOffset: p.log.LogStartOffset(), CopyID: p.log.CopyID()}
	if tail.Offset > tail.StartOffset {
		tail.LastEpoch = p.log.EpochAt(tail.Offset - 1)
	}
	return tail
}

// Replicate stores what the leader sent, which it does only if the logs agree up to asked.
func (p *Partition) Replicate(asked FetchPosition, records []byte, leader LeaderOffsets) error {
	return p.atPosition(asked, func() error {
		// A replica on a full disk still follows the two offsets, without which it could not free any room.
		refusal := p.appendFetched(asked, records, leader)
		if refusal != nil && !errors.Is(refusal, storage.ErrDiskFull) {
			return refusal
		}
		p.learnHighWatermark(leader.HighWatermark)
		return errors.Join(refusal, p.log.AdvanceStartOffset(min(leader.Start, p.log.HighWatermark())))
	})
}

func (p *Partition) appendFetched(asked FetchPosition, records []byte, leader LeaderOffsets) error {
	if len(records) == 0 {
		return nil
	}
	if err := p.log.InheritRemovals(records, leader.RemovedBelow, leader.HighWatermark); err != nil {
		return err
	}
	if err := p.log.AppendAsFollower(records, asked.Epoch); err != nil {
		return err
	}
	p.counters().Add(load.CopyBytesIn, len(records))
	if p.log.LogEndOffset() == asked.Offset {
		return errors.New("the leader sent no whole batch of its own epoch or an earlier one")
	}
	return nil
}

// TruncateToDivergingEpoch drops what cannot be in the leader's log, given where an epoch ends there.
// If this log lacks that epoch the next fetch diverges again, further back, until an epoch is shared.
func (p *Partition) TruncateToDivergingEpoch(asked FetchPosition, leaders wire.EpochEnd) error {
	return p.atPosition(asked, func() error {
		end := min(leaders.End, asked.Offset)
		if _, ours := p.log.EndOfEpoch(leaders.Epoch); ours != meta.NoOffset {
			end = min(end, ours)
		}
		return p.truncate(end)
	})
}

// truncateRecordsWithoutEpoch prepares to follow a new leader. Records in the formats before v2 have no leader epoch, so
// no fetch could show where they part from the leader's. Only those below the high watermark are sure to agree.
func (p *Partition) truncateRecordsWithoutEpoch() error {
	committed, end := p.log.HighWatermark(), p.log.LogEndOffset()
	if committed >= end || p.log.EpochAt(end-1) != meta.NoLeaderEpoch {
		return nil
	}
	p.manager.Log.Warn("setting aside records in an old format that are not known to be committed; the leader's are copied in their place",
		"partition", p.ID(), "from", committed, "end", end)
	return p.log.TruncateKeeping(committed, "they had no leader epoch by which to compare them with the leader's")
}

// StartAfresh empties a log that may hold records whose tombstones or markers the leader no longer has.
// Nothing is set aside: the leader has found that the logs agree as far as this one goes, so it holds all that still counts.
func (p *Partition) StartAfresh(asked FetchPosition) error {
	return p.atPosition(asked, func() error {
		p.manager.Log.Warn("starting the replica afresh: its leader has compacted away tombstones or transaction markers that it has not fetched",
			"partition", p.ID(), "end", asked.Offset)
		return p.log.StartAfresh()
	})
}

// HandleOffsetOutOfRange brings a log that ends outside the leader's range back into it.
func (p *Partition) HandleOffsetOutOfRange(asked FetchPosition, leaderStart, leaderEnd meta.Offset) error {
	return p.atPosition(asked, func() error {
		switch {
		case asked.Offset > leaderEnd:
			return p.truncate(leaderEnd)
		case asked.Offset < leaderStart:
			p.manager.Log.Info("starting the replica afresh: its leader has expired all that it holds",
				"partition", p.ID(), "end", asked.Offset, "leader_start", leaderStart)
			// A reset needs a little room. On a disk that has none, retention then makes it.
			if err := p.log.AdvanceStartOffset(p.log.HighWatermark()); err != nil {
				return err
			}
			return p.log.ResetTo(leaderStart)
		}
		return nil
	})
}

func (p *Partition) truncate(end meta.Offset) error {
	p.mu.Lock()
	keep, leader := p.keepTruncated || p.epochFloor != meta.NoLeaderEpoch, p.state.Leader
	p.mu.Unlock()
	// The high watermark here may trail what was committed, so the controller's word counts too. A restored log may have none.
	if committed := p.log.HighWatermark(); end < committed || keep && end < p.log.LogEndOffset() {
		p.manager.Log.Warn("setting aside records that the leader lacks, and that may have been committed",
			"partition", p.ID(), "from", end, "committed", committed, "end", p.log.LogEndOffset())
		return p.log.TruncateKeeping(end, fmt.Sprintf("broker %d became the leader without the records from offset %d on", leader, end))
	}
	p.manager.Log.Info("dropping uncommitted records that the leader lacks", "partition", p.ID(), "from", end, "end", p.log.LogEndOffset())
	return p.log.TruncateTo(end)
}

// atPosition changes the log if it still ends where it did when the leader was asked.
// A panic may leave the change half made, so it takes the log offline.
func (p *Partition) atPosition(asked FetchPosition, change func() error) error {
	p.appending.Lock()
	defer p.appending.Unlock()
	if source, following := p.Source(); !following || source.Epoch != asked.Epoch || p.log.LogEndOffset() != asked.Offset {
		return ErrStale
	}
	err := routine.Contain(change)
	if errors.Is(err, routine.ErrInternal) {
		p.log.Fail(err)
	}
	return err
}
