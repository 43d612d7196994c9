package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// Inspector is the replica id with which ListOffsets may ask a replica that does not lead.
const Inspector meta.BrokerID = -2

// TailAt returns where the log ends, provided that the partition is at the given epoch if one is given.
func (p *Partition) TailAt(epoch meta.LeaderEpoch) (Tail, error) {
	switch source, _ := p.Source(); {
	case epoch == meta.NoLeaderEpoch || epoch == source.Epoch:
		return p.Tail(source.Epoch), nil
	case epoch < source.Epoch:
		return Tail{}, kerr.FencedLeaderEpoch
	}
	return Tail{}, kerr.UnknownLeaderEpoch
}
