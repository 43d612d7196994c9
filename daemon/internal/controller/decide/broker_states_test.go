package decide_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"klamm/daemon/internal/balancer"
	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
)

func (w *world) setStates(name string, brokers []meta.BrokerID) {
	order := intent.Order{Brokers: brokers}
	w.require(order.State.UnmarshalText([]byte(name)) == nil, "%q is no state", name)
	w.request(func(s *decide.State) error {
		outcome, err := s.SetStates(order, time.Time{})
		for _, p := range outcome.AtRisk {
			w.say("%s: %s-%d would have [%s] of %d, with [%s] held", map[bool]string{false: "not yet", true: "never"}[p.Never], p.Topic, p.Partition, list(p.Remaining), p.MinISR, list(outcome.Holders))
		}
		return err
	})
}

func (w *world) saveStates(write decide.SaveStates) {
	w.require(write.Create != w.states.Exists && (write.Create || write.Version == w.states.Version), "the states are not as %+v expects", write)
	if w.states.Brokers = write.Brokers; w.states.Exists {
		w.states.Version++
	}
	w.states.Exists = true
	w.say("states: %s", describeStates(write.Brokers))
}

func describeStates(brokers intent.Brokers) string {
	return cmp.Or(strings.Join(meta.Map(brokers.IDs(), func(id meta.BrokerID) string {
		return fmt.Sprint(id, " ", brokers[id].State, map[bool]string{true: " and returning"}[brokers[id].Returning])
	}), ", "), "all active")
}

// survey says what the balancer would be told of the doings since it last looked.
func (w *world) survey() {
	doings := w.state.Survey()().Doings
	for _, id := range slices.SortedFunc(maps.Keys(doings.Moved), meta.PartitionID.Compare) {
		w.say("%v was moved by %s", id, map[balancer.Mover]string{balancer.Controller: "the controller", balancer.Operator: "an operator"}[doings.Moved[id]])
	}
	if doings.Cancelled != 0 {
		w.say("an operator has cancelled job %v", doings.Cancelled)
	}
}

// checkStates holds whenever a controller has nothing left to do.
func (w *world) checkStates(id meta.PartitionID, replicas []meta.BrokerID, saved decide.SavedState) {
	inMaintenance := func(id meta.BrokerID) bool { return w.states.Brokers[id].State == meta.Maintenance }
	w.require(!inMaintenance(saved.Leader) || len(meta.Keep(saved.ISR, inMaintenance)) == len(saved.ISR), "%v is led by a broker in maintenance, although another could", id)
	for _, broker := range replicas {
		w.require(w.states.Brokers[broker].State != meta.Retired, "broker %d is called retired, and holds %v", broker, id)
	}
}
