package rules

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// What can be wrong with a list of replicas. An error of CheckReplicas matches one of these.
var (
	ErrNoReplicas       = errors.New("has no replicas")
	ErrNegativeBroker   = errors.New("names a negative broker id")
	ErrDuplicateReplica = errors.New("names a broker twice")
)

// CheckReplicas refuses a list that no partition could have as its replicas.
func CheckReplicas(replicas []meta.BrokerID) error {
	invalid := func(kind error, format string, args ...any) error {
		return &refusalError{error: meta.Refuse(kerr.InvalidReplicaAssignment, format, args...), kind: kind}
	}
	switch {
	case len(replicas) == 0:
		return briefly(invalid(ErrNoReplicas, "The replica list is empty; name at least one broker."), "the replica list is empty; name at least one broker")
	case slices.Min(replicas) < 0:
		return briefly(invalid(ErrNegativeBroker, "Replica list %v holds a negative broker id.", replicas), "replicas %v contain something that is not a broker id", replicas)
	case meta.HasDuplicate(replicas):
		return briefly(invalid(ErrDuplicateReplica, "Replica list %v names a broker twice.", replicas), "replicas %v contain a duplicate; a broker can hold only one copy", replicas)
	}
	return nil
}

// Unavailable lists the brokers that a target adds and that cannot take a replica now. One that is down may keep its replica.
func (p Partition) Unavailable(target []meta.BrokerID) []meta.BrokerID {
	return meta.Keep(meta.Without(target, p.Origin()...), func(id meta.BrokerID) bool {
		replica := p.Replica(id)
		return !replica.Alive || replica.ShuttingDown
	})
}

// CheckTarget refuses a request to reassign the partition (KIP-455) that names the wrong brokers. Reassign has the other checks.
func (p Partition) CheckTarget(target []meta.BrokerID) error {
	if err := CheckReplicas(target); err != nil {
		return err
	}
	if unavailable := p.Unavailable(target); len(unavailable) > 0 {
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Cannot add brokers %v to %v: they are not alive.", unavailable, p.ID)
	}
	return p.CheckStates(target)
}

// CheckStates refuses a target that gives a new replica to a broker that is not active. A copy that has begun may finish.
func (p Partition) CheckStates(target []meta.BrokerID) error {
	for _, id := range meta.Without(target, p.Replicas...) {
		if err := CheckTakesReplicas(id, p.Replica(id).State); err != nil {
			return err
		}
	}
	return nil
}

// CheckTakesReplicas refuses a new replica for a broker in that state.
func CheckTakesReplicas(id meta.BrokerID, state meta.BrokerState) error {
	if state == meta.Active {
		return nil
	}
	const text = " %d is %s, so it takes no new replicas; choose another, or run: klamm brokers activate %[1]d"
	return briefly(meta.Refuse(kerr.InvalidReplicaAssignment, "Broker"+text, id, state.Phrase()), "broker"+text, id, state.Phrase())
}

// CheckCancel refuses to cancel a reassignment that has gone too far. Cancelling is then Reassign to the original replicas.
func (p Partition) CheckCancel(origin []meta.BrokerID) error {
	switch {
	case !p.Moving():
		return meta.Refuse(kerr.NoReassignmentInProgress, "Partition %v is not being reassigned.", p.ID)
	case FirstOf(origin, p.InSync()) == meta.NoBroker:
		return briefly(meta.Refuse(kerr.InvalidReplicaAssignment,
			"Cannot cancel the move of %v: none of its original replicas %v is alive and in sync. Start one and let it catch up, or let the move finish.", p.ID, origin),
			"none of the original replicas %v is alive and in sync, so cancelling would leave it without a leader; start one, or let the move finish", origin)
	}
	return nil
}

// Reassign returns the assignment that takes the partition towards a target. Replicas that only an earlier
// reassignment wanted are dropped at once, so it refuses if they hold records that too few others have.
func (p Partition) Reassign(target []meta.BrokerID) (meta.Assignment, error) {
	if slices.Equal(target, p.Target()) {
		return p.Assignment, nil
	}
	next := meta.Assignment{Replicas: target}
	if !p.New && !CanFinish(p.Leader, p.ISR, target) {
		next = p.Towards(target)
	}
	if !meta.ContainsAll(next.Replicas, p.ISR) && meta.ContainsAll(p.Replicas, p.ISR) && FirstOf(next.Replicas, p.InSync()) == meta.NoBroker {
		return next, meta.Refuse(kerr.InvalidReplicaAssignment,
			"Cannot move %v to %v: that would drop in-sync replicas and keep none that is alive. Keep one of %v in the list.", p.ID, target, p.ISR)
	}
	// Kafka lacks this check. Without it, a cancellation could delete one of the two copies that an acknowledgement promised.
	dropped := meta.Without(LastKnown(p.Replicas, p.ISR, p.LastKnownELR), next.Replicas...)
	kept := meta.Keep(meta.Without(p.InSync(), p.Doubted...), func(id meta.BrokerID) bool { return slices.Contains(next.Replicas, id) })
	if needed := min(p.MinISR, len(next.Replicas)); len(dropped) > 0 && len(kept) < needed {
		return next, meta.Refuse(kerr.InvalidReplicaAssignment,
			"Cannot drop brokers %v from %v: they hold committed records, and only %d of the %d replicas that min.insync.replicas asks for would remain in sync. Let more catch up first.",
			dropped, p.ID, len(kept), needed)
	}
	return next, nil
}

// CanFinish reports whether a reassignment may drop the old replicas: only once every replica of the target is in sync.
func CanFinish(leader meta.BrokerID, isr, target []meta.BrokerID) bool {
	return leader != meta.NoBroker && meta.ContainsAll(isr, target)
}
