package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// A broker's state is saved before anything is done about it. All that follows from it is derived again whenever a
// partition is reconciled, so the next controller finishes what this one began.

// StoredStates is the znode of the brokers' states, as read.
type StoredStates struct {
	Brokers intent.Brokers
	Exists  bool
	Version int32
	Fault   error // it is unreadable, so nothing is known of any reservation
}

// atRiskListedMax bounds the answer to a refused reservation.
const atRiskListedMax = 1000

// StatesRead takes in the znode, which someone else may have written while the controller was Kafka's, or by hand.
func (s *State) StatesRead(read StoredStates) {
	if read.Fault != nil {
		s.warn("no broker's state can change until its znode is corrected or deleted: %v", read.Fault)
		read.Brokers = s.states.Brokers
	}
	before := s.states.Brokers
	s.states = read
	s.applyStates(before)
}

// SetStates follows an order. A refused reservation is no error: the outcome says what is at risk, and nothing changes.
func (s *State) SetStates(order intent.Order, now time.Time) (intent.Outcome, error) {
	if err := s.checkOrder(order); err != nil {
		return intent.Outcome{}, err
	}
	if order.State == meta.Maintenance {
		if outcome := s.reserve(order.Brokers); outcome.AtRiskCount > 0 {
			return outcome, nil
		}
	}
	next := s.states.Brokers
	for _, id := range order.Brokers {
		next = next.With(id, order.Apply(next[id], s.actor, now))
	}
	if !order.DryRun {
		s.saveStates(next)
	}
	return intent.Outcome{}, nil
}

func (s *State) checkOrder(order intent.Order) error {
	if err := order.Check(); err != nil {
		return meta.Refuse(kerr.InvalidRequest, "%v", err)
	}
	if s.states.Fault != nil {
		return meta.Refuse(kerr.UnknownServerError, "the brokers' states are unreadable (%v); correct or delete that znode", s.states.Fault)
	}
	for _, id := range order.Brokers {
		_, stored := s.states.Brokers[id]
		switch b := s.brokers[id]; {
		case !stored && (b == nil || !b.live && len(b.hosted) == 0 && b.known == ""): // a mistyped id must not come out as reserved
			return meta.Refuse(kerr.BrokerIDNotRegistered, "broker %d is not running and holds no partition; klamm brokers lists those that there are", id)
		case order.State == meta.Maintenance && s.stateOf(id).Leaving():
			return meta.Refuse(kerr.InvalidRequest, "broker %d is %s, which maintenance would undo; stop it once it is retired, or first run: klamm brokers cordon %[1]d", id, s.stateOf(id))
		}
	}
	if order.Replacement == nil {
		return nil
	}
	if b := s.brokers[*order.Replacement]; b == nil || !b.live {
		return meta.Refuse(kerr.BrokerNotAvailable, "broker %d is not running; start it first", *order.Replacement)
	}
	return rules.CheckTakesReplicas(*order.Replacement, s.stateOf(*order.Replacement))
}

func (s *State) stateOf(id meta.BrokerID) meta.BrokerState {
	if b := s.brokers[id]; b != nil {
		return b.state
	}
	return meta.Active
}

