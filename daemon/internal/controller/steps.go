package controller

import (
	"slices"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// stepWritesMax makes a step one round trip to ZooKeeper.
const stepWritesMax = zkclient.OpsInFlightMax

// step is some of a decision's writes, and what brokers may hear once those and the earlier ones are committed.
type step struct {
	writes   []decide.Write
	messages []decide.Message
}

// inSteps divides a long decision, such as a failover, so that brokers take up the first roles while the rest are
// being saved. Each broker hears the same in the same order, and of no partition before its last write.
func inSteps(decision decide.Decision, writesMax int) []step {
	if len(decision.Writes) <= writesMax || !divisible(decision) {
		return []step{{decision.Writes, decision.Messages}}
	}
	var savedIn meta.PartitionMap[int32]
	for i, write := range decision.Writes {
		savedIn.Set(write.(decide.SaveLeadership).ID, int32(i/writesMax))
	}
	var steps []step
	for writes := range slices.Chunk(decision.Writes, writesMax) {
		steps = append(steps, step{writes: writes})
	}
	rest, last := slices.Clone(decision.Messages), len(steps)-1
	for i := range steps[:last] {
		for m := range rest {
			if saved, found := cutSaved(&rest[m], func(id meta.PartitionID) bool { return int(savedIn.Get(id)) <= i }); found {
				steps[i].messages = append(steps[i].messages, saved)
			}
		}
	}
	steps[last].messages = rest
	return steps
}

// divisible is true of a decision that only changes partitions' states, since none of those rests on another's, and
// that has one plain message for each broker. A full message must be whole, and log directories precede roles.
func divisible(decision decide.Decision) bool {
	addressed := map[meta.BrokerID]bool{}
	for _, message := range decision.Messages {
		if message.Full || len(message.LogDirs) > 0 || addressed[message.To.ID] {
			return false
		}
		addressed[message.To.ID] = true
	}
	return !slices.ContainsFunc(decision.Writes, func(write decide.Write) bool {
		save, ok := write.(decide.SaveLeadership)
		return !ok || save.PartitionEpoch == 0
	})
}

// cutSaved takes from a message the leading roles and metadata that are saved, if there are any.
func cutSaved(rest *decide.Message, saved func(meta.PartitionID) bool) (front decide.Message, found bool) {
	front = decide.Message{To: rest.To, Brokers: rest.Brokers, BrokersChanged: rest.BrokersChanged}
	front.Roles, rest.Roles = cutWhile(rest.Roles, func(role decide.Role) bool { return saved(role.ID) })
	front.Metadata, rest.Metadata = cutWhile(rest.Metadata, func(state *decide.PartitionState) bool { return saved(state.ID) })
	found = len(front.Roles)+len(front.Metadata) > 0
	rest.BrokersChanged = rest.BrokersChanged && !found
	return front, found
}

func cutWhile[T any](items []T, holds func(T) bool) (front, rest []T) {
	count := 0
	for count < len(items) && holds(items[count]) {
		count++
	}
	return items[:count:count], items[count:]
}
