package meta

import (
	"maps"
	"slices"
)

// Assignment says which brokers hold a partition. During a move Replicas is
// the target followed by Removing. Its slices are shared, so never modify them.
type Assignment struct {
	Replicas []BrokerID
	Adding   []BrokerID
	Removing []BrokerID
}

// Moving reports whether a reassignment is under way.
func (a Assignment) Moving() bool { return len(a.Adding)+len(a.Removing) > 0 }

// Target is the replica list once the move has finished.
func (a Assignment) Target() []BrokerID { return Without(a.Replicas, a.Removing...) }

// Origin is the replicas that held the partition before the move.
func (a Assignment) Origin() []BrokerID { return Without(a.Replicas, a.Adding...) }

// Towards is the assignment while the partition moves to target, in place of any move that is under way.
func (a Assignment) Towards(target []BrokerID) Assignment {
	origin := a.Origin()
	removing := Without(origin, target...)
	return Assignment{Replicas: slices.Concat(target, removing), Adding: Without(target, origin...), Removing: removing}
}

// Leadership is a partition's state znode. ISR is shared, so never modify it.
type Leadership struct {
	Leader          BrokerID
	LeaderEpoch     LeaderEpoch
	ISR             []BrokerID
	PartitionEpoch  PartitionEpoch
	ControllerEpoch ControllerEpoch
	Recovering      bool // the leader was elected uncleanly and has not yet reported in (KIP-704)
}

// ELRState is what Klamm remembers of a partition beyond its Leadership, to elect safely when no member of the ISR can
// lead (KIP-966). Its slices are shared.
type ELRState struct {
	// LastKnownELR left the ISR as it fell below min ISR. Nothing has been committed since, so they hold all that is.
	LastKnownELR []BrokerID
	// ELR is the eligible leader replicas (KIP-966): those of LastKnownELR that may lead without a comparison of logs.
	// Each maps to the incarnation that it had in the ISR, and is eligible only while it still has that one.
	ELR map[BrokerID]string
	// Doubted are the members of a leaderless ISR that may have lost records.
	Doubted []BrokerID
	// KeepTruncated says that a leader was elected that may lack acknowledged records, and that some replica
	// has yet to catch up with it. Such a replica sets aside whatever it must cut from its log.
	KeepTruncated bool
}

// IsZero reports whether there is nothing to remember, as there is not of a healthy partition.
func (s ELRState) IsZero() bool { return len(s.LastKnownELR)+len(s.Doubted) == 0 && !s.KeepTruncated }

// ELRMembers lists the eligible leader replicas by id.
func (s ELRState) ELRMembers() []BrokerID { return slices.Sorted(maps.Keys(s.ELR)) }

// ReplicaDeletion records that some of a broker's replicas are garbage, because their topic was deleted
// or a move has finished. A broker deletes a log only on this record or on the controller's order.
type ReplicaDeletion struct {
	Broker  BrokerID
	Topic   string
	TopicID TopicID
	// Moved maps each partition that was moved away to its first leader epoch without the broker.
	// It is empty if the whole topic was deleted.
	Moved map[int32]LeaderEpoch
	// Kept says that the topic can still return. It is looked up when the record is read, and is no part of it.
	Kept bool
}

// NoProducerEpoch is the epoch of a producer that has yet to be given one.
const NoProducerEpoch ProducerEpoch = -1

// AbortedTransaction is the stretch of a partition in which one producer's records do not count.
type AbortedTransaction struct {
	Producer ProducerID
	First    Offset // of its first record
	Marker   Offset // of the marker that aborted it
}
