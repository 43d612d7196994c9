package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/wire"
)

// The timestamps by which ListOffsets names a place in the log rather than a time.
const (
	Latest        meta.Timestamp = -1
	Earliest      meta.Timestamp = -2
	MaxTimestamp  meta.Timestamp = -3
	EarliestLocal meta.Timestamp = -4
	LatestTiered  meta.Timestamp = -5
)

var notFound = storage.Found{Offset: meta.NoOffset, Timestamp: meta.NoTimestamp, LeaderEpoch: meta.NoLeaderEpoch}

// FetchIsolation is how much of a log a reader may see.
type FetchIsolation int8

// Followers see all. Consumers see what is committed or, with read_committed, what precedes the first undecided transaction.
// Tools that compare replicas see all, on a follower too.
const (
	Committed FetchIsolation = iota
	Stable
	Everything
	EverythingOnAnyReplica
)

// OffsetFor finds the first visible record at or after a time, or one of the named places.
func (p *Partition) OffsetFor(time meta.Timestamp, epoch meta.LeaderEpoch, visibility FetchIsolation) (storage.Found, error) {
	h, err := p.visibleEnd(epoch, visibility)
	if err != nil {
		return notFound, err
	}
	found, exists := notFound, false
	switch time {
	case Earliest, EarliestLocal:
		start := p.log.LogStartOffset()
		return storage.Found{Offset: start, Timestamp: meta.NoTimestamp, LeaderEpoch: p.log.EpochAt(start)}, nil
	case LatestTiered:
		return notFound, nil
	case Latest:
		if !h.trailing {
			return storage.Found{Offset: h.end, Timestamp: meta.NoTimestamp, LeaderEpoch: h.epoch}, nil
		}
	case MaxTimestamp:
		found, exists, err = p.log.OffsetOfMaxTime()
	default:
		found, exists, err = p.log.OffsetForTime(time)
	}
	switch {
	case err != nil:
		return notFound, err
	case exists && found.Offset < h.end:
		return found, nil
	case h.trailing:
		return notFound, kerr.OffsetNotAvailable
	}
	return notFound, nil
}

// visibleEnd is the end of what a reader may see.
type visibleEnd struct {
	end   meta.Offset
	epoch meta.LeaderEpoch
	// trailing: the last leader may have shown a later end, and offsets must never seem to go back (KIP-207).
	trailing bool
}

func (p *Partition) visibleEnd(epoch meta.LeaderEpoch, visibility FetchIsolation) (visibleEnd, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkServes(epoch, visibility == EverythingOnAnyReplica); err != nil {
		return visibleEnd{}, err
	}
	end := p.log.HighWatermark()
	if visibility >= Everything {
		end = p.log.LogEndOffset()
	}
	trailing := p.leader != nil && end < p.leader.epochStart
	if visibility == Stable {
		end = p.log.LastStableOffset()
	}
	return visibleEnd{end: end, epoch: p.state.LeaderEpoch, trailing: trailing}, nil
}

// EndOfEpoch finds the latest epoch that is not after asked, and where it ends in the leader's log.
func (p *Partition) EndOfEpoch(asked, current meta.LeaderEpoch) (wire.EpochEnd, error) {
	if _, err := p.visibleEnd(current, Everything); err != nil {
		return wire.EpochEnd{Epoch: meta.NoLeaderEpoch, End: meta.NoOffset}, err
	}
	epoch, end := p.log.EndOfEpoch(asked)
	return wire.EpochEnd{Epoch: epoch, End: end}, nil
}

// Inspector is the replica id with which ListOffsets and Fetch may ask a replica that does not lead.
const Inspector meta.BrokerID = -2

// LogReport is how a log on this broker ends, and whose it is.
type LogReport struct {
	End           meta.Offset
	LastEpoch     meta.LeaderEpoch // of the last record
	HighWatermark meta.Offset
	TopicID       meta.TopicID
}

// ReportLog describes a partition's log, provided that the partition is at the given epoch if one is given.
// With unserved, a log that has been given no role will do.
func (m *Manager) ReportLog(id meta.PartitionID, epoch meta.LeaderEpoch, unserved bool) (LogReport, error) {
	p, err := m.Partition(id)
	if log := m.Store.Log(id); p == nil && log != nil && unserved {
		p, err = newPartition(m, log), nil
	}
	if err != nil {
		return LogReport{}, err
	}
	switch source, _ := p.Source(); {
	case epoch == meta.NoLeaderEpoch || epoch == source.Epoch:
		tail := p.FetchPosition(source.Epoch)
		return LogReport{End: tail.Offset, LastEpoch: tail.LastEpoch, HighWatermark: p.log.HighWatermark(), TopicID: p.TopicID()}, p.log.Failure()
	case epoch < source.Epoch:
		return LogReport{}, kerr.FencedLeaderEpoch
	}
	return LogReport{}, kerr.UnknownLeaderEpoch
}
