package decide_test

import (
	"slices"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
)

func within(ids, superset []meta.BrokerID) bool { return len(meta.Without(ids, superset...)) == 0 }

// checkSaved holds after every single write.
func (w *world) checkSaved() {
	for name, topic := range w.topics {
		for index, state := range topic.States {
			if state.Written == 0 || state.Damaged {
				continue
			}
			replicas := topic.Assignments[index].Replicas
			w.require(len(state.ISR) > 0 && within(state.ISR, replicas), "%s-%d: isr %v, replicas %v", name, index, state.ISR, replicas)
			w.require(state.Leader == meta.NoBroker || slices.Contains(state.ISR, state.Leader), "%s-%d: the leader is not in sync", name, index)
		}
	}
}

func (w *world) checkTransition(before decide.SavedState, write decide.SaveLeadership) {
	w.require(write.ControllerEpoch == w.policy.Epoch && !before.Damaged, "%v: written under the wrong epoch, or over a damaged state", write.ID)
	if write.Reason != decide.ReasonProposal {
		w.leaderMustHear[write.ID] = write.PartitionEpoch
	}
	if before.Written == 0 {
		w.require(write.PartitionEpoch == 0 && write.LeaderEpoch == 0, "%v does not start at zero", write.ID)
		return
	}
	w.require(write.PartitionEpoch == before.PartitionEpoch+1, "%v: version %d follows %d", write.ID, write.PartitionEpoch, before.PartitionEpoch)
	// Kafka ignores a LeaderAndIsr within the epoch, and any leader would wait for a live follower that has only just left.
	onlyDeadLeave := write.Reason == decide.ReasonFollowerLost && w.brokers[write.Leader] != nil && w.brokers[write.Leader].Incarnation != "" &&
		!slices.ContainsFunc(meta.Without(before.ISR, write.ISR...), func(id meta.BrokerID) bool { return w.brokers[id] != nil })
	sameEpoch := (write.Reason == decide.ReasonProposal || onlyDeadLeave) && write.Leader == before.Leader && write.LeaderEpoch == before.LeaderEpoch
	jumps := write.Reason == decide.ReasonRestored && write.LeaderEpoch > before.LeaderEpoch
	w.require(sameEpoch || jumps || write.LeaderEpoch == before.LeaderEpoch+1, "%v: leader epoch %d follows %d", write.ID, write.LeaderEpoch, before.LeaderEpoch)
	if leader := w.brokers[write.Leader]; leader != nil && !w.born[write.ID] && len(before.ISR)+len(before.LastKnownELR) > 1 && write.Reason != decide.ReasonUnclean {
		lost := w.known[leader.ID] != "" && w.known[leader.ID] != leader.Incarnation
		w.require(!lost, "%v: broker %d leads straight after a power cut", write.ID, leader.ID)
	}
	switch write.Reason {
	case decide.ReasonProposal:
	case decide.ReasonBestLog:
		w.require(within(write.ISR, slices.Concat(before.ISR, before.LastKnownELR)) || w.logs[write.Leader].Offset > 0, "%v: the best log is not among the last known", write.ID)
	case decide.ReasonELR:
		w.require(before.ELR[write.Leader] == w.brokers[write.Leader].Incarnation, "%v: broker %d is not eligible", write.ID, write.Leader)
	case decide.ReasonUnclean:
		w.require(before.Leader == meta.NoBroker, "%v: an unclean election replaced a leader", write.ID)
	default:
		w.require(within(write.ISR, before.ISR), "%v: the controller put a replica in sync", write.ID)
	}
}

// checkCopiedFirst holds of every change: an original replica goes only when all that remain are in sync.
func (w *world) checkCopiedFirst(write decide.SaveLeadership) {
	before, found := w.placed[write.ID]
	if !found {
		before = w.topics[write.ID.Topic].Assignments[write.ID.Index]
	}
	w.placed[write.ID] = write.Assignment
	w.require(within(before.Origin(), write.Replicas) || within(write.Replicas, write.ISR), "%v dropped a replica early", write.ID)
}

// checkHeard holds of whatever a broker is told: ZooKeeper has it, or something later.
func (w *world) checkHeard(heard *decide.PartitionState) {
	saved := w.saved(heard.ID)
	w.require(heard.PartitionEpoch < 0 || saved.Written != 0 && saved.PartitionEpoch >= heard.PartitionEpoch, "%v: a broker heard an unsaved state", heard.ID)
}