// reserve lists the partitions that could not do without the brokers. One controller decides one order at a time, so two
// reservations never count on each other's broker. Stopping a replica that is offline takes nothing from its partition.
func (s *State) reserve(ids []meta.BrokerID) (outcome intent.Outcome) {
	asking := meta.Keep(ids, func(id meta.BrokerID) bool { return s.stateOf(id) != meta.Maintenance })
	for _, p := range hostedByAny(meta.Map(asking, s.broker)) {
		if !slices.ContainsFunc(asking, func(id meta.BrokerID) bool { return slices.Contains(p.Replicas, id) && s.online(id, p) }) {
			continue
		}
		if remaining, enough, never := s.describe(p).WithoutMaintenance(ids); !enough {
			outcome.AtRisk = append(outcome.AtRisk, intent.AtRisk{Topic: p.ID.Topic, Partition: p.ID.Index, Remaining: remaining, MinISR: s.minISR(p), Never: never})
		}
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(outcome.AtRisk, func(a, b intent.AtRisk) int {
		return cmp.Or(rank[a.Never]-rank[b.Never], cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	outcome.AtRiskCount, outcome.AtRisk = len(outcome.AtRisk), outcome.AtRisk[:min(len(outcome.AtRisk), atRiskListedMax)]
	outcome.Holders = meta.Keep(meta.Without(s.states.Brokers.IDs(), ids...), func(id meta.BrokerID) bool { return s.stateOf(id) == meta.Maintenance })
	return outcome
}

func (s *State) saveStates(next intent.Brokers) {
	before := s.states.Brokers
	if maps.Equal(before, next) || s.states.Fault != nil {
		return
	}
	s.write(SaveStates{Brokers: next, Former: before, Version: s.states.Version, Create: !s.states.Exists, Actor: s.actor})
	if s.states.Brokers = next; s.states.Exists {
		s.states.Version++
	}
	s.states.Exists = true
	s.applyStates(before)
}

// applyStates acts on the states that differ from before.
func (s *State) applyStates(before intent.Brokers) {
	var changed []*broker
	for _, id := range slices.Compact(slices.Sorted(slices.Values(append(before.IDs(), s.states.Brokers.IDs()...)))) {
		if b, state := s.broker(id), s.states.Brokers[id].State; b.state != state {
			if b.state == meta.Maintenance || state == meta.Maintenance {
				changed = append(changed, b)
			}
			b.state, s.jobs.due, s.returnsDue = state, true, true
		}
	}
	s.pending.WakeBalancer = s.pending.WakeBalancer || !maps.Equal(before, s.states.Brokers)
	for _, p := range hostedByAny(changed) {
		s.reconcile(p, nobody)
	}
}

// returnLeaderships gives brokers that have left maintenance each partition that prefers them, as soon as they are in sync.
func (s *State) returnLeaderships() {
	due := s.returnsDue
	s.returnsDue = false
	for _, id := range s.states.Brokers.IDs() {
		stored, b := s.states.Brokers[id], s.brokers[id]
		if !stored.Returning || !b.live {
			continue
		}
		candidates, waiting := s.pending.changed, false
		if due {
			candidates = b.hosted
		}
		for _, p := range candidates {
			if p.Replicas[0] == id && p.Leader != id && !p.Moving() {
				_, refusal := s.changeable(p.ID)
				waiting = refusal == nil && !p.topic.deleting && s.electPreferred(p, ReasonActivated) != nil || waiting
			}
		}
		if stored.Returning = false; due && !waiting {
			s.saveStates(s.states.Brokers.With(id, stored))
		}
	}
}

// settleRetirements comes after the topics are saved, so that no broker is called retired while ZooKeeper gives it a replica.
// One that is given a replica behind the controller's back is retiring again.
func (s *State) settleRetirements() {
	next := s.states.Brokers
	for _, id := range next.IDs() {
		stored, wanted := next[id], meta.Retiring
		if len(s.brokers[id].hosted) == 0 {
			wanted = meta.Retired
		}
		if stored.State.Leaving() && stored.State != wanted {
			stored.State = wanted
			next = next.With(id, stored)
		}
	}
	s.saveStates(next)
}

// stopRetiring follows the cancellation of a retirement's job, which would otherwise be planned again at once.
func (s *State) stopRetiring(j *activeJob) {
	next := s.states.Brokers
	for _, id := range j.Spec.Automatic.Brokers {
		if stamp := next[id].Stamp; next[id].State == meta.Retiring {
			stamp.Reason = fmt.Sprintf("its retirement was cancelled with job %v", j.ID)
			next = next.With(id, intent.Broker{State: meta.Cordoned, Stamp: stamp})
		}
	}
	s.saveStates(next)
}
