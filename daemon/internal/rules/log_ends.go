package rules

import "klamm/daemon/internal/meta"

// LogEnd is how a replica's log ends while its partition has no leader.
type LogEnd struct {
	LastEpoch meta.LeaderEpoch // of its last record; NoLeaderEpoch if it has none
	Offset    meta.Offset      // the log end offset
	// HighWatermark is what the replica knows to be committed. It may trail what is.
	HighWatermark meta.Offset
}

// surpasses orders logs as Raft does: by the leader epoch of the last record, and then by length.
// Among replicas that were in sync, the greatest log holds whatever any of them has committed.
func (e LogEnd) surpasses(other LogEnd) bool {
	if e.LastEpoch == other.LastEpoch || e.LastEpoch == meta.NoLeaderEpoch || other.LastEpoch == meta.NoLeaderEpoch {
		return e.Offset > other.Offset
	}
	return e.LastEpoch > other.LastEpoch
}

// ProvesLossIn reports whether this log, of a replica that was not in sync, should lead in the other's place.
// A later epoch alone proves nothing here: a deposed leader has one, and may lack what was committed after it.
// Nor does a high watermark from an earlier epoch: an unclean election may have abandoned those records.
func (e LogEnd) ProvesLossIn(other LogEnd) bool {
	extends := e.LastEpoch == other.LastEpoch || other.LastEpoch == meta.NoLeaderEpoch
	return e.HighWatermark > other.Offset && e.LastEpoch >= other.LastEpoch || extends && e.Offset > other.Offset
}

// BestLog picks the candidate with the greatest log, and the first of equals. It is meta.NoBroker if none has answered.
func BestLog(candidates []meta.BrokerID, ends map[meta.BrokerID]LogEnd) meta.BrokerID {
	best := meta.NoBroker
	for _, id := range candidates {
		if end, answered := ends[id]; answered && (best == meta.NoBroker || end.surpasses(ends[best])) {
			best = id
		}
	}
	return best
}

// BestAndEqual is BestLog, and the candidates whose logs end as the best does. Those may form a first ISR.
func BestAndEqual(candidates []meta.BrokerID, ends map[meta.BrokerID]LogEnd) (best meta.BrokerID, equal []meta.BrokerID) {
	best = BestLog(candidates, ends)
	return best, meta.Keep(candidates, func(id meta.BrokerID) bool {
		end, answered := ends[id]
		return answered && end.Offset == ends[best].Offset && end.LastEpoch == ends[best].LastEpoch
	})
}