func (w *world) checkStop(broker *fakeBroker, stop decide.Stop) {
	if role := broker.roles[stop.Partition]; role != nil && stop.LeaderEpoch >= 0 {
		w.require(stop.LeaderEpoch > role.LeaderEpoch, "%v: Kafka would refuse a stop at epoch %d", stop.Partition, stop.LeaderEpoch)
	}
	topic := w.topics[stop.Partition.Topic]
	if stop.Delete && topic != nil && !w.doomed(topic.Name) && int(stop.Partition.Index) < len(topic.Assignments) {
		w.require(!slices.Contains(topic.Assignments[stop.Partition.Index].Replicas, broker.ID), "broker %d is told to delete its replica of %v", broker.ID, stop.Partition)
	}
}

// checkSettled holds whenever a controller has nothing left to do.
func (w *world) checkSettled() {
	if w.state == nil {
		return
	}
	known := 0
	for name, topic := range w.topics {
		if w.doomed(name) || !w.state.Knows(meta.PartitionID{Topic: name}) {
			continue
		}
		w.require(!topic.ID.IsZero() || len(topic.States) > 0, "%s is new and has no id", name)
		for index, assignment := range topic.Assignments {
			if id := (meta.PartitionID{Topic: name, Index: int32(index)}); topic.ID.IsZero() {
				w.checkUnserved(id)
			} else {
				w.checkPartition(id, assignment)
			}
			known++
		}
	}
	for _, broker := range w.brokers {
		w.require(len(broker.metadata) == known, "broker %d knows %d partitions of %d", broker.ID, len(broker.metadata), known)
	}
	for id := range w.plan {
		w.require(w.topics[id.Topic].Assignments[id.Index].Moving() && !w.doomed(id.Topic), "%v is in the plan, but not moving", id)
	}
}

// checkUnserved holds while a topic's id is in question.
func (w *world) checkUnserved(id meta.PartitionID) {
	for _, broker := range w.brokers {
		heard := broker.metadata[id]
		w.require(broker.roles[id] == nil && heard.Leader == meta.NoBroker && heard.TopicID.IsZero(), "broker %d serves %v under a guessed id", broker.ID, id)
	}
}

func (w *world) checkPartition(id meta.PartitionID, assignment meta.Assignment) {
	saved := w.saved(id)
	if saved.Damaged {
		return
	}
	w.checkStates(id, assignment.Replicas, saved)
	var offline, leaving, full []meta.BrokerID
	for _, replica := range assignment.Replicas {
		if broker := w.brokers[replica]; broker == nil || broker.faults[id].Offline() {
			offline = append(offline, replica)
		} else if broker.leaving {
			leaving = append(leaving, replica)
		} else if broker.faults[id] == meta.DiskFull {
			full = append(full, replica)
		}
	}
	eligible := meta.Without(assignment.Replicas, slices.Concat(offline, leaving, full)...)
	switch {
	case saved.Written == 0:
		w.require(len(eligible) == 0, "%v has a live replica, but no state", id)
		return
	case saved.Leader == meta.NoBroker:
		w.require(within(saved.ISR, slices.Concat(offline, saved.Doubted)), "%v has a live replica in sync, but no leader", id)
		silent := slices.ContainsFunc(assignment.Replicas, func(id meta.BrokerID) bool { return w.logs[id].Offset < 0 })
		w.require(silent || !within(slices.Concat(saved.ISR, saved.LastKnownELR), meta.Without(assignment.Replicas, offline...)), "%v has all its last known replicas, but no leader", id)
		w.require(len(eligible) == 0 || !w.unclean[id.Topic], "%v has had no unclean election", id)
	default:
		w.require(within(saved.ISR, eligible) || within(saved.ISR, leaving) || within(saved.ISR, full), "%v: isr %v, of which only %v are fit", id, saved.ISR, eligible)
		w.require(!assignment.Moving() || !within(assignment.Target(), saved.ISR), "the move of %v could have finished", id)
	}
	if leader := w.brokers[saved.Leader]; leader != nil && leader.roles[id] != nil {
		w.require(leader.roles[id].PartitionEpoch >= w.leaderMustHear[id], "the leader of %v has not heard of its ISR", id)
	}
	for _, broker := range w.brokers {
		heard := broker.metadata[id]
		w.require(heard != nil && heard.PartitionEpoch == saved.PartitionEpoch && slices.Equal(heard.Replicas, assignment.Replicas) && slices.Equal(heard.Offline, offline),
			"broker %d has stale metadata of %v: %+v", broker.ID, id, heard)
		if role := broker.roles[id]; slices.Contains(eligible, broker.ID) || slices.Contains(full, broker.ID) || saved.Leader == broker.ID {
			w.require(role != nil && role.LeaderEpoch == saved.LeaderEpoch && slices.Equal(role.Replicas, assignment.Replicas), "broker %d has a stale role for %v: %+v", broker.ID, id, role)
		} else if !slices.Contains(offline, broker.ID) {
			w.require(role == nil, "broker %d still serves %v", broker.ID, id)
		}
	}
}
