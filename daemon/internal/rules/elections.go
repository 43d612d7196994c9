package rules

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// FirstOf returns the first replica that is among the candidates. Every leader election goes by
// the order of the assignment, and never by that of the ISR, so that operators decide who leads.
func FirstOf(replicas, candidates []meta.BrokerID) meta.BrokerID {
	if i := slices.IndexFunc(replicas, func(id meta.BrokerID) bool { return slices.Contains(candidates, id) }); i >= 0 {
		return replicas[i]
	}
	return meta.NoBroker
}

// FirstToLead is FirstOf, except that a broker in maintenance leads only where no other candidate can.
func (p Partition) FirstToLead(replicas, candidates []meta.BrokerID) meta.BrokerID {
	available := func(id meta.BrokerID) bool { return p.Replica(id).State != meta.Maintenance }
	if first := FirstOf(replicas, meta.Keep(candidates, available)); first != meta.NoBroker {
		return first
	}
	return FirstOf(replicas, candidates)
}

// ElectPreferred holds a preferred leader election (KIP-183): the first replica leads, if it is eligible and in sync.
func (p Partition) ElectPreferred() (leader meta.BrokerID, err error) {
	preferred := p.Replicas[0]
	unavailable := func(state string) error {
		return meta.Refuse(kerr.PreferredLeaderNotAvailable, "Broker %d, the preferred replica of %v, %s.", preferred, p.ID, state)
	}
	switch replica := p.Replica(preferred); {
	case p.Leader == preferred:
		err = meta.Refuse(kerr.ElectionNotNeeded, "Broker %d, the preferred replica, already leads %v.", preferred, p.ID)
	case !p.anyAlive():
		err = briefly(unavailable("is offline"), allDown, p.Replicas)
	case replica.State == meta.Maintenance:
		err = briefly(unavailable("is in maintenance"), "preferred replica %d is in maintenance; it leads again after: klamm brokers activate %[1]d", preferred)
	case !replica.Alive:
		err = briefly(unavailable("is offline"), "preferred replica %d is down; start it, or reassign the partition", preferred)
	case !replica.Online():
		err = unavailable("is offline")
	case replica.Fault == meta.DiskFull:
		err = unavailable("has a full disk")
	case !replica.Eligible():
		err = unavailable("is shutting down")
	case !slices.Contains(p.ISR, preferred) || p.Recovering:
		err = briefly(unavailable("is not in sync; elect again when it has caught up"), "preferred replica %d is not in sync; wait until it has caught up", preferred)
	default:
		return preferred, nil
	}
	return p.Leader, err
}

// ElectUnclean holds an unclean leader election (KIP-460): a partition with no leader gets one that may lack committed records.
// To lose as few as possible it prefers a replica that was in sync until the end, and of those the one with the best log.
// If every live replica has lost its log, one of them leads an empty partition.
func (p Partition) ElectUnclean() (leader meta.BrokerID, err error) {
	candidates := p.EligibleReplicas()
	if len(candidates) == 0 {
		candidates = meta.Keep(p.Replicas, func(id meta.BrokerID) bool {
			replica := p.Replica(id)
			return replica.Alive && !replica.ShuttingDown && replica.Fault == meta.LogMissing
		})
	}
	switch {
	case p.Leader != meta.NoBroker:
		return p.Leader, meta.Refuse(kerr.ElectionNotNeeded, "Broker %d already leads %v.", p.Leader, p.ID)
	case p.AwaitsLogEnds:
		return p.Leader, meta.Refuse(kerr.EligibleLeadersNotAvailable,
			"The replicas of %v are comparing their logs, and the best will lead; ask again in a few seconds if none does.", p.ID)
	case len(candidates) == 0:
		err := meta.Refuse(kerr.EligibleLeadersNotAvailable, "No replica of %v is alive; start one of brokers %v.", p.ID, p.Replicas)
		if !p.anyAlive() {
			err = briefly(err, allDown, p.Replicas)
		}
		return p.Leader, err
	}
	if known := LastKnown(candidates, p.ISR, p.LastKnownELR); len(known) > 0 {
		candidates = known
	}
	if best := BestLog(candidates, p.LogEnds); best != meta.NoBroker {
		return best, nil
	}
	return p.FirstToLead(candidates, candidates), nil
}

const allDown = "all of its replicas %v are down; start one"

func (p Partition) anyAlive() bool {
	return slices.ContainsFunc(p.Replicas, func(id meta.BrokerID) bool { return p.Replica(id).Alive })
}

// Obstacle is what keeps a replica from leading. Obstacles are stored in events, so never respell them.
type Obstacle string

// The obstacles.
const (
	Down         Obstacle = "down"
	ShuttingDown Obstacle = "shutting-down"
	DiskFull     Obstacle = "disk-full"
	LogOffline   Obstacle = "log-offline"
	OutOfSync    Obstacle = "out-of-sync"
	Restarted    Obstacle = "restarted" // so it may have lost the end of its log
	WorseLog     Obstacle = "worse-log"
	Maintenance  Obstacle = "maintenance"
)

// PassedOver is a replica that an election could not choose.
type PassedOver struct {
	Broker   meta.BrokerID `json:"broker"`
	Obstacle Obstacle      `json:"obstacle"`
}

// PassedOver says why each replica ahead of the new leader was not chosen, or each replica if there is no leader.
// The partition is as it was before the election.
func (p Partition) PassedOver(leader meta.BrokerID) (passed []PassedOver) {
	for _, id := range p.Replicas {
		obstacle := Restarted // Nothing else keeps a member of the ISR from leading.
		switch replica := p.Replica(id); {
		case id == leader:
			return passed
		case !replica.Alive:
			obstacle = Down
		case !replica.Online():
			obstacle = LogOffline
		case replica.ShuttingDown:
			obstacle = ShuttingDown
		case replica.Fault == meta.DiskFull:
			obstacle = DiskFull
		case p.Recovering && leader != meta.NoBroker:
			obstacle = WorseLog
		case !slices.Contains(p.ISR, id):
			obstacle = OutOfSync
		case replica.State == meta.Maintenance:
			obstacle = Maintenance
		}
		passed = append(passed, PassedOver{id, obstacle})
	}
	return passed
}
