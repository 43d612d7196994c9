package producerstate

import (
	"maps"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

// Encode makes a snapshot with an entry for each batch that a producer might retry, oldest first. Kafka writes only the
// newest, and so refuses a retry of the others after a restart; reading these, it keeps the last.
func (ps Producers) Encode() []byte {
	entries := make([]logformat.SnapshotEntry, 0, len(ps))
	for _, id := range slices.Sorted(maps.Keys(ps)) {
		p := ps[id]
		batches := p.recent[:p.recentCount]
		if len(batches) == 0 {
			batches = []Written{p.Newest()} // Its epoch must still be remembered.
		}
		for _, batch := range slices.Backward(batches) {
			entries = append(entries, logformat.SnapshotEntry{
				Producer: id, Epoch: p.Epoch, LastSequence: batch.LastSequence, LastOffset: batch.LastOffset, OffsetDelta: batch.OffsetDelta,
				Timestamp: p.LastTimestamp, CoordinatorEpoch: p.CoordinatorEpoch, TransactionStart: p.TransactionStart,
			})
		}
	}
	return logformat.EncodeSnapshot(entries)
}

// Decode reads a snapshot.
func Decode(data []byte) (Producers, error) {
	entries, err := logformat.DecodeSnapshot(data)
	decoded := Producers{}
	for _, e := range entries {
		p := &Producer{
			Epoch: e.Epoch, LastTimestamp: e.Timestamp, CoordinatorEpoch: e.CoordinatorEpoch, TransactionStart: e.TransactionStart, LastMarker: meta.NoOffset,
		}
		if e.LastOffset >= 0 {
			p.recentCount, p.recent[0] = 1, Written{LastSequence: e.LastSequence, OffsetDelta: e.OffsetDelta, LastOffset: e.LastOffset, Timestamp: e.Timestamp}
			if earlier := decoded[e.Producer]; earlier != nil && earlier.Epoch == p.Epoch {
				p.recentCount += copy(p.recent[1:], earlier.recent[:earlier.recentCount])
			}
		}
		decoded[e.Producer] = p
	}
	return decoded, err
}
