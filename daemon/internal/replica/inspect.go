package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// Inspector is the replica id with which ListOffsets may ask a replica that does not lead.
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
		tail := p.Tail(source.Epoch)
		return LogReport{End: tail.Offset, LastEpoch: tail.LastEpoch, HighWatermark: p.log.HighWatermark(), TopicID: p.TopicID()}, p.log.Failure()
	case epoch < source.Epoch:
		return LogReport{}, kerr.FencedLeaderEpoch
	}
	return LogReport{}, kerr.UnknownLeaderEpoch
}
